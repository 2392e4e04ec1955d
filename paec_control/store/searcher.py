"""From the candidates of an index, and of the tail after it, to true nearest neighbours.

FAISS's own distances are never used. They are approximate, can be negative, and change with the
batch size, so the candidates are ranked again by distances computed from the keys.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from paec_control.store.indexes import Index
from paec_control.store.shard import Shard

Hidden = Sequence[np.ndarray] | None
"""For each query, the ids of the segments that it must not find."""

_RANKED_VALUES = 1 << 18  # key values held at once while ranking: what fits in the cache


class Searcher:
    """`tombstoned` is by segment id: true for those that no query may find."""

    def __init__(self, shard: Shard, index: Index, tombstoned: np.ndarray | None = None) -> None:
        self.shard, self.index, self._tombstoned = shard, index, tombstoned
        self._parts: list[tuple[int, Index]] = [(0, index)]
        if index.rows < len(shard):
            from paec_control.store.exact import Scan  # tuning an index need not wait for PyTorch

            self._parts.append((index.rows, Scan(shard.part(index.rows))))
        self._owners = shard.entries["segment"]

    def nearest(
        self, queries: ArrayLike, k: int | Sequence[int], hidden: Hidden = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and entry numbers, [queries, k]; (inf, −1) where there are too few.

        Args:
            k: one for all queries, or one for each.
        """
        queries = np.asarray(queries)
        candidates = self.candidates(queries, k, hidden)
        candidates.sort(axis=1)  # so that equal distances rank the same way in every batch
        distances = self._distances(queries, candidates)
        order = distances.argsort(axis=1, kind="stable")[:, : np.max(k)]
        rows = np.arange(len(order))[:, None]
        distances = distances[rows, order]
        distances[np.arange(order.shape[1]) >= np.broadcast_to(k, len(order))[:, None]] = np.inf
        return distances, np.where(distances < np.inf, candidates[rows, order], -1)

    def candidates(
        self, queries: np.ndarray, k: int | Sequence[int], hidden: Hidden = None, effort: float = 1
    ) -> np.ndarray:
        """Entry numbers among which each query's k nearest should be, and −1 for none.

        Args:
            effort: as a share of the index's usual one.
        """
        if not np.isfinite(queries.sum()):
            queries = np.nan_to_num(queries, posinf=0, neginf=0)
        most, found = k if isinstance(k, int) else max(k), []
        for start, index in self._parts:
            surplus = int(index.surplus * effort)
            if hidden is None:
                entries = self._proposed(start, index, queries, most + surplus, effort)
                enough = min(most + surplus // 2, index.rows)
                # Tombstones, or IVF's lists were nearly empty.
                if entries.min() < 0 and (short := (entries >= 0).sum(1) < enough).any():
                    entries[short] = self._visible(start, index, queries[short], most + surplus)
            else:
                entries = self._visible(start, index, queries, most + surplus, hidden)
            if not isinstance(k, int):  # what a query finds must not depend on its company
                entries[(entries >= 0).cumsum(1) > np.array(k)[:, None] + surplus] = -1
            found.append(entries)
        return found[0] if len(found) == 1 else np.hstack(found)

    def _proposed(
        self, start: int, index: Index, queries: np.ndarray, count: int, widening: float
    ) -> np.ndarray:
        entries = index.candidates(queries, count, widening)
        if start:
            entries[entries >= 0] += start
        if self._tombstoned is not None and index.rows:
            entries[self._tombstoned[self._owners[entries]] & (entries >= 0)] = -2
        return entries

    def _visible(
        self, start: int, index: Index, queries: np.ndarray, wanted: int, hidden: Hidden = None
    ) -> np.ndarray:
        """Ask for more, until each query has `wanted` that are not hidden or tombstoned."""
        result = np.full((len(queries), wanted), -1)
        pending, widening = list(range(len(queries))), 1
        while pending:
            count, short = 2 * wanted * widening, []
            found = self._proposed(start, index, queries[pending], count, widening)
            for row, entries in zip(pending, found, strict=True):
                visible = entries[entries >= 0]
                if hidden is not None:
                    visible = visible[~np.isin(self._owners[visible], hidden[row])]
                result[row, : len(visible)] = visible[:wanted]
                more = count < index.rows if entries[-1] != -1 else widening < index.thorough_at
                if len(visible) < wanted and more:
                    short.append(row)
            pending, widening = short, widening * 4
        return result

    def _distances(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        distances = np.empty(candidates.shape, np.float32)
        block = max(_RANKED_VALUES // (candidates.shape[1] * self.shard.key_width), 1)
        for start in range(0, len(queries) if len(self.shard) else 0, block):
            rows = slice(start, start + block)
            differences = self.shard.vectors(candidates[rows].clip(0))
            differences -= queries[rows, None]
            distances[rows] = np.vecdot(differences, differences)
        distances[(candidates < 0) | np.isnan(distances)] = np.inf
        return distances
