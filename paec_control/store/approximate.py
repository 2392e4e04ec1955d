"""FAISS's approximate indexes."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from paec_control.progress import progress_bar
from paec_control.store.faiss_library import faiss
from paec_control.store.indexes import POINTS_PER_LIST
from paec_control.store.shard import Shard

_TRAINING_POINTS = 20_000
_MAX_EFFORT = 4096
_PARALLEL_QUERIES = 256
_CENTROID_SURPLUS = 4
_SLOW_ROWS = 1_000_000


@dataclass
class FaissIndex:
    faiss_index: Any
    layout: str
    trained_on: int
    """How many entries the shard had then."""
    rows: int = 0
    effort: int = 1
    """Lists probed by IVF, or the breadth of HNSW's search."""
    surplus: int = 8
    recall: float = 1.0

    @classmethod
    def build(cls, layout: str, shard: Shard, k_means: bool = True) -> "FaissIndex":
        """Without `k_means`, the lists' centroids are a sample of the keys."""
        index = faiss.index_factory(shard.key_width, layout)
        lists = faiss.try_extract_index_ivf(index)
        if lists and isinstance(finder := faiss.downcast_index(lists.quantizer), faiss.IndexRefine):
            finder.k_factor = _CENTROID_SURPLUS
        if lists and not k_means:
            lists.cp.niter = 0
        if not index.is_trained:
            points = max(_TRAINING_POINTS, POINTS_PER_LIST * lists.nlist if lists else 0)
            index.train(shard.vectors(shard.sample_rows(points)))
        built = cls(index, layout, len(shard))
        built.extend(shard)
        return built

    def extend(self, shard: Shard) -> None:
        """Add the entries that it lacks. A memory-mapped one cannot."""
        missing = len(shard) - self.rows
        with progress_bar("Index", missing, "entries", missing > _SLOW_ROWS) as bar:
            for block in shard.key_blocks(self.rows):
                self.faiss_index.add(block)
                bar.update(len(block))
        self.rows = len(shard)

    @property
    def max_effort(self) -> int:
        lists = faiss.try_extract_index_ivf(self.faiss_index)
        return lists.nlist if lists else _MAX_EFFORT

    @property
    def thorough_at(self) -> float:
        return self.max_effort / self.effort if "IVF" in self.layout else 1

    def candidates(self, queries: np.ndarray, count: int, widening: float = 1) -> np.ndarray:
        parameters = _parameters("IVF" in self.layout, math.ceil(self.effort * widening), count)
        with _threads_for(len(queries)):
            found = self.faiss_index.search(queries, count, params=parameters)[1]
        found[found.view(np.uint64) >= self.rows] = -1  # mapped lists are not checked on opening
        return found


@functools.lru_cache(64)
def _parameters(has_lists: bool, effort: int, count: int) -> Any:
    if has_lists:
        return faiss.SearchParametersIVF(nprobe=effort)
    return faiss.SearchParametersHNSW(efSearch=max(effort, count))


@contextmanager
def _threads_for(queries: int) -> Iterator[None]:
    """FAISS has a thread pool apart from PyTorch's, and after a search its idle threads spin on
    the cores that the model needs. That costs a decoding step more than they save it."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(threads if queries >= _PARALLEL_QUERIES else 1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)
