"""What an index is, and which one suits a shard. It only proposes candidates; see `searching`."""

import math
from typing import Protocol

import numpy as np

from paec_control.errors import PaecError

INDEX_NAMES = ("exact", "hnsw", "ivfpq")
SMALL_SHARD = 4000
"""Up to this many entries, exact search is as quick as any."""
LONGEST_TAIL = 4096
"""How many of the newest entries may stay out of an index, and be searched exactly."""
POINTS_PER_LIST = 40  # FAISS wants 39 for each centroid

_MIN_TRAINING_POINTS = 1000  # below this PCA and the quantiser have too little to learn from
_MOST_SCANNED_LISTS = 1024
_WIDEST, _NARROWEST = 256, 32
_ID_BYTES = 8
_SCANNED_JOB = 16_000  # entries: up to here an index would not repay its making


class Index(Protocol):
    layout: str
    rows: int
    """How many of the shard's first entries it covers."""
    surplus: int
    """How many candidates beyond k are fetched and ranked again by their true distance."""
    recall: float
    """At 8, as measured when it was made."""

    @property
    def thorough_at(self) -> float:
        """The `widening` from which, if it finds too few, there are no more."""

    def candidates(self, queries: np.ndarray, count: int, widening: float = 1) -> np.ndarray:
        """Entry numbers [queries, count], the likeliest first, with −1 where it found too few."""


def check_index_name(name: str) -> None:
    if name not in INDEX_NAMES:
        raise PaecError(f"unknown index {name!r}; choose {', '.join(INDEX_NAMES)}")


def default_index(entries: int) -> str:
    return "exact" if entries <= SMALL_SHARD else "ivfpq"


def layout_for(name: str, entries: int, width: int, memory_budget: float | None = None) -> str:
    """The FAISS factory string. Any width works: PCA brings it to a multiple of the code size.

    Args:
        memory_budget: in gigabytes. The codes of `ivfpq` shrink until it takes at most half.
    """
    trainable = entries >= _MIN_TRAINING_POINTS and width >= 4
    if name == "hnsw":
        return "PCA128,HNSW16,SQ8" if trainable and width > 128 else "HNSW16,Flat"
    if name == "exact" or not trainable:
        return "Flat"
    kept = min(width // 4 * 4, _WIDEST)
    while kept > _NARROWEST and not fits(kept, entries, memory_budget):
        kept = max(kept // 8 * 4, _NARROWEST)
    lists = min(2 ** round(math.log2(2 * math.sqrt(entries))), entries // POINTS_PER_LIST)
    codes = f"PQ{kept // 2}x4fs"
    # Comparing a query with every centroid would cost more than the rest of the search.
    finder = f"({codes},RFlat)" if lists > _MOST_SCANNED_LISTS else ""
    return f"PCAR{kept},IVF{lists}{finder},{codes}"


def job_layout(entries: int, width: int) -> str:
    """For the keys that one job has chosen. It has no quantiser to train."""
    if entries <= _SCANNED_JOB:
        return "Flat"
    lists = 2 ** round(math.log2(math.sqrt(entries)))
    return f"{'PCA128,' if width > 128 else ''}IVF{lists},Flat"


def fits(dimensions: int, entries: int, memory_budget: float | None) -> bool:
    return not memory_budget or entries * (dimensions / 4 + _ID_BYTES) <= memory_budget * 1e9 / 2


def is_over_budget(entries: int, memory_budget: float | None) -> bool:
    return not fits(_NARROWEST, entries, memory_budget)
