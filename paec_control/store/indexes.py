"""FAISS indexes, shaped to the size of a shard. They only propose candidates; see `searching`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
import torch

from paec_control.errors import PaecError
from paec_control.models.linear import linear
from paec_control.store.shard import Shard

INDEX_NAMES = ("exact", "hnsw", "ivfpq")
SMALL_SHARD = 4000
"""Up to this many entries, exact search is as quick as any."""

_POINTS_PER_LIST = 40  # FAISS wants 39 for each centroid
_MIN_TRAINING_POINTS = 1000  # below this PCA and the quantiser have too little to learn from
_TRAINING_POINTS = 20_000
_MAX_EFFORT = 4096
_PARALLEL_QUERIES = 256
_SCANNED_QUERIES = 64


def check_index_name(name: str) -> None:
    if name not in INDEX_NAMES:
        raise PaecError(f"unknown index {name!r}; choose {', '.join(INDEX_NAMES)}")


def default_index(entries: int) -> str:
    return "exact" if entries <= SMALL_SHARD else "ivfpq"


def layout_for(name: str, entries: int, width: int) -> str:
    """The FAISS factory string. Any width works: PCA brings it to a multiple of the code size."""
    if name == "exact":
        return "Flat"
    trainable = entries >= _MIN_TRAINING_POINTS and width >= 4
    if name == "hnsw":
        return "PCA128,HNSW16,SQ8" if trainable and width > 128 else "HNSW16,Flat"
    if not trainable:
        return "Flat"
    kept = min(width // 4 * 4, 256)
    lists = min(2 ** round(math.log2(2 * math.sqrt(entries))), entries // _POINTS_PER_LIST)
    return f"PCAR{kept},IVF{lists},PQ{kept // 2}x4fs"


class _Scan:
    """Exact search as a matrix product: for a batch, many times quicker than FAISS's flat index."""

    def __init__(self, shard: Shard) -> None:
        self._centre = shard.keys(shard.sample_rows(1000)).mean(0)  # or rounding swamps distances
        self._blocks = [
            linear(block, (block - self._centre).square_().sum(1) / -2)
            for block in shard.key_blocks()
        ]

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        result = np.full((len(queries), count), -1)
        for start in range(0, len(queries), _SCANNED_QUERIES):
            rows = slice(start, start + _SCANNED_QUERIES)
            centred = torch.from_numpy(queries[rows]) - self._centre
            scores = torch.cat([block(centred) for block in self._blocks], 1)
            best = scores.topk(min(count, scores.shape[1])).indices
            result[rows, : best.shape[1]] = best.numpy()
        return result


@dataclass
class Index:
    faiss_index: Any
    layout: str
    effort: int = 1
    """Lists probed by IVF, or the breadth of HNSW's search."""
    surplus: int = 8
    """How many candidates beyond k are fetched and ranked again by their true distance."""
    recall: float = 1.0
    """At 8, as measured when the two were chosen."""

    @classmethod
    def build(cls, name: str, shard: Shard) -> "Index":
        layout = layout_for(name, len(shard), shard.key_width)
        if layout == "Flat":
            return cls(_Scan(shard), layout)
        index = faiss.index_factory(shard.key_width, layout)
        if not index.is_trained:
            lists = faiss.try_extract_index_ivf(index)
            points = max(_TRAINING_POINTS, _POINTS_PER_LIST * lists.nlist if lists else 0)
            index.train(shard.keys(shard.sample_rows(points)).numpy())
        for block in shard.key_blocks():
            index.add(block.numpy())
        return cls(index, layout)

    @property
    def is_exact(self) -> bool:
        return self.layout == "Flat"

    @property
    def max_effort(self) -> int:
        lists = faiss.try_extract_index_ivf(self.faiss_index)
        return lists.nlist if lists else _MAX_EFFORT

    def candidates(self, queries: np.ndarray, count: int, widening: float = 1) -> np.ndarray:
        """Entry numbers [queries, count], with −1 where FAISS found too few."""
        effort = math.ceil(self.effort * widening)
        if self.is_exact:
            return self.faiss_index.search(queries, count)
        if "IVF" in self.layout:
            parameters = faiss.SearchParametersIVF(nprobe=effort)
        else:
            parameters = faiss.SearchParametersHNSW(efSearch=max(effort, count))
        with _threads_for(len(queries)):
            return self.faiss_index.search(queries, count, params=parameters)[1]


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
