"""What the compiled kernels share: the compiler's settings and a random stream per episode."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "nogil": True, "fastmath": False}


def kernel(function: _Function) -> _Function:
    """Compile with Numba. Arithmetic stays IEEE, so a seed means the same on every processor."""
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def vectorised(function: _Function) -> _Function:
    """`kernel`, free to reorder sums and to fuse operations. NaN and infinity still hold."""
    options: dict[str, Any] = {**_OPTIONS, "fastmath": {"reassoc", "contract", "nsz"}}
    return cast(_Function, numba.njit(**options)(function))


def in_place(function: _Function) -> _Function:
    """`kernel` for a function that makes no array, so that its views need no reference counts."""
    options: dict[str, Any] = {**_OPTIONS, "_nrt": False}
    return cast(_Function, numba.njit(**options)(function))


@in_place
def uniform(key: Array, low: float, high: float) -> float:
    """Draw from [low, high) by SplitMix64, advancing `key`, an array of one uint64."""
    key[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = key[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@in_place
def integer(key: Array, low: int, high: int) -> int:
    """Draw an integer from `low` to `high`, both included."""
    return low + int(uniform(key, 0.0, high - low + 1.0))


@in_place
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
