"""Where a chat model's answer ends."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from paec_control.models.generation import NEVER, GenerationRules
from paec_control.text.vocabulary import Vocabulary


class ChatRules(GenerationRules):
    """Each of the model's ways to stop counts as the vocabulary's end mark, and no other control
    token is written. A source has one line, so the end follows a line break."""

    def __init__(self, config: Any, vocabulary: Vocabulary, stops: Iterable[int | None]) -> None:
        super().__init__(config, len(vocabulary), vocabulary.eos, vocabulary.special)
        self._eos = vocabulary.eos
        self._stops = sorted({t for t in stops if t is not None and t < len(vocabulary)})
        self._banned = sorted({*self._banned, *self._stops} - {self._eos})
        breaks = [
            i for i, piece in enumerate(vocabulary.pieces) if "\n" in piece or piece == "<0x0A>"
        ]
        self._banned_first += breaks
        self._renormalises, self.line_breaks = True, frozenset(breaks)

    def log_probs(self, logits: Tensor, tokens: Tensor | None = None) -> Tensor:
        logits[:, self._eos] = logits[:, self._stops].logsumexp(1)
        return super().log_probs(logits if tokens is None else self.restrict(logits, tokens, NEVER))

    def restrict(self, log_probs: Tensor, tokens: Tensor, never: float = -math.inf) -> Tensor:
        last = tokens[:, -1].tolist() if tokens.shape[1] else []
        if ended := [row for row, token in enumerate(last) if token in self.line_breaks]:
            rows = torch.tensor(ended, device=log_probs.device)
            log_probs[rows] = never
            log_probs[rows, self._eos] = 0
        return super().restrict(log_probs, tokens, never)
