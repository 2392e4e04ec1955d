"""Finishing a word that the memory began. The model, which would not have chosen it, cuts it short.

A fitted weigher learns this by itself; the safe rule cannot see where a word ends.
"""

from collections.abc import Sequence

import numpy as np

from paec_control.controllers.auto.layout import BORROWED, LAST_CHOICE, NEIGHBOUR_FEATURES
from paec_control.models.host import PADDING
from paec_control.text.boundaries import is_alphabetic, unspaced_breaks
from paec_control.text.vocabulary import Tokenizer, speller

_RUN = NEIGHBOUR_FEATURES.index("run")
_FAVOUR = 20  # times the odds


class WordCompleter:
    def __init__(self, tokenizer: Tokenizer, extra_pieces: Sequence[str]) -> None:
        self._spell = speller(tokenizer, tokenizer.target_vocabulary.printable(extra_pieces))

    def advance(self, carried: np.ndarray, written: np.ndarray, choices: np.ndarray) -> None:
        """Note for each hypothesis whether its last word holds a piece that overruled the model."""
        if written.shape[1]:
            overruled = written[:, -1] != carried[:, LAST_CHOICE]
            for row in np.flatnonzero(carried[:, BORROWED]).tolist():
                overruled[row] |= self._same_word(*written[row, -2:].tolist())
            carried[:, BORROWED] = overruled & (written[:, -1] != PADDING)
        carried[:, LAST_CHOICE] = choices

    def favour(
        self,
        shares: np.ndarray,
        carried: np.ndarray,
        written: np.ndarray,
        tokens: np.ndarray,
        features: np.ndarray,
    ) -> None:
        """Raise the shares of the neighbours that foresaw such a word so far, and go on with it."""
        for row in np.flatnonzero(carried[:, BORROWED]).tolist():
            continuations, last = np.flatnonzero(features[row, :, _RUN]), int(written[row, -1])
            going_on = [j for j in continuations if self._same_word(last, int(tokens[row, j]))]
            scale = 1 + (_FAVOUR - 1) * shares[row, going_on].sum()
            shares[row, going_on] *= _FAVOUR
            shares[row] /= scale

    def _same_word(self, first: int, second: int) -> bool:
        both = self._spell([first, second])
        if both == (start := self._spell([first])):
            return False
        # A piece may begin with a vowel sign, and an unspaced script may start a new word.
        return is_alphabetic(f"a{both}") and len(start) not in unspaced_breaks(both)
