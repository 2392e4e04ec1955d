"""An open store."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from paec_control.store.index_cache import load_or_build
from paec_control.store.indexes import Index, check_index_name
from paec_control.store.manifest import Manifest
from paec_control.store.neighbours import Neighbours
from paec_control.store.searching import nearest
from paec_control.store.segments import SegmentDatabase
from paec_control.store.shard import Shard
from paec_control.store.tensor_files import cached


class Store:
    def __init__(self, path: Path, segments: SegmentDatabase, manifest: Manifest) -> None:
        self.path, self.segments, self.manifest = path, segments, manifest
        self.shard = Shard(path, manifest.shards[0], manifest.key_width)
        self.extra_pieces = segments.extra_pieces()
        """The memory's pieces that the vocabulary lacks. Their ids follow the vocabulary's."""
        self._indexes: dict[str, Index] = {}

    @classmethod
    def open(cls, path: Path) -> "Store":
        segments = SegmentDatabase.open(path)
        try:
            return cls(path, segments, segments.manifest())
        except BaseException:
            segments.close()
            raise

    def close(self) -> None:
        self.segments.close()
        self.release_indexes()

    def release_indexes(self) -> None:
        """Free their memory. They are loaded again when they are needed."""
        self._indexes.clear()

    def verify(self) -> None:
        """Read all of the store, and raise if any of it is damaged."""
        self.segments.verify()
        self.shard.verify()

    def index(self, name: str | None = None) -> Index:
        """The index of that name, or the default one. It is made if need be."""
        name = name or self.manifest.default_index
        if name not in self._indexes:
            check_index_name(name)
            self._indexes[name] = load_or_build(self.path, self.shard, name)
        return self._indexes[name]

    def derived(
        self, name: str, make: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """Arrays that follow from the store's contents, cached beside its indexes."""
        shard = self.shard.info
        tensors = cached(
            self.path / "indexes" / f"{shard.name}.{name}.safetensors",
            [shard.keys_crc32, shard.entries_crc32, self.manifest.segments],
            lambda: {key: torch.from_numpy(array) for key, array in make().items()},
        )
        return {key: tensor.numpy() for key, tensor in tensors.items()}

    def search(
        self,
        queries: Tensor,
        k: int | Sequence[int],
        exclude: Sequence[np.ndarray] | None = None,
        index: str | None = None,
    ) -> Neighbours:
        """The k nearest entries to each of `queries`, [rows, key width].

        Args:
            k: one for all queries, or one for each.
            exclude: for each query, the ids of the segments that it must not find.
        """
        queries = queries.detach().float().cpu().contiguous()
        distances, numbers = nearest(self.shard, self.index(index), queries, k, exclude)
        return self.neighbours(numbers, distances)

    def neighbours(self, numbers: np.ndarray, distances: np.ndarray) -> Neighbours:
        """The entries of those numbers; −1 is none."""
        entries = self.shard.entries[numbers]
        entries[numbers < 0] = (0, -1, 0)
        columns = (entries[name].astype(np.int64) for name in ("token", "segment", "position"))
        return Neighbours(torch.from_numpy(distances), *map(torch.from_numpy, columns))
