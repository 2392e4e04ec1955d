"""The nearest source in the memory, scored as translators' tools score a fuzzy match."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from paec_control.text.normal_forms import normalise

if TYPE_CHECKING:
    from paec_control.store.store import Store

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han: a word a character
_WORD = re.compile(rf"</?[a-z][^<>]{{0,200}}>|[^\W{_UNSPACED}]+|\S")
_SEGMENTS_AT_ONCE, _SOURCES_AT_ONCE = 4096, 1024
_OTHER_WORD = "\0"


class Match(NamedTuple):
    segment: int
    percent: int
    """100 × (1 − word edits ÷ words of the longer text). Only equal texts reach 100."""


def nearest_matches(store: "Store", sources: Sequence[str]) -> list[Match | None]:
    """For each source, the most similar segment, the newest among equals; None if none is alike.

    A tag or a punctuation mark counts as a word. It takes one pass over the memory.
    """
    if not sources:
        return []
    texts = [normalise(source) for source in sources]
    letters: dict[str, str] = {}  # a character for each word, since rapidfuzz is quickest on those
    queries = [
        "".join(letters.setdefault(word, chr(len(letters) + 1)) for word in _words(text))
        for text in texts
    ]
    best, nearest = np.zeros(len(texts)), np.zeros(len(texts), np.int64)
    equal: dict[str, int | None] = dict.fromkeys(texts)
    for chunk in store.segments.chunks(_SEGMENTS_AT_ONCE):
        choices = []
        for number, segment in chunk:
            text = normalise(segment.source)
            choices.append("".join([letters.get(word, _OTHER_WORD) for word in _words(text)]))
            if text in equal:
                equal[text] = number
        numbers, choices = np.array([number for number, _ in chunk])[::-1], choices[::-1]
        for start in range(0, len(queries), _SOURCES_AT_ONCE):
            rows = slice(start, start + _SOURCES_AT_ONCE)
            scores = cdist(queries[rows], choices, scorer=Levenshtein.normalized_similarity)
            better = scores.max(1) >= best[rows]
            best[rows][better] = scores.max(1)[better]
            nearest[rows][better] = numbers[scores.argmax(1)][better]
    matches: list[Match | None] = []
    for text, score, number in zip(texts, best.tolist(), nearest.tolist(), strict=True):
        if (same := equal[text]) is not None:
            matches.append(Match(same, 100))
        else:
            matches.append(Match(number, min(round(100 * score), 99)) if score else None)
    return matches


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
