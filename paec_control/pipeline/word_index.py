"""An inverted index of the memory's words. It finds fuzzy matches, and tells how the memory
translates a word, at a cost that does not grow with the memory.

Words are kept as hashes. A *stem* is a word's first letters, which most of its inflections share.
"""

import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from paec_control.store.derived import Arrays
from paec_control.store.store import Store
from paec_control.text.boundaries import FINE_TOKENS
from paec_control.text.normal_forms import match_form
from paec_control.types import Segment

_TAG = re.compile(r"(</?[a-z][^<>]{0,200}>)")  # captured, so that a split keeps it
_STEM_LETTERS = 6
_SEGMENTS_AT_ONCE = 4096
_MOST_POSTINGS = 8192  # read for one fuzzy match, those of the rarest words first
_MOST_CANDIDATES = 48
_SAMPLED_SEGMENTS = 64  # for the translations of one word
_ID_BITS = 32
_REMEMBERED_WORDS = 200_000


class FuzzyMatch(NamedTuple):
    id: int
    segment: Segment
    percent: int
    """100 × (1 − word edits ÷ words of the longer text). Only equal texts reach 100."""


class Translations(NamedTuple):
    """The stems that the memory's translations have where their sources have one word."""

    stems: np.ndarray
    """Sorted."""
    strengths: np.ndarray
    """From 0 to 1: Dice's coefficient of the two words, lowered for rare ones."""


def words_of(text: str) -> list[str]:
    """As translators' tools count them for a fuzzy match: a tag or a punctuation mark is one."""
    text = match_form(text).casefold()
    if "<" not in text:
        return FINE_TOKENS.findall(text)
    parts = enumerate(_TAG.split(text))
    return [
        word
        for place, part in parts
        for word in ([part] if place % 2 else FINE_TOKENS.findall(part))
    ]


def hashes_of(words: Iterable[str]) -> np.ndarray:
    return np.array([_hash(word) for word in words], np.int32)


def stems_of(words: Iterable[str]) -> np.ndarray:
    return hashes_of(word[:_STEM_LETTERS] for word in words)


class WordIndex:
    """Of a store as it is now. Removed segments count in its statistics until compaction."""

    def __init__(self, store: Store) -> None:
        self._segments = store.segments
        self._arrays = store.derived("words-2", self._extend)
        self.size = store.manifest.segments
        self.nearest = functools.lru_cache(4096)(self._nearest)
        self.translations = functools.lru_cache(16_384)(self._translations)

    def source_counts(self, stems: np.ndarray) -> np.ndarray:
        """How many sources have each."""
        starts, ends = self._ranges(stems)
        return ends - starts

    def target_counts(self, stems: np.ndarray) -> np.ndarray:
        known = self._arrays["sorted_targets"]
        return known.searchsorted(stems, "right") - known.searchsorted(stems)

    def segments_with(self, text: str, most: int) -> list[Segment]:
        """Up to `most`, from all over the memory, whose sources have every stem of `text`."""
        starts, ends = self._ranges(stems_of(words_of(text)))
        rows = (self._arrays["postings"][a:b] for a, b in zip(starts, ends, strict=True))
        numbers = functools.reduce(np.intersect1d, (row % (1 << _ID_BITS) for row in rows))
        chosen = numbers[:: max(-(-len(numbers) // most), 1)].tolist()
        return list(filter(None, map(self._segments.find, chosen)))

    def sharing_words(self, words: Iterable[str], postings: int) -> np.ndarray:
        """The ids of segments with any of those words' stems, from that many postings: all of the
        rarer stems', and the newest of each other one's."""
        starts, ends = self._ranges(np.unique(stems_of(words)))
        found = [np.empty(0, np.int64)]
        for done, place in enumerate(np.argsort(ends - starts, kind="stable").tolist()):
            start = max(starts[place], ends[place] - postings // (len(starts) - done))
            found.append(self._arrays["postings"][start : ends[place]])
            postings -= len(found[-1])
        return np.unique(np.concatenate(found) % (1 << _ID_BITS))

    def sources(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The words of those segments' sources, end to end, and how many each has."""
        starts = self._arrays["sources_starts"]
        lengths = starts[numbers + 1] - starts[numbers]
        shifts = np.repeat(starts[numbers + 1] - lengths.cumsum(), lengths)
        return self._arrays["sources"][np.arange(len(shifts)) + shifts], lengths

    def matches(self, source: str) -> Iterator[FuzzyMatch]:
        """Of the segments that share the most words with it, the most similar first, and the
        newest among equals."""
        words = words_of(source)
        ours = hashes_of(words).tolist()
        scored = [
            (Levenshtein.normalized_similarity(ours, self._row("sources", n).tolist()), n)
            for n in self._candidates(words).tolist()
        ]
        for score, number in sorted(scored, reverse=True):
            if score and (segment := self._segments.find(number)):
                yield FuzzyMatch(number, segment, min(round(100 * score), 99))

    def _nearest(self, source: str) -> FuzzyMatch | None:
        """The most similar segment, the newest among equals. None if none shares a word."""
        if equal := self._segments.with_source(source):
            return FuzzyMatch(*max(equal, key=lambda found: found[0]), percent=100)
        return next(self.matches(source), None)

    def _candidates(self, words: list[str]) -> np.ndarray:
        """The segments that share the most of its rarer stems, for their length."""
        starts, ends = self._ranges(np.unique(stems_of(words)))
        postings, room = [np.empty(0, np.int64)], _MOST_POSTINGS
        for place in np.argsort(ends - starts, kind="stable").tolist():
            start, end = max(starts[place], ends[place] - room), ends[place]
            postings.append(self._arrays["postings"][start:end])
            room -= end - start
        numbers, shared = np.unique(np.concatenate(postings) % (1 << _ID_BITS), return_counts=True)
        offsets = self._arrays["sources_starts"]
        longer = np.maximum(offsets[numbers + 1] - offsets[numbers], len(words))
        return numbers[np.argsort(shared / longer, kind="stable")[-_MOST_CANDIDATES:]]

    def _translations(self, stem: int) -> Translations:
        (start,), (end,) = self._ranges(np.array([stem]))
        step = max(-(-(end - start) // _SAMPLED_SEGMENTS), 1)
        numbers = (self._arrays["postings"][start:end:step] % (1 << _ID_BITS)).tolist()
        rows = [np.empty(0, np.int32), *(self._row("targets", number) for number in numbers)]
        stems, counts = np.unique(np.concatenate(rows), return_counts=True)
        theirs = self.target_counts(stems)
        together = np.minimum(counts * (end - start) / max(len(numbers), 1), theirs)
        return Translations(stems, 2 * together / (end - start + theirs + 1))

    def _ranges(self, stems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each source stem's postings."""
        postings, wide = self._arrays["postings"], stems.astype(np.int64)
        return postings.searchsorted(wide << _ID_BITS), postings.searchsorted(wide + 1 << _ID_BITS)

    def _row(self, side: str, number: int) -> np.ndarray:
        starts = self._arrays[f"{side}_starts"]
        return self._arrays[side][starts[number] : starts[number + 1]]

    def _extend(self, known: Arrays | None, after: int, last: int) -> Arrays:
        """`sources` has each segment's words and `targets` its distinct stems, from `*_starts[id]`
        on. A posting is a source's stem in the high bits, and its segment's id in the low."""
        if known and after == last:
            return known
        hashes = _WordHashes()
        parts = {name: [np.empty(0, np.int32)] for name in ("sources", "targets", "postings")}
        lengths = {side: np.zeros(last - after, np.int64) for side in ("sources", "targets")}
        for chunk in self._segments.chunks(_SEGMENTS_AT_ONCE, after, last):
            numbers = np.array([number for number, _ in chunk])
            words, stems, owners = hashes.of([segment.source for _, segment in chunk], numbers)
            parts["sources"].append(words)
            parts["postings"].append(_distinct(stems << _ID_BITS | owners))
            np.add.at(lengths["sources"], owners - after - 1, 1)
            _, stems, owners = hashes.of([segment.target for _, segment in chunk], numbers)
            owners, stems = np.divmod(_distinct(owners << _ID_BITS | stems), 1 << _ID_BITS)
            parts["targets"].append(stems.astype(np.int32))
            np.add.at(lengths["targets"], owners - after - 1, 1)
        new = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        new["postings"] = new["postings"].astype(np.int64, copy=False)
        new["postings"].sort()
        new["sorted_targets"] = np.sort(new["targets"])
        for side, own in lengths.items():
            starts = known[f"{side}_starts"] if known else np.zeros(2, np.int64)
            new[f"{side}_starts"] = np.append(starts, starts[-1] + own.cumsum())
            if known:
                new[side] = np.concatenate([known[side], new[side]])
        for name in ("postings", "sorted_targets") if known else ():
            assert known
            new[name] = np.insert(known[name], known[name].searchsorted(new[name]), new[name])
        return new


class _WordHashes(dict[str, int]):
    """Each word's hash in the high bits, and its stem's in the low. Most words come again."""

    def __missing__(self, word: str) -> int:
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        self[word] = both = _hash(word) << _ID_BITS | _hash(word[:_STEM_LETTERS])
        return both

    def of(
        self, texts: list[str], numbers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For every word of the texts: its hash, its stem's, and its text's number."""
        words = [words_of(text) for text in texts]
        both = np.fromiter(map(self.__getitem__, itertools.chain.from_iterable(words)), np.int64)
        owners = np.repeat(numbers, [len(own) for own in words])
        return (both >> _ID_BITS).astype(np.int32), both % (1 << _ID_BITS), owners


def _distinct(values: np.ndarray) -> np.ndarray:
    """Of values that are not negative, sorted. `np.unique` hashes them, many times slower."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) != 0]


def _hash(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace")) >> 2
