"""The kernels, tied to a store. Decoding and fitting both go through this, so they see the same."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paec_control.store.store import Store
from paec_control.weighing import kernels, layout
from paec_control.weighing.lexicon import Lexicon


class Hypotheses(NamedTuple):
    """What each keeps from step to step. The kernels change it in place."""

    sources: np.ndarray
    carried: np.ndarray
    followers: np.ndarray
    similarities: np.ndarray
    """Of each follower's source to ours."""


class Position(NamedTuple):
    written: np.ndarray
    log_probs: np.ndarray
    choices: np.ndarray
    """The model's own."""


class Findings(NamedTuple):
    """Each [rows, K, ...]."""

    entries: np.ndarray
    distances: np.ndarray
    features: np.ndarray
    allowed: np.ndarray


class Examiner:
    def __init__(self, store: Store, lexicon: Lexicon, unit: float) -> None:
        self.lexicon, self._unit, self._unk = lexicon, unit, store.manifest.unk
        self.entries = store.shard.entries.view(np.int32).reshape(-1, 3)
        self._keys = store.shard.key_bits
        self._tables = tuple(lexicon[1:6])
        self._tally = np.zeros(len(lexicon.rarity), np.int32)

    def begin(
        self, sources: Sequence[np.ndarray], novelties: Sequence[tuple[float, float]]
    ) -> Hypotheses:
        """`sources` are forms."""
        padded = np.zeros((len(sources), max(map(len, sources)) + 1), np.int32)
        carried = np.zeros((len(sources), layout.CARRIED), np.float32)
        for row, (forms, novelty) in enumerate(zip(sources, novelties, strict=True)):
            padded[row, : len(forms)] = forms
            carried[row, [layout.LENGTH, layout.NOVEL_FORMS, layout.NOVEL_PAIRS]] = (
                len(forms),
                *novelty,
            )
        followers = np.full((len(sources), layout.K), -1)
        return Hypotheses(padded, carried, followers, np.zeros(followers.shape, np.float32))

    def advance(self, hypotheses: Hypotheses, position: Position) -> np.ndarray:
        """Once at every step. Returns the gate's features."""
        flags = self.lexicon.target_flags
        return kernels.advance(self.entries, flags, self._unk, *hypotheses[1:], *position)

    def examine(
        self,
        hypotheses: Hypotheses,
        position: Position,
        rows: np.ndarray,
        queries: np.ndarray,
        candidates: np.ndarray,
    ) -> Findings:
        """For the `rows` that searched, with their `queries` and an index's `candidates`."""
        entries, distances = kernels.rank(
            self._keys, queries, candidates, hypotheses.followers[rows]
        )
        features, allowed = kernels.examine(
            *(self.entries, self._tables, self._tally, self._unk, self._unit),
            *(rows, entries, distances, *hypotheses, *position),
        )
        return Findings(entries, distances, features, allowed)
