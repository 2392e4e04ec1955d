"""A record of what the retrieval step did, for reports."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from paec_control.decoding.host import Sequences
from paec_control.sensing import signals


@dataclass(frozen=True, slots=True)
class TracedStep:
    index: str | None
    """None where nothing was searched."""
    k: int
    mix_weight: float
    surprisal: float
    """The model's own."""


class TracedSentence(NamedTuple):
    tokens: list[int]
    steps: list[TracedStep]
    """One for each token, and one for the end unless the length limit came first."""


class Trace:
    """Of one batch. A hypothesis is known by what it has written, so beams need no following."""

    def __init__(self) -> None:
        self._steps: dict[tuple[int, ...], TracedStep] = {}
        self.seconds = 0.0
        """Spent on the record itself."""

    def record(
        self,
        sentences: Tensor,
        tokens: Tensor,
        scores: Tensor,
        searches: Mapping[int, tuple[str, int]],
        shares: Tensor | None,
    ) -> None:
        start = time.perf_counter()
        nats = signals.entropy(scores.float().log_softmax(1))
        surprisals = signals.surprisal(nats, scores.shape[1]).tolist()
        weights = [0.0] * len(tokens) if shares is None else shares.sum(1).tolist()
        for row, (sentence, written) in enumerate(
            zip(sentences.tolist(), tokens.tolist(), strict=True)
        ):
            index, k = searches.get(row, (None, 0))
            step = TracedStep(index, k, weights[row], surprisals[row])
            self._steps.setdefault((sentence, *written), step)
        self.seconds += time.perf_counter() - start

    def sentences(self, outputs: Sequences) -> list[TracedSentence]:
        """The steps that led to each output."""
        result = []
        for sentence, tokens in enumerate(outputs):
            prefixes = ((sentence, *tokens[:length]) for length in range(len(tokens) + 1))
            steps = [self._steps[prefix] for prefix in prefixes if prefix in self._steps]
            result.append(TracedSentence(list(tokens), steps))
        return result
