"""An open store, as it was at one moment. `refresh` moves it to the present.

PyTorch and FAISS are imported at the first search, so that work on the text need not wait for them.
"""

import functools
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.store.derived import Arrays, Derived, Extend
from paec_control.store.indexes import LONGEST_TAIL, Index, check_index_name, default_index
from paec_control.store.manifest import UNFINISHED, Manifest, damaged
from paec_control.store.searcher import Hidden, Searcher
from paec_control.store.segments import SegmentDatabase
from paec_control.store.shard import ENTRY, Shard

if TYPE_CHECKING:
    import torch

    from paec_control.store.neighbours import Neighbours


class Store:
    manifest: Manifest
    shard: Shard
    extra_pieces: list[str]
    """The memory's pieces that the vocabulary lacks. Their ids follow the vocabulary's."""

    def __init__(self, segments: SegmentDatabase) -> None:
        self.path, self.segments = segments.folder, segments
        self.remote: Callable[[Shard, str, float | None], Index] | None = None
        """Makes indexes that other machines hold."""
        self._searchers: dict[str | None, Searcher] = {}
        self._indexes: dict[str | None, Index] = {}
        self._derived: dict[str, Derived] = {}
        self._read(None)

    @classmethod
    def open(cls, path: Path) -> "Store":
        segments = SegmentDatabase.open(path)
        try:
            if (path / UNFINISHED).exists():
                raise damaged(path, "its build did not finish")
            return cls(segments)
        except BaseException:
            segments.close()
            raise

    def is_stale(self) -> bool:
        """Whether `refresh` has anything to take in."""
        segments = self.segments
        return segments.is_replaced() or segments.manifest().revision != self.manifest.revision

    def refresh(self) -> bool:
        """Take in what has been added, removed, compacted or rebuilt. True if anything has."""
        if self.segments.is_replaced():
            segments = SegmentDatabase.open(self.path)
            if segments.manifest().key_space != self.manifest.key_space:
                raise PaecError(f"{self.path} was built again for another model; open it again")
            self.segments = segments
            self._read(None)
        elif self.segments.manifest().revision != self.manifest.revision:
            self._read(self.manifest)
        else:
            return False
        return True

    def close(self) -> None:
        self.segments.close()
        self.release_indexes()

    def release_indexes(self) -> None:
        """Free their memory. They are loaded again when they are needed."""
        self._searchers.clear()
        self._indexes.clear()

    def verify(self) -> None:
        """Read all of the store, and raise if any of it is damaged."""
        self.segments.verify()
        self.shard.verify_keys()

    def require_keys(self, purpose: str) -> None:
        """Refuse a lazy store."""
        if self.manifest.lazy:
            command = shlex.join(["paec", "build", str(self.path)])
            raise PaecError(
                f"{purpose} needs all of the keys, and {self.path} is lazy; run: {command}"
            )

    @functools.cached_property
    def device(self) -> "torch.device":
        """Where the default search runs, if the keys fit there. It may be assigned."""
        from paec_control.devices import CPU

        return CPU

    @property
    def default_index(self) -> str:
        return self.manifest.default_index or default_index(len(self.shard))

    def tombstoned_entries(self) -> int:
        """Those of removed segments, which wait for compaction."""
        if self._tombstoned is None:
            return 0
        return int(self._tombstoned[self.shard.entries["segment"]].sum())

    def index(self, name: str | None = None) -> Index:
        return self.searcher(name).index

    def searcher(self, name: str | None = None) -> Searcher:
        """With the index of that name, or the default one. It is made if need be."""
        if name == self.default_index and self.device.type == "cpu":
            name = None
        if name not in self._searchers:
            index = self._indexes.get(name)
            if index is None or len(self.shard) - index.rows > LONGEST_TAIL:
                index = self._indexes[name] = self._make_index(name)
            self._searchers[name] = Searcher(self.shard, index, self._tombstoned)
        return self._searchers[name]

    def derived(self, name: str, extend: Extend) -> Arrays:
        """Arrays that follow from the segments, cached beside the indexes."""
        cache = self._derived.setdefault(name, Derived(name))
        return cache.through(self._last_segment, self.shard, extend)

    def search(
        self,
        queries: "torch.Tensor",
        k: int | Sequence[int],
        exclude: Hidden = None,
        index: str | None = None,
    ) -> "Neighbours":
        """The k nearest entries to each of `queries`, [rows, key width].

        Args:
            k: one for all queries, or one for each.
        """
        queries = queries.detach().float().cpu().contiguous()
        distances, numbers = self.searcher(index).nearest(queries, k, exclude)
        return self.neighbours(numbers, distances)

    def neighbours(self, numbers: np.ndarray, distances: np.ndarray) -> "Neighbours":
        """The entries of those numbers; −1 is none."""
        import torch

        from paec_control.store.neighbours import Neighbours

        entries = self.shard.entries[numbers] if len(self.shard) else np.empty(numbers.shape, ENTRY)
        entries[numbers < 0] = (0, -1, 0)
        columns = (entries[name].astype(np.int64) for name in ("token", "segment", "position"))
        return Neighbours(torch.from_numpy(distances), *map(torch.from_numpy, columns))

    def _make_index(self, name: str | None) -> Index:
        from paec_control.store import exact
        from paec_control.store.index_cache import load_or_build

        self.require_keys("this search")
        chosen, budget = name or self.default_index, self.manifest.memory_budget
        check_index_name(chosen)
        if self.remote:
            return self.remote(self.shard, chosen, budget)
        if self.device.type != "cpu" and name in (None, "exact"):
            if index := exact.on_device(self.shard, self.device):
                return index
            log.info("The keys do not fit on %s, so they are searched on the CPU", self.device)
        return load_or_build(self.shard, chosen, budget)

    def _read(self, before: Manifest | None) -> None:
        segments = self.segments
        with segments.transaction():  # until it ends, no compaction can delete the shard's files
            manifest = segments.manifest()
            shard = Shard(self.path, manifest.shard, manifest.key_width)
            last, pieces = segments.last_id(), segments.extra_pieces()
            tombstoned = segments.tombstones().tolist()
        grown_from = before.shard if before and before.shard.name == shard.name else None
        shard.verify_entries(grown_from)
        if not grown_from:
            self._indexes.clear()
            self._derived.clear()
        self._searchers.clear()
        self.manifest, self.shard, self.extra_pieces = manifest, shard, pieces
        self._last_segment = last
        self._tombstoned = np.zeros(last + 1, bool) if tombstoned else None
        if self._tombstoned is not None:
            self._tombstoned[tombstoned] = True
