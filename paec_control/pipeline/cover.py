"""Choosing the segments of a lazy store that can help a job.

It is a budgeted set cover with feature decay. The features are the job's
words and phrases. Each is worth more the more of the job's sources have it, and the rarer it is in
the memory. The segment with the most worth for its length is chosen, the worth of its features
decays, and so on until the budget is spent.
"""

import heapq
from collections.abc import Iterable, Sequence

import numpy as np

from paec_control.pipeline.word_index import WordIndex, hashes_of, words_of
from paec_control.store.provenance import corrections
from paec_control.store.segments import Numbered, SegmentDatabase

_WORDS_A_WORD, _SPARE_WORDS = 5.0, 400  # the budget, in source words, for each word of the job
_PHRASE_WORTHS = 1.0, 1.0, 0.5  # of one word, two and three
_DECAY = 0.6
_OVERHEAD_WORDS = 5  # what a segment costs beyond its words: the model's prefix and end marks
_CORRECTION_FACTOR = 4.0
_FUZZY_PERCENT = 50  # a match this near is chosen whatever it costs
_POSTINGS_A_WORD, _FEWEST_POSTINGS, _MOST_POSTINGS = 10, 10_000, 100_000
_CANDIDATES_AT_ONCE = 8192
_MIXER = 0x2545F4914F6CDD1D


def cover(sources: Iterable[str], index: WordIndex, segments: SegmentDatabase) -> list[Numbered]:
    """It depends only on the set of `sources`, and on the memory."""
    texts = sorted(set(sources))
    words = [words_of(text) for text in texts]
    if not (total := sum(map(len, words))):
        return []
    matches = (match for match in map(index.nearest, texts) if match)
    near = [match.id for match in matches if match.percent >= _FUZZY_PERCENT]
    everything = [word for own in words for word in own]
    postings = min(_FEWEST_POSTINGS + _POSTINGS_A_WORD * total, _MOST_POSTINGS)
    ids = np.union1d(index.sharing_words(everything, postings), np.array(near, np.int64))

    hashes, owners, sizes = _phrases(hashes_of(everything), np.array([len(own) for own in words]))
    features, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    demand = np.bincount(np.unique(owners * len(features) + inverse) % len(features))
    starts, columns, lengths = _features_of(ids, features, index)
    rarity = np.log1p(len(ids) / (np.bincount(columns, minlength=len(features)) + 1))
    worth = demand * rarity * np.take(_PHRASE_WORTHS, sizes[first] - 1)
    costs = lengths + _OVERHEAD_WORDS
    weights = np.where(np.isin(ids, corrections(segments)), _CORRECTION_FACTOR, 1.0) / costs

    chosen: list[Numbered] = []
    room = _SPARE_WORDS + _WORDS_A_WORD * total

    def take(row: int) -> float:
        """Returns what it cost. The index still has the segments that were removed."""
        if not (segment := segments.find(int(ids[row]))):
            return 0
        chosen.append((int(ids[row]), segment))
        worth[columns[starts[row] : starts[row + 1]]] *= _DECAY
        return costs[row]

    is_near = np.isin(ids, near)
    room -= sum(map(take, np.flatnonzero(is_near).tolist()))
    rows = np.repeat(np.arange(len(ids)), np.diff(starts))
    gains = np.bincount(rows, worth[columns], len(ids)) * weights
    # The newest comes first among equals. Gains only fall, so one in the heap is an upper bound.
    heap = [(-gains[row], -row) for row in np.flatnonzero((gains > 0) & ~is_near).tolist()]
    heapq.heapify(heap)
    while heap and room > _OVERHEAD_WORDS:
        row = -heapq.heappop(heap)[1]
        if costs[row] > room:
            continue
        gain = worth[columns[starts[row] : starts[row + 1]]].sum() * weights[row]
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, -row))
        else:
            room -= take(row)
    return chosen


def _phrases(words: np.ndarray, lengths: np.ndarray) -> Sequence[np.ndarray]:
    """Of texts that lie end to end: every phrase's hash, its text's place, and its words' count."""
    owners, hashes, found = np.repeat(np.arange(len(lengths)), lengths), words.astype(np.int64), []
    for size in range(1, len(_PHRASE_WORTHS) + 1):
        own = owners[: len(hashes)]
        is_whole = own == owners[size - 1 :]
        found.append((hashes[is_whole], own[is_whole], np.full(is_whole.sum(), size)))
        hashes = (hashes[:-1] + 1) * _MIXER + words[size:]
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def _features_of(ids: np.ndarray, features: np.ndarray, index: WordIndex) -> Sequence[np.ndarray]:
    """Segment i has the features `columns[starts[i] : starts[i + 1]]`, and `lengths[i]` words."""
    cells, lengths = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for first in range(0, len(ids), _CANDIDATES_AT_ONCE):
        words, counts = index.sources(ids[first : first + _CANDIDATES_AT_ONCE])
        hashes, owners, _ = _phrases(words, counts)
        places = features.searchsorted(hashes).clip(max=len(features) - 1)
        found = np.sort(((owners + first) * len(features) + places)[features[places] == hashes])
        cells.append(found[np.diff(found, prepend=-1) != 0])
        lengths.append(counts)
    rows, columns = np.divmod(np.concatenate(cells), len(features))
    return rows.searchsorted(np.arange(len(ids) + 1)), columns, np.concatenate(lengths)
