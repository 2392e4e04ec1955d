"""How many threads the model gets.

They meet after each operator, and spin while they wait. So one thread that shares its core with
another program holds up all of them, and the model is then many times slower than on one thread.
"""

import ctypes
import os
import time
from contextlib import suppress

import psutil
import torch

_WINDOW_SECONDS = 0.25
_TOLERATED = 0.25  # of a core, used by others


class FreeCores:
    """Keeps PyTorch's threads to the cores that other programs leave, unless the user has chosen
    their number with `OMP_NUM_THREADS`."""

    def __init__(self) -> None:
        self._since, self._free = _clocks(), os.cpu_count() or 1
        self._usual: int | None = None

    def adapt(self) -> None:
        """Before each piece of work."""
        if "OMP_NUM_THREADS" in os.environ:
            return
        if time.monotonic() - self._since[0] >= _WINDOW_SECONDS:
            (then, before), self._since = self._since, _clocks()
            now, available = self._since
            self._free = max(int((available - before) / (now - then) + _TOLERATED), 1)
        self._usual = self._usual or torch.get_num_threads()
        _set_threads(min(self._free, self._usual))

    def restore(self) -> None:
        """After the last."""
        if self._usual:
            _set_threads(self._usual)
        self._usual = None


def release_threads() -> None:
    """End the OpenMP threads of the calling one, which has done its work with the model.

    Each thread that runs the model gets a team. With more of them than cores, GNU's OpenMP lets
    every team sleep between two operators, and waking it can take longer than the operator.
    """
    with suppress(AttributeError, OSError):  # not every runtime has it
        ctypes.CDLL(torch._C.__file__).omp_pause_resource_all(1)


def _clocks() -> tuple[float, float]:
    """The time, and the seconds that all cores have spent idle or on this process."""
    times = psutil.cpu_times()
    return time.monotonic(), times.idle + getattr(times, "iowait", 0) + time.process_time()


def _set_threads(count: int) -> None:
    if count != torch.get_num_threads():
        torch.set_num_threads(count)
