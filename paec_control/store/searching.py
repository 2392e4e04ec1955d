"""From an index's candidates to true nearest neighbours.

FAISS's own distances are never used. They are approximate, can be negative, and change with the
batch size, so the candidates are ranked again by distances computed from the keys.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from paec_control.store.indexes import Index
from paec_control.store.shard import Shard

_RANKED_VALUES = 1 << 18  # key values held at once while ranking: what fits in the cache


def nearest(
    shard: Shard,
    index: Index,
    queries: Tensor,
    k: int | Sequence[int],
    hidden: Sequence[np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and entry numbers, [queries, k]; (inf, −1) where there are too few.

    Args:
        k: one for all queries, or one for each.
        hidden: for each query, the ids of the segments that it must not find.
    """
    ks, k = np.asarray(k), int(np.max(k))
    wanted = k + index.surplus
    finite = np.nan_to_num(queries.numpy(), posinf=0, neginf=0)
    if hidden is None:
        candidates = index.candidates(finite, wanted)
        short = np.flatnonzero(candidates[:, min(k, len(shard)) - 1] < 0)
        if len(short):  # the lists that IVF probed were nearly empty
            nothing = [np.empty(0, int)] * len(short)
            candidates[short] = visible_candidates(shard, index, finite[short], wanted, nothing)
    else:
        candidates = visible_candidates(shard, index, finite, wanted, hidden)
    if uneven := ks.min() < k:  # what a query finds must not depend on its company
        candidates[np.arange(wanted) >= ks[:, None] + index.surplus] = -1
    candidates.sort(axis=1)  # so that equal distances rank the same way in every batch
    distances = _distances(shard, queries, candidates)
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    rows = np.arange(len(order))[:, None]
    distances = distances[rows, order]
    if uneven:
        distances[np.arange(k) >= ks[:, None]] = np.inf
    return distances, np.where(distances < np.inf, candidates[rows, order], -1)


def _distances(shard: Shard, queries: Tensor, candidates: np.ndarray) -> np.ndarray:
    distances = np.empty(candidates.shape, np.float32)
    block = max(_RANKED_VALUES // (candidates.shape[1] * shard.key_width), 1)
    for start in range(0, len(queries), block):
        rows = slice(start, start + block)
        differences = shard.keys(candidates[rows]).numpy()
        differences -= queries.numpy()[rows, None]
        distances[rows] = np.vecdot(differences, differences)
    # FAISS pads with −1, which as a row number has just read the last key.
    distances[(candidates < 0) | np.isnan(distances)] = np.inf
    return distances


def visible_candidates(
    shard: Shard, index: Index, queries: np.ndarray, wanted: int, hidden: Sequence[np.ndarray]
) -> np.ndarray:
    """Ask for more and more, until each query has `wanted` candidates that are not hidden."""
    result = np.full((len(queries), wanted), -1)
    pending, widening = list(range(len(queries))), 1
    while pending:
        count = 2 * wanted * widening
        found = index.candidates(queries[pending], count, widening)
        short = []
        for row, entries in zip(pending, found, strict=True):
            entries = entries[entries >= 0]
            visible = entries[~np.isin(shard.entries["segment"][entries], hidden[row])][:wanted]
            result[row, : len(visible)] = visible
            if len(visible) < wanted and count < len(shard):
                short.append(row)
        pending, widening = short, widening * 4
    return result
