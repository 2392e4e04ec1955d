"""Using the memory as a draft: the tokens after the strongest follower, as far as they pay."""

import numpy as np

from paec_control.weighing import kernels
from paec_control.weighing.kernels import LONGEST_RUN, SEGMENT, TOKEN

_LONGEST_DRAFT = 7
_WORTHWHILE = 0.2  # about what one more position costs, as a share of a pass
_LEVELS = 5
_FADING = 0.985


class Drafter:
    """It learns, from every step and whether or not it drafted, how often a follower with such a
    run and so similar a source is right. So it stops where drafts would miss, and starts again."""

    def __init__(self, entries: np.ndarray, eos: int) -> None:
        self._entries, self._eos = entries, eos
        prior = [
            [0.25 + 0.06 * run + 0.05 * level for level in range(_LEVELS)]
            for run in range(LONGEST_RUN + 1)
        ]
        self._right = [[4 * chance for chance in row] for row in prior]
        self._seen = [[4.0] * _LEVELS for _ in prior]

    def learn(self, follower: int, similarity: float, written: np.ndarray) -> None:
        """`follower` foresaw the last token of `written`, or failed to."""
        run, level = kernels.run_length(self._entries, follower, written[:-1]), _level(similarity)
        right = bool(self._entries[follower, TOKEN] == written[-1])
        self._right[run][level] = _FADING * self._right[run][level] + right
        self._seen[run][level] = _FADING * self._seen[run][level] + 1

    def draft(
        self, followers: np.ndarray, similarities: np.ndarray, written: np.ndarray
    ) -> list[int]:
        """What may follow `written`, for a row whose followers have not yet seen its last token."""
        followers, similarities = followers.copy(), similarities.copy()
        run = kernels.follow(self._entries, followers, similarities, written)
        entry, level = int(followers[0]), _level(similarities[0])
        if entry < 0:
            return []
        tokens: list[int] = []
        chance, ahead = 1.0, self._entries[entry : entry + _LONGEST_DRAFT].tolist()
        for row in ahead:
            chance *= self._right[run][level] / self._seen[run][level]
            if chance < _WORTHWHILE or row[TOKEN] == self._eos or row[SEGMENT] != ahead[0][SEGMENT]:
                break
            tokens.append(row[TOKEN])
            run = min(run + 1, LONGEST_RUN)
        return tokens


def _level(similarity: float) -> int:
    return min(int(similarity * _LEVELS), _LEVELS - 1)
