"""Keeping a neighbour's numbers out of the translation.

It works on text, as a number's pieces differ between languages: `2.5` may be one piece, and `2,5`
two.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paec_control.store.store import Store
from paec_control.text.markup.masking import keyed_source
from paec_control.text.numbers import NUMBER, canonical, numbers_in
from paec_control.text.vocabulary import Tokenizer, speller

_LONGEST_NUMBER = 12  # pieces


class _Written(NamedTuple):
    """A number that the next token begins, continues or ends."""

    number: str
    rest: str
    """The text after it."""

    def begins(self, whole: str) -> bool:
        """Whether it is on its way to being `whole`."""
        if self.rest in (".", ","):
            return whole.startswith(f"{self.number}.")
        return not self.rest and whole.startswith(self.number)


class NumberGuard:
    def __init__(self, store: Store, tokenizer: Tokenizer) -> None:
        self._join = tokenizer.join
        self._source_text = speller(tokenizer, tokenizer.source_vocabulary.printable())
        self._pieces = tokenizer.target_vocabulary.printable(store.extra_pieces)
        self._pieces[tokenizer.target_vocabulary.eos] = "▁end"

        @functools.lru_cache(4096)
        def stored(number: int) -> Counter[str] | None:
            segment = store.segments.find(number)  # it may have been removed this moment
            return segment and numbers_in(keyed_source(segment.source))

        self._stored = stored

    def numbers_of(self, source: Sequence[int]) -> Counter[str]:
        return numbers_in(self._source_text(source))

    def allows(
        self, ours: Counter[str], written: np.ndarray, choice: int, neighbours: np.ndarray
    ) -> list[bool]:
        """For each neighbour, a row of token and segment, whether it may vote.

        One whose source has other numbers than ours may not write a number that ours lacks, cut
        one of ours short, or overrule the model while that is writing one that it lacks.
        """
        tail = [p for token in written[-_LONGEST_NUMBER:].tolist() if (p := self._pieces[token])]
        before = len(self._join(tail).rstrip(".,"))

        @functools.cache
        def touched(token: int) -> list[_Written]:
            text = self._join([*tail, self._pieces[token] or "?"])
            found = (match for match in NUMBER.finditer(text) if match.end() >= before)
            return [_Written(canonical(match[0]), text[match.end() :]) for match in found]

        def may_vote(token: int, segment: int) -> bool:
            if token == choice or (theirs := self._stored(segment)) == ours:
                return True
            if theirs is None:
                return False
            voted, adds_digits = touched(token), self._has_digits(token)
            for each in voted:
                if not (each.number in ours or any(map(each.begins, ours))):
                    return False
                if adds_digits and theirs[each.number] > ours[each.number]:
                    return False
            new = ours - theirs
            for each in touched(choice):
                if self._has_digits(choice):
                    is_new = each.number in new or any(map(each.begins, new))
                    if is_new and each.number not in (other.number for other in voted):
                        return False
                elif any(map(each.begins, new)):  # a separator within the number
                    return any(other.begins(whole) for other in voted for whole in new)
            return True

        return [may_vote(token, segment) for token, segment in neighbours.tolist()]

    def _has_digits(self, token: int) -> bool:
        return any(map(str.isdigit, self._pieces[token]))
