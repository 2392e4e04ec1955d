"""V of finished translations, by the paper's own definition and the true sensors, so that every
system is measured alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.sensors.meaning import MeaningSensors
from paec_control.decoding import signals
from paec_control.models.host import ModelView
from paec_control.store.store import Store
from paec_control.text.vocabulary import speller
from paec_control.types import TracedSentence

_BLOCK = 256


class Start(NamedTuple):
    """Before a word is written."""

    energy: np.ndarray
    uncovered: np.ndarray


class EnergyMeter:
    def __init__(self, store: Store, model: ModelView) -> None:
        spec = store.manifest.model
        self._meaning = MeaningSensors(*spec.languages, Recipe.encoder, store.device)
        self._model, self._vocabulary = model, model.tokenizer.target_vocabulary
        self._text = speller(model.tokenizer, self._vocabulary.printable(store.extra_pieces))

    def at_start(self, sources: Sequence[str], traces: Sequence[list[TracedSentence]]) -> Start:
        surprisals = [trace[0].steps[0].surprisal if trace else 0.0 for trace in traces]
        errors = self._errors(sources, [""] * len(sources), surprisals, [[]] * len(sources))
        return Start(np.square(errors).sum(1), errors[:, 1])

    def at_end(
        self, sources: Sequence[str], outputs: Sequence[str], traces: Sequence[list[TracedSentence]]
    ) -> np.ndarray:
        """A line that the model did not write, such as an exact match, has only the two errors
        that its text shows."""
        surprisals = [trace[-1].steps[-1].surprisal if trace else 0.0 for trace in traces]
        tokens = [trace[-1].tokens if trace else [] for trace in traces]
        return np.square(self._errors(sources, outputs, surprisals, tokens)).sum(1)

    def along(self, source: str, traced: TracedSentence) -> np.ndarray:
        """At each step."""
        prefixes = [traced.tokens[:length] for length in range(len(traced.steps))]
        texts = [self._text(prefix) for prefix in prefixes]
        surprisals = [step.surprisal for step in traced.steps]
        return np.square(self._errors([source] * len(texts), texts, surprisals, prefixes)).sum(1)

    def _errors(
        self,
        sources: Sequence[str],
        outputs: Sequence[str],
        surprisals: Sequence[float],
        tokens: Sequence[Sequence[int]],
    ) -> np.ndarray:
        readings = []
        for start in range(0, len(sources), _BLOCK):
            block = slice(start, start + _BLOCK)
            readings += self._meaning.read(sources[block], outputs[block])
        return np.array(
            [
                (reading.drift, reading.uncovered, surprisal, self._repetition(written))
                for reading, surprisal, written in zip(readings, surprisals, tokens, strict=True)
            ]
        )

    def _repetition(self, tokens: Sequence[int]) -> float:
        size, unk = len(self._vocabulary), self._vocabulary.unk
        known = torch.tensor([[token if token < size else unk for token in tokens]])
        return float(signals.repetition(known, self._model.target_embeddings))
