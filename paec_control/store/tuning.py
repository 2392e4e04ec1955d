"""Choosing how hard an approximate index searches, by measuring its recall on the store."""

import numpy as np

from paec_control.store.approximate import FaissIndex
from paec_control.store.searcher import Searcher
from paec_control.store.shard import Shard

TARGET_RECALL = 0.95
_K = 8
_QUERIES = 300
_MAX_SURPLUS = 512
_MANY_LISTS = 4096


def tune(index: FaissIndex, shard: Shard) -> None:
    """Raise the effort or the surplus, whichever helps more, until recall at 8 meets the target.

    The queries are keys of the store, each with its own segment hidden.
    """
    rows = shard.sample_rows(_QUERIES, seed=1)
    queries, own = shard.vectors(rows), shard.entries["segment"][rows]
    radius = kth_distance(shard, queries, own)[:, None]
    hidden, searcher = list(own[:, None]), Searcher(shard, index)

    def recall(effort: int, surplus: int) -> float:
        index.effort, index.surplus = effort, surplus
        distances, _ = searcher.nearest(queries, _K, hidden)
        return float((distances <= radius).mean())

    effort, surplus = _least(index)
    reached = recall(effort, surplus)
    while reached < TARGET_RECALL:
        options = []
        if effort < index.max_effort:
            options.append((min(effort * 3 // 2 + 1, index.max_effort), surplus))
        if surplus < _MAX_SURPLUS:
            options.append((effort, surplus * 3 // 2))
        if not options:
            break
        reached, (effort, surplus) = max((recall(*option), option) for option in options)
    index.effort, index.surplus, index.recall = effort, surplus, round(reached, 3)


def _least(index: FaissIndex) -> tuple[int, int]:
    """The effort and surplus to start from.

    In a store of millions most keys have near duplicates, so they are easier than new text.
    """
    if "IVF" not in index.layout:
        return 32, 16
    lists = index.max_effort
    return (min(4, lists), 16) if lists < _MANY_LISTS else (8, min(32 * lists // _MANY_LISTS, 64))


def kth_distance(shard: Shard, queries: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The true distance to each query's 8th neighbour, with room for rounding."""
    centre = queries.mean(0)
    centred, best, start = queries - centre, np.full((len(queries), _K), np.inf, np.float32), 0
    for block in shard.key_blocks():
        block -= centre
        distances = -2 * centred @ block.T  # less each query's own length, which is added last
        distances += np.vecdot(block, block)
        distances[own[:, None] == shard.entries["segment"][start : start + len(block)]] = np.inf
        best = np.partition(np.hstack([best, distances]), _K - 1, axis=1)[:, :_K]
        start += len(block)
    return best.max(1) + (1 + 1e-5) * np.vecdot(centred, centred)
