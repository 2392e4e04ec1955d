"""The memory's sources as numbers, for comparing a sentence with a neighbour's own source.

Pieces of either language that are spelled alike, case and marks aside, share a *form*. That is how
a number or a name in a translation is known for a copy from its source.
"""

import functools
import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from paec_control.store.keying import CHUNK_SEGMENTS
from paec_control.store.store import Store
from paec_control.text.normalising import normalise
from paec_control.text.numbers import canonical
from paec_control.text.vocabulary import Tokenizer

DIGIT, CAPITAL, LETTER, END = 1, 2, 4, 8
"""The flags of a target piece."""
_MARKS = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|[^\w.,]|_")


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
        return _counts(map(self.source, segments), self.counts.shape[1])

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
    return Lexicon(**store.derived("lexicon", lambda: _make(store, tokenizer)._asdict()))


def _make(store: Store, tokenizer: Tokenizer) -> Lexicon:
    numbers = {"": -1}

    def forms_of(pieces: list[str]) -> np.ndarray:
        spellings = (canonical(_MARKS.sub("", html.unescape(piece))).casefold() for piece in pieces)
        return np.array([numbers.setdefault(s, len(numbers) - 1) for s in spellings], np.int32)

    vocabulary, target = tokenizer.source_vocabulary, tokenizer.target_vocabulary
    target_pieces = target.printable(store.extra_pieces)
    source_forms, target_forms = forms_of(vocabulary.printable()), forms_of(target_pieces)
    flags = np.array([_flags(html.unescape(piece)) for piece in target_pieces], np.int32)
    flags[target.eos] = END
    sources = {}
    for chunk in store.segments.chunks(CHUNK_SEGMENTS):
        for number, segment in chunk:
            pieces = (
                tokenizer.split_source(normalise(segment.source))
                if segment.source_pieces is None
                else segment.source_pieces.split(" ")
            )
            forms = source_forms[vocabulary.ids(pieces)]
            sources[number] = forms[forms >= 0]
    lengths = np.zeros(max(sources) + 2, np.int64)
    lengths[np.fromiter(sources, int) + 1] = [len(forms) for forms in sources.values()]
    joined = np.concatenate(list(sources.values()))
    counts = _counts(sources.values(), 1 << max(len(numbers), 2 * len(joined)).bit_length())
    rarity = np.log((len(sources) + 2) / (counts[0, : len(numbers)] + 1)).astype(np.float32)
    return Lexicon(source_forms, target_forms, flags, lengths.cumsum(), joined, rarity, counts)


def _flags(piece: str) -> int:
    tests = {DIGIT: str.isdigit, CAPITAL: str.isupper, LETTER: str.isalpha}
    return functools.reduce(
        int.__or__, (f for f, test in tests.items() if any(map(test, piece))), 0
    )


def _slots(forms: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    wide = forms.astype(np.int64)
    return wide, (wide[:-1] * 1_000_003 + wide[1:] * 7919) % size


def _counts(sources: Iterable[np.ndarray], size: int) -> np.ndarray:
    counts = np.zeros((2, size), np.int16)
    for forms in sources:
        for row, slots in zip(counts, _slots(forms, size), strict=True):
            row[slots] = np.minimum(row[slots], 32_000) + 1  # a repeated slot counts once
    return counts
