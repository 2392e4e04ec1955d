"""Speculative decoding: a draft of the next tokens, which the model verifies in one pass.

Drafts have three sources: the continuations, the memory's commonest n-grams, and the source, for
what is copied. The drafter learns how often each kind of guess is right, from those that it used
and from the first that it did not. So it stops where drafts would miss, and starts again.
"""

import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from paec_control.controllers.auto import kernels
from paec_control.controllers.auto.kernels import POSITION, SEGMENT, TOKEN

_LONGEST_DRAFT = 7
_WORTHWHILE = 0.15  # one more position costs about a tenth of a pass
_FADING = 0.99
_PRIOR_GUESSES = 3
_COUNTED_ENTRIES = 1 << 18
_TOKEN_BITS = 21


class _Guess(NamedTuple):
    token: int
    kind: Hashable
    prior: float


class _Continuation(NamedTuple):
    tokens: list[int]
    """What is left of its segment."""
    similarity: float
    run: int


class _Ngrams:
    """The token that most often follows each token, and each two, in the newest entries."""

    def __init__(self, entries: np.ndarray) -> None:
        recent = entries[-_COUNTED_ENTRIES:]
        tokens, context = recent[:, TOKEN].astype(np.int64), np.zeros(len(recent), np.int64)
        self._tables = []
        for order in (1, 2):
            context = context << _TOKEN_BITS | np.roll(tokens, order)
            grams = (context << _TOKEN_BITS | tokens)[recent[:, POSITION] >= order]
            grams, counts = np.unique(grams, return_counts=True)
            contexts, starts, groups = np.unique(grams >> _TOKEN_BITS, True, True)
            best = np.lexsort((-counts, groups))[starts]
            shares = counts[best] / (np.bincount(groups, counts) + 1)
            self._tables.append((contexts, grams[best] % (1 << _TOKEN_BITS), shares))

    def guesses(self, written: Sequence[int]) -> Iterator[_Guess]:
        context = 0
        for order, (contexts, tokens, shares) in enumerate(self._tables[: len(written)], 1):
            context = context << _TOKEN_BITS | written[-order]
            place = contexts.searchsorted(context)
            if place < len(contexts) and contexts[place] == context:
                share = float(shares[place])
                yield _Guess(int(tokens[place]), ("memory", order, int(5 * share)), 0.8 * share)


class Drafter:
    def __init__(self, eos: int) -> None:
        self.entries, self._eos = np.empty((0, 3), np.int32), eos
        self._record: dict[Hashable, tuple[float, float]] = {}
        """For each kind, fading counts of right guesses and of all."""
        self._open: list[list[_Guess]] = []
        self._asked: list[int] = []

    @functools.cached_property
    def _ngrams(self) -> _Ngrams:
        return _Ngrams(self.entries)

    def draft(
        self,
        continuations: np.ndarray,
        similarities: np.ndarray,
        tokens: np.ndarray,
        source: Sequence[int],
    ) -> list[int]:
        """What may follow `tokens`, for a row whose continuations have not seen the last one.

        Args:
            source: in the target's token ids.
        """
        written = tokens.tolist()
        self._learn(written)
        self._asked, self._open = list(written), []
        ahead, chance = self._ahead(continuations, similarities, tokens), 1.0
        while len(self._open) < _LONGEST_DRAFT:
            guesses = self._guesses(ahead, written, source)
            if not guesses:
                break
            self._open.append(guesses)
            odds, token = max((self._chance(guess), guess.token) for guess in guesses)
            chance *= odds
            if chance < _WORTHWHILE or token == self._eos:
                break
            written.append(token)
            ahead = [
                _Continuation(rest[1:], similarity, run + 1)
                for rest, similarity, run in ahead
                if rest[0] == token and len(rest) > 1
            ]
        return written[len(self._asked) :]

    def _guesses(
        self, ahead: list[_Continuation], written: list[int], source: Sequence[int]
    ) -> list[_Guess]:
        commonest = max(self._ngrams.guesses(written), key=lambda g: g.prior, default=None)
        found = [g for g in (_followed(ahead), commonest, _copied(written, source)) if g]
        tokens, is_first = [guess.token for guess in found], not self._open
        return [g._replace(kind=(g.kind, is_first, tokens.count(g.token) > 1)) for g in found]

    def _chance(self, guess: _Guess) -> float:
        right, seen = self._record.get(guess.kind, (0, 0))
        return (right + _PRIOR_GUESSES * guess.prior) / (seen + _PRIOR_GUESSES)

    def _learn(self, written: list[int]) -> None:
        """Since the last draft, its accepted tokens have been written, and one more."""
        if written[: len(self._asked)] == self._asked:
            for guesses, token in zip(self._open, written[len(self._asked) :], strict=False):
                for guess in guesses:
                    right, seen = self._record.get(guess.kind, (0, 0))
                    hit = guess.token == token
                    self._record[guess.kind] = _FADING * right + hit, _FADING * seen + 1

    def _ahead(
        self, continuations: np.ndarray, similarities: np.ndarray, written: np.ndarray
    ) -> list[_Continuation]:
        continuations, similarities = continuations.copy(), similarities.copy()
        kernels.follow(self.entries, continuations, similarities, written)
        result = []
        for entry, similarity in zip(continuations.tolist(), similarities.tolist(), strict=True):
            if entry >= 0:
                rows = self.entries[entry : entry + _LONGEST_DRAFT].tolist()
                rest = [row[TOKEN] for row in rows if row[SEGMENT] == rows[0][SEGMENT]]
                run = kernels.run_length(self.entries, entry, written)
                result.append(_Continuation(rest, similarity, run))
        return result


def _followed(ahead: list[_Continuation]) -> _Guess | None:
    """The continuations vote, each by how similar its source is and how long it has been right."""
    if not ahead:
        return None
    votes: dict[int, list[tuple[float, _Continuation]]] = {}
    for continuation in ahead:
        weight = math.exp(6 * continuation.similarity + 0.3 * continuation.run)
        votes.setdefault(continuation.tokens[0], []).append((weight, continuation))
    totals = {token: sum(weight for weight, _ in own) for token, own in votes.items()}
    token = max(totals, key=totals.__getitem__)
    _, similarity, run = max(votes[token])[1]
    run, level, voters = min(run, 4), min(int(4 * similarity), 3), min(len(votes[token]), 3)
    united = totals[token] > 0.8 * sum(totals.values())
    prior = 0.05 * run + 0.06 * level + 0.07 * voters + 0.15 * united
    return _Guess(token, ("continuations", run, level, voters, united), prior)


def _copied(written: list[int], source: Sequence[int]) -> _Guess | None:
    """What comes in the source after the token that was just written."""
    found = [
        (place > 1 and written[-2:-1] == [source[place - 2]], source[place])
        for place in range(1, len(source))
        if source[place - 1] == written[-1]
    ]
    if not found:
        return None
    in_a_run, token = max(found)
    is_sole = len(found) == 1
    return _Guess(token, ("source", in_a_run, is_sole), 0.15 + 0.4 * in_a_run + 0.15 * is_sole)
