"""The kernels, tied to a store. Decoding and fitting both go through this, so they see the same."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from paec_control.controllers.auto import kernels, layout, model_kernels
from paec_control.controllers.auto.lexicon import lexicon_of
from paec_control.controllers.auto.memory_model import MemoryModel, has_memory_model
from paec_control.controllers.auto.number_guard import NumberGuard
from paec_control.store.searcher import Hidden
from paec_control.store.store import Store
from paec_control.text.vocabulary import Tokenizer


class Hypotheses(NamedTuple):
    """What each keeps from step to step. The kernels change it in place."""

    sources: np.ndarray
    carried: np.ndarray
    continuations: np.ndarray
    similarities: np.ndarray
    """Of each continuation's source to ours."""
    open_: np.ndarray
    """For each form of `sources`, how much of it is still to be translated."""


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
    """`with_model`: use the memory model, if the store is large enough. It is fitted if need be."""

    def __init__(
        self, store: Store, tokenizer: Tokenizer, unit: float, with_model: bool = False
    ) -> None:
        self.lexicon = lexicon = lexicon_of(store, tokenizer)
        self._guard, self._unit, self._unk = NumberGuard(store, tokenizer), unit, store.manifest.unk
        self.entries = store.shard.entries.view(np.int32).reshape(-1, 3)
        self._keys = store.shard.key_bits
        self._tables = tuple(lexicon[1:6])
        self._numbers: dict[int, Counter[str]] = {}
        self._tally = np.zeros(len(lexicon.rarity), np.int32)
        self._model = (
            MemoryModel(store, lexicon) if with_model and has_memory_model(store) else None
        )
        self._model_tables = tuple(self._model.tables) if self._model else ()

    def limited(self, segments: np.ndarray | None) -> Self:
        """A copy whose adapter proposes only entries of `segments`. With None it has no model."""
        other = copy.copy(self)
        if segments is None:
            other._model = None
        elif self._model:
            other._model_tables = tuple(self._model.among(segments))
        return other

    def begin(
        self,
        sources: Sequence[Sequence[int]],
        counts: np.ndarray | None = None,
        hidden: Iterable[int] = (),
        sentences: Sequence[int] = (),
    ) -> Hypotheses:
        """Start a batch, or join it as those `sentences`. For `counts` and `hidden`, see
        `Lexicon.novelty`."""
        sentences = sentences or range(len(sources))
        self._numbers.update(zip(sentences, map(self._guard.numbers_of, sources), strict=True))
        padded = np.zeros((len(sources), max(map(len, sources)) + 1), np.int32)
        carried = np.zeros((len(sources), layout.CARRIED), np.float32)
        for row, forms in enumerate(map(self.lexicon.forms_of, sources)):
            padded[row, : len(forms)] = forms
            carried[row, layout.SENTENCE], carried[row, layout.LENGTH] = sentences[row], len(forms)
            novelty = self.lexicon.novelty(forms, counts, hidden)
            carried[row, [layout.NOVEL_FORMS, layout.NOVEL_PAIRS]] = novelty
        continuations = np.full((len(sources), layout.K), -1)
        similarities = np.zeros(continuations.shape, np.float32)
        return Hypotheses(padded, carried, continuations, similarities, np.ones(padded.shape, "f4"))

    def advance(self, hypotheses: Hypotheses, position: Position) -> np.ndarray:
        """Once at every step. Returns the gate's features."""
        forms, flags = self._tables[:2]
        if self._model and position.written.shape[1]:
            sources, carried, *_, open_ = hypotheses
            last = position.written[:, -1].copy()
            model_kernels.cover(self._model_tables, forms, sources, carried, last, open_)
        return kernels.advance(self.entries, flags, self._unk, *hypotheses[1:4], *position)

    def adapted(self, queries: np.ndarray) -> np.ndarray:
        """The adapter's scores, for `extract`."""
        return self._model.adapter(queries) if self._model else queries[:, :0]

    def extract(
        self,
        hypotheses: Hypotheses,
        position: Position,
        rows: np.ndarray,
        queries: np.ndarray,
        candidates: np.ndarray,
        scores: np.ndarray | None = None,
        hidden: Hidden = None,
    ) -> NeighbourFeatures:
        """For the `rows` that searched, with their `queries`, an index's `candidates`, and the
        `adapted` scores. `hidden` is as for the search."""
        entries, distances = kernels.rank(
            self._keys, queries, candidates, hypotheses.continuations[rows]
        )
        if self._model:
            scores = self.adapted(queries) if scores is None else scores
            proposed = model_kernels.propose(
                entries=self.entries,
                tables=self._model_tables,
                keys=self._keys,
                queries=queries,
                scores=scores,
                hidden=_table_of(hidden or [[]] * len(rows)),
                found=entries,
                distances=distances,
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
            sources=hypotheses.sources,
            carried=hypotheses.carried,
            continuations=hypotheses.continuations,
            similarities=hypotheses.similarities,
            **position._asdict(),
        )
        if self._model:
            model_kernels.describe(
                entries=self.entries,
                tables=self._model_tables,
                lexicon=self._tables,
                rows=rows,
                found=entries,
                proposed=proposed,
                scores=scores,
                sources=hypotheses.sources,
                carried=hypotheses.carried,
                open_=hypotheses.open_,
                choices=position.choices,
                features=features,
            )
        allowed = entries >= 0
        for place in np.flatnonzero(at_number).tolist():
            row, found = rows[place], allowed[place].copy()
            ours = self._numbers[int(hypotheses.carried[row, layout.SENTENCE])]
            neighbours = self.entries[entries[place, found], :2]
            past, choice = position.written[row], int(position.choices[row])
            allowed[place, found] = self._guard.allows(ours, past[past >= 0], choice, neighbours)
        return NeighbourFeatures(entries, distances, features, allowed)


def _table_of(hidden: Sequence[Any]) -> np.ndarray:
    table = np.full((len(hidden), max(map(len, hidden))), -1)
    for row, segments in zip(table, hidden, strict=True):
        row[: len(segments)] = segments
    return table
