"""A model and the retrieval step, as the search sees them."""

from collections import deque
from typing import Any, Protocol

from torch import Tensor

from paec_control.models.generation import GenerationRules
from paec_control.models.host import Attended, Step


class Run(Protocol):
    """The attention caches of a batch."""

    position: Any
    """Of all rows, or of each. Lowering it takes back the newest tokens."""

    def reorder(self, order: Tensor) -> None: ...


class Predictor(Protocol):
    rules: GenerationRules
    max_target_length: int

    def predict(self, run: Any, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [rows, vocabulary] and keys [rows, width] for what follows `tokens`."""

    def predict_each(self, run: Any, tokens: list[int]) -> tuple[Tensor, Tensor]:
        """Logits and keys after each of a lone hypothesis's next `tokens`."""

    def attended(self, run: Any) -> Attended: ...


class SpeculativeScorer:
    def __init__(self, model: Predictor, run: Run, step: Step) -> None:
        self._model, self._run, self._step = model, run, step
        self._ahead: deque[tuple[int, Tensor, Tensor]] = deque()
        """Drafted tokens, each with the logits and the key that follow it."""

    def next_log_probs(self, tokens: Tensor) -> Tensor:
        rules, (logits, keys) = self._model.rules, self._predict(tokens)
        attended = self._model.attended(self._run) if self._step.needs_attention else None
        mixed = self._step.mix(tokens, keys, rules.log_probs(logits, tokens), attended)
        return rules.restrict(mixed, tokens)

    def reorder(self, order: Tensor) -> None:
        self._run.reorder(order)
        self._step.reorder(order)

    def drop_draft(self) -> None:
        """Take back what the run has read ahead, as it must before other rows join."""
        self._run.position -= len(self._ahead)
        self._ahead.clear()

    def _draft(self, tokens: Tensor) -> list[int]:
        return self._step.draft(tokens)

    def _predict(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """A lone hypothesis is run together with its draft, for little more than the cost of one
        position. The step still sees one position at a time, so the output is the same."""
        if self._ahead and self._ahead[0][0] == int(tokens[0, -1]):
            return self._ahead.popleft()[1:]
        self.drop_draft()
        # Attention is kept for the newest position only.
        may_draft = len(tokens) == 1 and tokens.shape[1] and not self._step.needs_attention
        draft = self._draft(tokens) if may_draft else []
        draft = draft[: max(self._model.max_target_length - tokens.shape[1], 0)]
        if not draft:
            return self._model.predict(self._run, tokens)
        logits, keys = self._model.predict_each(self._run, [int(tokens[0, -1]), *draft])
        self._ahead.extend(zip(draft, logits[1:, None], keys[1:, None], strict=True))
        return logits[:1], keys[:1]
