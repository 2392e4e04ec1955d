"""How sure the model was of each token that it wrote, before and after retrieval."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from paec_control.models.host import PADDING
from paec_control.text.boundaries import word_at
from paec_control.text.vocabulary import Vocabulary
from paec_control.types import Confidence

OWN, MIXED = range(2)
_LOWEST = -20.0


class TokenScores:
    """Of one batch. A hypothesis is known by its sentence and what it has written."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._eos, self._unk = vocabulary.eos, vocabulary.unk
        self._known: dict[int, dict[bytes, np.ndarray]] = {}
        """The scores of a hypothesis's last token, and of ending after it: [2, 2]."""
        self._previous: tuple[Tensor, Tensor] | None = None
        self._origins = np.empty(0, np.int64)

    def join(self, sentences: Sequence[int], rows: int) -> None:
        """They begin, with so many rows after the others."""
        self._known |= {sentence: {} for sentence in sentences}
        self._origins = np.append(self._origins, np.zeros(rows, np.int64))

    def record(self, sentences: Tensor, tokens: Tensor, own: Tensor, mixed: Tensor) -> None:
        """At each step. `own` and `mixed` are the log-probabilities of what follows `tokens`."""
        written = tokens.cpu().numpy()
        scores = np.empty((len(written), 2, 2), np.float32)
        everyone, eos = np.arange(len(written)), np.full(len(written), self._eos)
        for kind, log_probs in enumerate((own, mixed)):
            scores[:, :, kind] = _picked(log_probs, everyone, eos)[:, None]
            if self._previous is not None and written.shape[1]:
                before, chosen = self._previous[kind], written[:, -1]
                readable = np.where(chosen < before.shape[1], chosen, self._unk)
                scores[:, 0, kind] = _picked(before, self._origins, readable)
        starts = (written == PADDING).sum(1).tolist()
        for row, (sentence, start) in enumerate(zip(sentences.tolist(), starts, strict=True)):
            self._known[sentence].setdefault(written[row, start:].tobytes(), scores[row])
        self._previous, self._origins = (own, mixed), everyone

    def reorder(self, order: Tensor) -> None:
        self._origins = self._origins[order.numpy()]

    def confidence(
        self, sentence: int, output: list[int], spell: Callable[[list[int]], str]
    ) -> Confidence:
        """Of a finished translation. `spell` gives the text of tokens."""
        tokens, unknown = np.array(output, np.int64), np.full((2, 2), _LOWEST, np.float32)
        steps = [  # the token at which the length limit stopped the search has no record
            self._known[sentence].get(tokens[:length].tobytes(), unknown)
            for length in range(len(tokens) + 1)
        ]
        scores = np.array([*(step[0] for step in steps[1:]), steps[-1][1]]).clip(_LOWEST, 0)
        weakest = int(scores[:, MIXED].argmin())
        place = len(spell(output[: weakest + 1]))
        word = word_at(spell(output), place) if weakest < len(output) else ""
        return Confidence(tuple(scores[:, OWN].tolist()), tuple(scores[:, MIXED].tolist()), word)


def _picked(log_probs: Tensor, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    if log_probs.is_cpu and log_probs.dtype == torch.float32:  # NumPy indexes several times quicker
        return log_probs.numpy()[rows, tokens]
    return log_probs[torch.from_numpy(rows), torch.from_numpy(tokens)].float().cpu().numpy()
