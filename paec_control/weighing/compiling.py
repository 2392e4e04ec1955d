"""Compiling a kernel with Numba, and loading it again quickly."""

from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_NEWEST_CHECKED = 0, 68


class _LeanCache(FunctionCache):
    """Before it loads a kernel, Numba imports its whole compiler, which takes half a second.
    Compiled code needs only the runtime."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def compiled(function: Any) -> Any:
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        kernel = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to write the cache
        return numba.njit(**options)(function)
    if numba.version_info.short <= _NEWEST_CHECKED and hasattr(kernel, "_cache"):
        kernel._cache = _LeanCache(function)
    return kernel
