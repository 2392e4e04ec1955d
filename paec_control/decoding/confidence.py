"""How sure the model was of each token that it wrote, before and after retrieval."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from paec_control.text.boundaries import word_at
from paec_control.text.vocabulary import Vocabulary
from paec_control.types import Confidence

OWN, MIXED = range(2)
_LOWEST = -20.0


class TokenScores:
    """Of one batch. A hypothesis is known by its sentence and what it has written."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._eos, self._unk = vocabulary.eos, vocabulary.unk
        self._known: dict[tuple[int, bytes], np.ndarray] = {}
        """The scores of a hypothesis's last token, and of ending after it: [2, 2]."""
        self._previous: tuple[Tensor, Tensor] | None = None
        self._origins = torch.empty(0, dtype=torch.long)

    def record(self, sentences: Tensor, tokens: Tensor, own: Tensor, mixed: Tensor) -> None:
        """At each step. `own` and `mixed` are the log-probabilities of what follows `tokens`."""
        ending = last = [own[:, self._eos], mixed[:, self._eos]]
        if self._previous is not None and tokens.shape[1]:
            rows, chosen = self._origins.to(own.device), tokens[:, -1].to(own.device)
            readable = chosen.where(chosen < own.shape[1], self._unk)
            last = [self._previous[OWN][rows, readable], self._previous[MIXED][rows, chosen]]
        scores = torch.stack([*last, *ending], 1).float().cpu().numpy().reshape(-1, 2, 2)
        written = tokens.cpu().numpy()
        for row, sentence in enumerate(sentences.tolist()):
            self._known.setdefault((sentence, written[row].tobytes()), scores[row])
        self._previous, self._origins = (own, mixed), torch.arange(len(tokens))

    def reorder(self, order: Tensor) -> None:
        self._origins = self._origins[order]

    def confidence(
        self, sentence: int, output: list[int], spell: Callable[[list[int]], str]
    ) -> Confidence:
        """Of a finished translation. `spell` gives the text of tokens."""
        tokens, unknown = np.array(output, np.int64), np.full((2, 2), _LOWEST, np.float32)
        steps = [  # the token at which the length limit stopped the search has no record
            self._known.get((sentence, tokens[:length].tobytes()), unknown)
            for length in range(len(tokens) + 1)
        ]
        scores = np.array([*(step[0] for step in steps[1:]), steps[-1][1]]).clip(_LOWEST, 0)
        weakest = int(scores[:, MIXED].argmin())
        place = len(spell(output[: weakest + 1]))
        word = word_at(spell(output), place) if weakest < len(output) else ""
        return Confidence(tuple(scores[:, OWN].tolist()), tuple(scores[:, MIXED].tolist()), word)
