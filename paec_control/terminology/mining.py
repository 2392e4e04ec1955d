"""The terms that a memory uses, and where it is inconsistent. No model is needed.

Phrases that share segments are scored by Dice's coefficient. In each segment the best pairs then
claim their words, so that a word is not also paired with its neighbour's translation. This is
competitive linking (Melamed 2000).
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from paec_control.store.segments import Numbered
from paec_control.terminology.phrases import LONGEST_PHRASE, Sentence, source_form, target_form
from paec_control.text.boundaries import WORDS_AND_SIGNS, is_ideographic
from paec_control.text.lexicon import lemma_of
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.terms import has_wording, stems
from paec_control.types import Term

_LONGEST_SEGMENT = 80  # words
_FEWEST_SEGMENTS = 2
_LEAST_DICE = 0.25
_LEAST_SHARE = 0.4  # of a rare wording's segments that have the source phrase
_TERM_DICE = 0.4  # of a term's main wording, by its links
_ROWS_AT_ONCE = 1024


class Wording(NamedTuple):
    target: str
    segments: list[int]
    """Their ids."""


class Mined(NamedTuple):
    source: str
    segments: int
    """How many have it."""
    wordings: list[Wording]
    """The commonest first."""

    @property
    def term(self) -> Term:
        return Term(self.source, self.wordings[0].target)


class _Side:
    """The phrases of one language, by number."""

    def __init__(self, texts: Sequence[str], language: str, is_source: bool) -> None:
        numbers: dict[str, int] = {}
        self._forms = defaultdict[int, Counter[str]](Counter)
        self.places: list[dict[int, range]] = []
        """For each segment, the words of each phrase's first occurrence."""
        for text in texts:
            self.places.append({})
            for words, key, form in _phrases(Sentence(text, language), is_source):
                number = numbers.setdefault(key, len(numbers))
                self._forms[number][form] += 1
                self.places[-1].setdefault(number, words)
        columns = np.fromiter((number for own in self.places for number in own), np.int64)
        rows = np.repeat(np.arange(len(texts)), [len(own) for own in self.places])
        self.counts = np.bincount(columns, minlength=len(numbers))
        kept = self.counts[columns] >= _FEWEST_SEGMENTS
        entries = np.ones(kept.sum(), np.float32), (rows[kept], columns[kept])
        self.matrix = csr_array(entries, shape=(len(texts), len(numbers)))

    def form(self, number: int) -> str:
        return self._forms[number].most_common(1)[0][0]


def mine(segments: Sequence[Numbered], languages: tuple[str, str], fewest: int) -> list[Mined]:
    """The terms whose main wording is in at least `fewest` segments, the commonest first."""
    texts = [keyed_texts(segment) for _, segment in segments]
    ours = _Side([source for source, _ in texts], languages[0], is_source=True)
    theirs = _Side([target for _, target in texts], languages[1], is_source=False)
    scores, links = _scores(ours, theirs), defaultdict[int, dict[int, list[int]]](dict)
    for (number, _), sources, targets in zip(segments, ours.places, theirs.places, strict=True):
        for source, target in _linked(sources, targets, scores):
            links[source].setdefault(target, []).append(number)
    mined, translations = [], {n: own[1] for (n, _), own in zip(segments, texts, strict=True)}
    for source, own in links.items():
        ranked = sorted(own, key=lambda target: -len(own[target]))
        count, total = len(own[ranked[0]]), sum(map(len, own.values()))
        is_firm = 2 * total / (ours.counts[source] + theirs.counts[ranked].sum()) >= _TERM_DICE
        if count >= fewest and is_firm:
            wordings = [Wording(theirs.form(target), own[target]) for target in ranked]
            distinct = _distinct(wordings, translations, languages[1])
            mined.append(Mined(ours.form(source), int(ours.counts[source]), distinct))
    return sorted(mined, key=lambda each: (-each.segments, each.source))


def _phrases(sentence: Sentence, is_source: bool) -> Iterator[tuple[range, str, str]]:
    """With each, a key that its inflections share, and its form for a glossary."""
    words, language = sentence.words, sentence.language
    spans = [word.span() for word in WORDS_AND_SIGNS.finditer(sentence.text)]  # not in a word
    starts, ends = {start for start, _ in spans}, {end for _, end in spans}
    for first in range(len(words) if len(words) <= _LONGEST_SEGMENT else 0):
        if not (words[first].is_content and words[first].start in starts):
            continue
        for last in range(first, min(first + 2 * LONGEST_PHRASE, len(words))):
            if is_source and not words[last].is_content:
                break
            if words[last].end not in ends or (last == first and is_ideographic(words[first].text)):
                continue
            if words[last].is_content and sentence.is_phrase(first, last):
                phrase = sentence.phrase(first, last)
                if is_source:
                    key = form = source_form(phrase, language)
                else:
                    form = target_form(phrase, language, is_first=not first, is_inflected=True)
                    key = " ".join(stems(" ".join(_lemmas(phrase, language))))
                yield range(first, last + 1), key.casefold(), form


def _lemmas(phrase: str, language: str) -> list[str]:
    return [lemma_of(word, language) or word for word in phrase.replace("-", " ").split()]


def _scores(ours: _Side, theirs: _Side) -> dict[int, dict[int, float]]:
    """Dice's coefficient of the pairs that may be translations."""
    scores, transposed = defaultdict[int, dict[int, float]](dict), ours.matrix.T.tocsr()
    for start in range(0, transposed.shape[0], _ROWS_AT_ONCE):
        together = (transposed[start : start + _ROWS_AT_ONCE] @ theirs.matrix).tocoo()
        sources, targets, counts = together.row + start, together.col, together.data
        dice = 2 * counts / (ours.counts[sources] + theirs.counts[targets])
        is_close = (dice >= _LEAST_DICE) | (counts >= _LEAST_SHARE * theirs.counts[targets])
        kept = is_close & (counts >= _FEWEST_SEGMENTS)
        for source, target, score in zip(*(a[kept].tolist() for a in (sources, targets, dice))):  # noqa: B905
            scores[source][target] = score
    return scores


def _linked(
    sources: dict[int, range], targets: dict[int, range], scores: dict[int, dict[int, float]]
) -> Iterator[tuple[int, int]]:
    """The best pairs of one segment that share no word. Of equally good ones, the longest."""
    pairs = [
        (own[target], len(words) + len(targets[target]), source, target)
        for source, words in sources.items()
        if (own := scores.get(source))
        for target in own.keys() & targets.keys()
    ]
    ours, theirs = set[int](), set[int]()
    for *_, source, target in sorted(pairs, reverse=True):
        if ours.isdisjoint(sources[source]) and theirs.isdisjoint(targets[target]):
            ours.update(sources[source])
            theirs.update(targets[target])
            yield source, target


def _distinct(
    wordings: list[Wording], translations: dict[int, str], language: str
) -> list[Wording]:
    """A segment counts for the commonest wording that it has, if only in a compound or a phrase."""
    kept = wordings[:1]
    for wording in wordings[1:]:
        own: list[int] = []
        for number in wording.segments:
            texts = (k for k in kept if has_wording(translations[number], k.target, language))
            parts = (k for k in kept if has_wording(k.target, wording.target, language))
            other = next(itertools.chain(texts, parts), None)
            (other.segments if other else own).append(number)
        if len(own) >= _FEWEST_SEGMENTS:
            kept.append(Wording(wording.target, own))
    return kept
