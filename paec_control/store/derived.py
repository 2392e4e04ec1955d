"""Arrays that follow from a store's segments, and grow with it."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.store.shard import Shard
from paec_control.store.tensor_files import UNREADABLE, load_arrays, save_arrays

Arrays = dict[str, np.ndarray]
Extend = Callable[[Arrays | None, int, int], Arrays]
"""From the arrays, if any, of the segments up to one id, to those of all up to a second."""

_UNSAVED_SEGMENTS = 256


class Derived:
    """One cache, for as long as the shard keeps its name."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._arrays: Arrays | None = None
        self._last = self._saved = self._rows = 0

    def through(self, last: int, shard: Shard, extend: Extend) -> Arrays:
        path = shard.store / "indexes" / f"{shard.name}.{self._name}.safetensors"
        if self._arrays is None:
            with suppress(*UNREADABLE, PaecError):
                arrays, facts = load_arrays(path)
                if facts["last"] <= last and facts["signature"] == shard.signature(facts["rows"]):
                    self._arrays = arrays
                    self._last = self._saved = facts["last"]
                    self._rows = facts["rows"]
        # New rows alone can bring new extra pieces.
        if self._arrays is None or (self._last, self._rows) != (last, len(shard)):
            unsaved = self._arrays is None or last - self._saved > _UNSAVED_SEGMENTS
            self._arrays = extend(self._arrays, self._last, last)
            self._last, self._rows = last, len(shard)
            if unsaved:
                self._saved = last
                facts = {"last": last, "rows": len(shard), "signature": shard.signature(len(shard))}
                try:
                    save_arrays(path, self._arrays, facts)
                except (OSError, PaecError) as error:
                    log.warning("%s could not be saved: %s", path.name, error)
        return self._arrays
