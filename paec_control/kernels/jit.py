"""Compiling a kernel with Numba, and dividing its work among PyTorch's threads."""

import functools
from typing import Any

import numba
import numba.extending
import torch

_LEAST_WORK = 1 << 17  # multiplications that repay waking a thread
intrinsic: Any = numba.extending.intrinsic  # whose callers leave out the first argument


def compiled(function: Any, **options: Any) -> Any:
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"} | options
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to write the cache
        return numba.njit(**options)(function)


# It keeps the GIL, since Numba's own thread pool aborts if two threads use it at once.
threaded = functools.partial(compiled, parallel=True)


def threads_for(work: int) -> int:
    """For so many multiplications: one, or all. Where Numba and PyTorch share OpenMP's threads,
    a team of another size would have to be made anew."""
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads == 1 or work < _LEAST_WORK:
        return 1
    if numba.get_num_threads() != threads:
        numba.set_num_threads(threads)
    return threads
