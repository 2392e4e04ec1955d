"""What a token is worth where it is not the reference's next one.

Counting only the next token makes every mistake the same. But the right word in another place
still helps a reader, while the end mark, if it comes early, loses all that was left.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from paec_control.text.vocabulary import Tokenizer, speller

_ELSEWHERE, _ENDING = 0.5, -0.25  # the second is for each token that is lost
_MOST_LOST, _TELLING_BYTES = 4, 4


class Credit:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._eos = tokenizer.target_vocabulary.eos
        self._spell = speller(tokenizer, tokenizer.target_vocabulary.printable())

    def __call__(self, target: Sequence[int], candidates: list[list[int]]) -> Tensor:
        """For the candidates at each position of `target`, and at its end. A token earns credit if
        the rest of the target has the word so far, or its last few letters, with that token."""
        rows = []
        for place, tokens in enumerate(candidates):
            before = list(target[max(place - 1, 0) : place])
            rest = self._spell([*before, *target[place:]]).casefold()
            worth = {self._eos: _ENDING * min(len(target) - place, _MOST_LOST)}
            for token in set(tokens) - {self._eos}:
                word = self._spell([*before, token]).casefold().rpartition(" ")[2]
                length = min(len(word.encode()) / _TELLING_BYTES, 1)
                is_new = word != self._spell(before).casefold()
                worth[token] = _ELSEWHERE * length**2 * (is_new and word in rest)
            rows.append([worth[token] for token in tokens])
        return torch.tensor(rows)
