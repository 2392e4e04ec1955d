"""Compiling a kernel with Numba."""

from typing import Any

import numba


def compiled(function: Any) -> Any:
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to write the cache
        return numba.njit(**options)(function)
