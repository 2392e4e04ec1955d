"""The memory's sources as numbers, for comparing a sentence with a neighbour's own source.

Pieces of either language that are spelled alike, case and marks aside, share a *form*. That is how
a number or a name in a translation is known for a copy from its source.
"""

import functools
import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import regex

from paec_control.store.derived import Arrays
from paec_control.store.keys import CHUNK_SEGMENTS, pieces_of
from paec_control.store.store import Store
from paec_control.text.boundaries import is_mark
from paec_control.text.numbers import canonical
from paec_control.text.vocabulary import Tokenizer

DIGIT, CAPITAL, LETTER, END = 1, 2, 4, 8
"""The flags of a target piece."""
_MOST_SLOTS = (1 << 24) - 1
# Any sign but a separator between two digits.
_MARKS = regex.compile(r"(?<!\d)[.,]|[.,](?!\d)|[^\p{L}\p{M}\p{N}.,]")


class Lexicon(NamedTuple):
    source_forms: np.ndarray
    """By token id; −1 for a piece with no letter or digit."""
    target_forms: np.ndarray
    target_flags: np.ndarray
    """These two cover the store's extra pieces too."""
    starts: np.ndarray
    """Segment i's source is `forms[starts[i] : starts[i + 1]]`."""
    forms: np.ndarray
    rarity: np.ndarray
    """By form: its inverse document frequency."""
    counts: np.ndarray
    """[2, slots]: how many sources have each form, and each pair of forms, by hash."""

    def forms_of(self, tokens: Sequence[int]) -> np.ndarray:
        forms = self.source_forms[np.asarray(tokens, np.int64)]
        return forms[forms >= 0]

    def source(self, segment: int) -> np.ndarray:
        return self.forms[self.starts[segment] : self.starts[segment + 1]]

    def counted(self, segments: Iterable[int]) -> np.ndarray:
        """`counts`, were these the only segments."""
        return _counted(np.zeros_like(self.counts), map(self.source, segments))

    def novelty(
        self, forms: np.ndarray, counts: np.ndarray | None = None, hidden: Iterable[int] = ()
    ) -> tuple[float, float]:
        """The shares of a sentence's forms, and of its pairs, that no source but `hidden` has."""
        counts = self.counts if counts is None else counts
        others = [_slots(self.source(segment), counts.shape[1]) for segment in hidden]
        shares = []
        for kind, slots in enumerate(_slots(forms, counts.shape[1])):
            found = counts[kind, slots] - sum(np.isin(slots, other[kind]) for other in others)
            shares.append((np.count_nonzero(found <= 0) + 0.25) / (len(slots) + 1))
        return shares[0], shares[1]


def lexicon_of(store: Store, tokenizer: Tokenizer) -> Lexicon:
    def extend(known: Arrays | None, after: int, last: int) -> Arrays:
        lexicon = Lexicon(**known) if known else None
        return _extended(lexicon, store, tokenizer, after, last)._asdict()

    return Lexicon(**store.derived("lexicon-2", extend))


def _extended(
    known: Lexicon | None, store: Store, tokenizer: Tokenizer, after: int, last: int
) -> Lexicon:
    pieces = len(tokenizer.target_vocabulary) + len(store.extra_pieces)
    is_current = known and len(known.target_forms) == pieces
    tables = known[:3] if known and is_current else _tables(store, tokenizer)
    lengths, sources = np.zeros(last - after, np.int64), []
    for chunk in store.segments.chunks(CHUNK_SEGMENTS, after, last):
        for number, segment in chunk:
            forms = tables[0][tokenizer.source_vocabulary.ids(pieces_of(segment, tokenizer)[0])]
            sources.append(forms[forms >= 0])
            lengths[number - after - 1] = len(sources[-1])
    starts, forms = known[3:5] if known else (np.zeros(2, np.int64), np.empty(0, np.int32))
    starts = np.concatenate([starts, starts[-1] + lengths.cumsum()])
    forms = np.concatenate([forms, *sources])
    kinds = max(tables[0].max(), tables[1].max()) + 1
    slots = 1 << int(max(kinds, min(2 * len(forms), _MOST_SLOTS))).bit_length()
    if known and max(kinds, slots / 2) <= known.counts.shape[1]:
        counts = _counted(known.counts, sources)
    else:
        held = (forms[starts[n] : starts[n + 1]] for n in np.flatnonzero(np.diff(starts)))
        counts = _counted(np.zeros((2, slots), np.int16), held)
    rarity = np.log((np.count_nonzero(np.diff(starts)) + 2) / (counts[0, :kinds] + 1))
    return Lexicon(*tables, starts, forms, rarity.astype(np.float32), counts)


def _tables(store: Store, tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lexicon's first three. A new extra piece changes no other piece's form."""
    numbers = {"": -1}

    def forms_of(pieces: list[str]) -> np.ndarray:
        spellings = map(_spelling, pieces)
        return np.array([numbers.setdefault(s, len(numbers) - 1) for s in spellings], np.int32)

    target = tokenizer.target_vocabulary
    pieces = target.printable(store.extra_pieces)
    flags = np.array([_flags(html.unescape(piece)) for piece in pieces], np.int32)
    flags[target.eos] = END
    return forms_of(tokenizer.source_vocabulary.printable()), forms_of(pieces), flags


def _spelling(piece: str) -> str:
    if (word := piece.removeprefix("▁")).isascii() and word.isalpha():  # most are
        return word.lower()
    return canonical(_MARKS.sub("", html.unescape(piece))).casefold()


def _flags(piece: str) -> int:
    if (word := piece.removeprefix("▁")).isascii() and word.isalpha():
        return LETTER if word.islower() else LETTER | CAPITAL
    tests = {DIGIT: str.isdigit, CAPITAL: str.isupper, LETTER: lambda c: c.isalpha() or is_mark(c)}
    return functools.reduce(
        int.__or__, (f for f, test in tests.items() if any(map(test, piece))), 0
    )


def _slots(forms: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    wide = forms.astype(np.int64)
    return wide, (wide[:-1] * 1_000_003 + wide[1:] * 7919) % size


def _counted(counts: np.ndarray, sources: Iterable[np.ndarray]) -> np.ndarray:
    """`counts`, with those of `sources` added in place."""
    for forms in sources:
        for row, slots in zip(counts, _slots(forms, counts.shape[1]), strict=True):
            row[slots] = np.minimum(row[slots], 32_000) + 1  # a repeated slot counts once
    return counts
