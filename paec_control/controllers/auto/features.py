"""The kernels, tied to a store. Decoding and fitting both go through this, so they see the same."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from paec_control.controllers.auto import kernels, layout
from paec_control.controllers.auto.lexicon import lexicon_of
from paec_control.controllers.auto.number_guard import NumberGuard
from paec_control.store.store import Store
from paec_control.text.vocabulary import Tokenizer


class Hypotheses(NamedTuple):
    """What each keeps from step to step. The kernels change it in place."""

    sources: np.ndarray
    carried: np.ndarray
    continuations: np.ndarray
    similarities: np.ndarray
    """Of each continuation's source to ours."""


class Position(NamedTuple):
    written: np.ndarray
    log_probs: np.ndarray
    choices: np.ndarray
    """The model's own."""


class NeighbourFeatures(NamedTuple):
    """Each [rows, K, ...]."""

    entries: np.ndarray
    distances: np.ndarray
    features: np.ndarray
    allowed: np.ndarray


class FeatureExtractor:
    def __init__(self, store: Store, tokenizer: Tokenizer, unit: float) -> None:
        self.lexicon = lexicon = lexicon_of(store, tokenizer)
        self._guard, self._unit, self._unk = NumberGuard(store, tokenizer), unit, store.manifest.unk
        self.entries = store.shard.entries.view(np.int32).reshape(-1, 3)
        self._keys = store.shard.key_bits
        self._tables = tuple(lexicon[1:6])
        self._tally = np.zeros(len(lexicon.rarity), np.int32)

    def begin(
        self,
        sources: Sequence[Sequence[int]],
        counts: np.ndarray | None = None,
        hidden: Iterable[int] = (),
    ) -> Hypotheses:
        """Start a batch. For `counts` and `hidden`, see `Lexicon.novelty`."""
        self._numbers = [self._guard.numbers_of(source) for source in sources]
        padded = np.zeros((len(sources), max(map(len, sources)) + 1), np.int32)
        carried = np.zeros((len(sources), layout.CARRIED), np.float32)
        for row, forms in enumerate(map(self.lexicon.forms_of, sources)):
            padded[row, : len(forms)] = forms
            carried[row, layout.SENTENCE], carried[row, layout.LENGTH] = row, len(forms)
            novelty = self.lexicon.novelty(forms, counts, hidden)
            carried[row, [layout.NOVEL_FORMS, layout.NOVEL_PAIRS]] = novelty
        continuations = np.full((len(sources), layout.K), -1)
        return Hypotheses(padded, carried, continuations, np.zeros(continuations.shape, np.float32))

    def advance(self, hypotheses: Hypotheses, position: Position) -> np.ndarray:
        """Once at every step. Returns the gate's features."""
        flags = self.lexicon.target_flags
        return kernels.advance(self.entries, flags, self._unk, *hypotheses[1:], *position)

    def extract(
        self,
        hypotheses: Hypotheses,
        position: Position,
        rows: np.ndarray,
        queries: np.ndarray,
        candidates: np.ndarray,
    ) -> NeighbourFeatures:
        """For the `rows` that searched, with their `queries` and an index's `candidates`."""
        entries, distances = kernels.rank(
            self._keys, queries, candidates, hypotheses.continuations[rows]
        )
        features, at_number = kernels.extract(
            entries=self.entries,
            lexicon=self._tables,
            tally=self._tally,
            unk=self._unk,
            unit=self._unit,
            rows=rows,
            found=entries,
            distances=distances,
            **hypotheses._asdict(),
            **position._asdict(),
        )
        allowed = entries >= 0
        for place in np.flatnonzero(at_number).tolist():
            row, found = rows[place], allowed[place].copy()
            ours = self._numbers[int(hypotheses.carried[row, layout.SENTENCE])]
            neighbours = self.entries[entries[place, found], :2]
            allowed[place, found] = self._guard.allows(
                ours, position.written[row], int(position.choices[row]), neighbours
            )
        return NeighbourFeatures(entries, distances, features, allowed)
