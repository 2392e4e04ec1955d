"""Choosing the segments that a chat model's prompt shows."""

import itertools
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from paec_control.pipeline.word_index import FuzzyMatch, WordIndex, stems_of, words_of
from paec_control.text.garbage import is_out_of_proportion

MOST_MATCHES, _NEAREST = 4, 2
_CANDIDATES = 16  # of each search
_LONGER, _LONGER_SLACK = 2, 100  # characters: a much longer example costs more than it teaches
_SPARE_WORDS = 8
_FUZZY_PERCENT = 40  # a match below this is worth only its words


def best_matches(
    index: WordIndex, source: str, hidden: Collection[int] = (), most: int = MOST_MATCHES
) -> list[FuzzyMatch]:
    """The nearest match, and then those that add the most of the words that are still missing.

    Second-nearest matches mostly repeat the nearest. Words count by their rarity in the memory.
    """

    def candidates(text: str) -> Iterator[FuzzyMatch]:
        return itertools.islice(_usable(index.matches(text), source, hidden), _CANDIDATES)

    pool = list(candidates(source))
    words = [word for word in words_of(source) if any(map(str.isalpha, word))]
    stems = stems_of(words)
    counts = index.source_counts(stems)
    missing = np.log((index.size + 1) / np.maximum(counts, 1)).clip(0.01) * (counts > 0)

    def has(match: FuzzyMatch) -> np.ndarray:
        return np.isin(stems, stems_of(words_of(match.segment.source)))

    def worth(match: FuzzyMatch) -> float:
        length = len(words_of(match.segment.source)) + _SPARE_WORDS
        return float(missing @ has(match)) / length**0.5

    chosen = [match for match in pool[:1] if match.percent >= _FUZZY_PERCENT]
    while len(chosen) < most:
        if chosen:
            missing[has(chosen[-1])] = 0
        if missing.any():
            pool += candidates(" ".join(itertools.compress(words, missing)))
        if not (pool and worth(best := max(pool, key=worth))):
            break
        chosen.append(best)
    return chosen


def nearest_matches(
    index: WordIndex, source: str, hidden: Collection[int] = ()
) -> list[FuzzyMatch]:
    """For a second try, as a match that was shown for one word may have lent others."""
    return list(itertools.islice(_usable(index.matches(source), source, hidden), _NEAREST))


def _usable(
    matches: Iterable[FuzzyMatch], source: str, hidden: Collection[int]
) -> Iterator[FuzzyMatch]:
    return (
        match
        for match in matches
        if match.id not in hidden
        and len(match.segment.source) <= _LONGER * len(source) + _LONGER_SLACK
        and not is_out_of_proportion(match.segment.source, match.segment.target)
    )
