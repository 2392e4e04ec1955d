"""What a model's `generation_config` says about its search."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from paec_control.models.host import PADDING

NEVER = -1e4
"""The logit of a token that is ruled out. It is finite, since controllers compute with it."""


class GenerationRules:
    """Banned tokens and the length penalty. Sampling and penalties on repetition are left out:
    a translation is to be repeatable, and to repeat its match.

    Args:
        config: transformers' `GenerationConfig`.
        size, eos: of the target vocabulary.
        banned: tokens to rule out, beside those of `config`.
    """

    def __init__(self, config: Any, size: int, eos: int, banned: Iterable[int] = ()) -> None:
        def known(tokens: Iterable[int]) -> list[int]:
            return sorted({token for token in tokens if 0 <= token < size and token != eos})

        phrases = [list(phrase) for phrase in config.bad_words_ids or () if phrase]
        words = [phrase[0] for phrase in phrases if len(phrase) == 1]
        self._banned = known([*banned, *words, *(config.suppress_tokens or ())])
        self._banned_first = known(config.begin_suppress_tokens or ())
        self._phrases = [phrase for phrase in phrases if len(phrase) > 1 and phrase[-1] < size]
        self.bans_words = bool(phrases or config.suppress_tokens or self._banned_first)
        """Whether `config` bans anything."""
        self._renormalises = bool(config.renormalize_logits)
        self.length_penalty = 1.0 if config.length_penalty is None else float(config.length_penalty)

    def log_probs(self, logits: Tensor, tokens: Tensor | None = None) -> Tensor:
        """The model's own prediction after `tokens`, if those are known. `logits` may change."""
        if self._renormalises:
            logits[:, self._banned] = NEVER
        return torch.log_softmax(logits, 1, out=logits)

    def restrict(self, log_probs: Tensor, tokens: Tensor, never: float = -math.inf) -> Tensor:
        """Rule out, in place, what may not follow `tokens`, [rows, position]."""
        log_probs[:, self._banned] = never
        position = tokens.shape[1]
        if self._banned_first:
            first = (tokens[:, -1:] == PADDING).all(1).nonzero().to(log_probs.device)
            log_probs[first, self._banned_first] = never
        for *start, last in self._phrases:
            if len(start) <= position:
                begun = (tokens[:, -len(start) :] == torch.tensor(start)).all(1)
                log_probs[begun.to(log_probs.device), last] = never
        return log_probs
