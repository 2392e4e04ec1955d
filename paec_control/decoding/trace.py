"""A record of what the retrieval step did, for reports and explanations."""

import time
from collections.abc import Mapping

from torch import Tensor

from paec_control.decoding import signals
from paec_control.models.host import Sequences
from paec_control.store.neighbours import Neighbours
from paec_control.types import TracedSentence, TracedStep, Vote

_LEAST_SHARE = 0.002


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
        weighed: tuple[Neighbours, Tensor] | None,
    ) -> None:
        start = time.perf_counter()
        nats = signals.entropy(scores.float().log_softmax(1))
        surprisals = signals.surprisal(nats, scores.shape[1]).tolist()
        choices = scores.argmax(1).tolist()
        weights, votes = [0.0] * len(tokens), [tuple[Vote, ...]()] * len(tokens)
        if weighed:
            neighbours, shares = weighed
            weights = shares.sum(1).tolist()
            columns = neighbours.segments.tolist(), neighbours.tokens.tolist(), shares.tolist()
            votes = [
                tuple(Vote(*vote) for vote in zip(*row, strict=True) if vote[2] >= _LEAST_SHARE)
                for row in zip(*columns, strict=True)
            ]
        for row, (sentence, written) in enumerate(
            zip(sentences.tolist(), tokens.tolist(), strict=True)
        ):
            index, k = searches.get(row, (None, 0))
            step = TracedStep(index, k, weights[row], surprisals[row], choices[row], votes[row])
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
