"""Corrections, wherever their sentences appear.

What is added to a store after its build *teaches* sentence pairs: itself without the markup around
it, each of its sentences if they align for certain, and those again without their inline tags.
"""

import html
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from paec_control.store.derived import Arrays
from paec_control.store.keys import CHUNK_SEGMENTS
from paec_control.store.provenance import Provenance, additions, has_additions, provenance_of
from paec_control.store.segments import Numbered
from paec_control.store.store import Store
from paec_control.text.boundaries import STOPS
from paec_control.text.edits import replaced
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.patterns import TOKEN
from paec_control.text.normal_forms import match_form, one_line, text_hash
from paec_control.text.sentence_alignment import Place, aligned, sentence_places, without_tags
from paec_control.types import Segment, Unit

_LONGEST_RUN = 8  # sentences of a correction that is found inside a longer text
_MOST_CANDIDATES = 16


class Correction(NamedTuple):
    target: str
    number: int
    segment: Segment
    """The one that teaches it."""
    provenance: Provenance
    is_whole: bool
    """The sentence is that segment's whole source."""


class Run(NamedTuple):
    """Corrected sentences of a text."""

    first: int
    last: int
    place: Place
    correction: Correction
    is_literal: bool
    """The correction has the same markup, so that its target can go in as it is."""


class Corrections:
    def __init__(self, store: Store) -> None:
        self._segments, self._languages = store.segments, store.manifest.model.languages
        self._keys = self._numbers = np.empty(0, np.int64)
        self._taught: dict[int, dict[str, str]] = {}
        if has_additions(store.segments):
            table = store.derived("corrections-2", self._extend)
            self._keys, self._numbers = table["keys"], table["segments"]

    def __bool__(self) -> bool:
        return bool(len(self._keys))

    def of(self, unit: Unit, source: str) -> Correction | None:
        """The correction that counts for `source`, unless another stored translation does."""
        written, source = source, match_form(source)
        key = text_hash(source)
        numbers = self._numbers[
            self._keys.searchsorted(key) : self._keys.searchsorted(key, "right")
        ]
        if not len(numbers):
            return None
        stored = self._segments.match(written, unit.context, unit.plural)
        candidates = (self._correction(n, source) for n in numbers[-_MOST_CANDIDATES:].tolist())
        return max(
            (each for each in candidates if each and self._counts(each, unit, stored)),
            key=lambda each: (
                _fit(each.segment, unit),
                each.provenance.is_correction,
                each.provenance.change,
                each.is_whole,
            ),
            default=None,
        )

    def runs(self, unit: Unit, marked: Marked, text: str, over: int | None = None) -> list[Run]:
        """In `text`, a part of `marked.text`, from left to right.

        Args:
            over: only those that count above the translation of this segment.
        """

        def counts(run: Run) -> bool:
            if over is None or run.correction.number == over:
                return over is None
            return _overrides(run.correction, unit, provenance_of(self._segments, over))

        places, runs = sentence_places(marked, text, self._languages[0]), list[Run]()
        for first in range(len(places)):
            if not runs or runs[-1].last < first:
                found = filter(counts, self._runs_from(first, places, unit, marked, text))
                runs += itertools.islice(found, 1)
        return runs

    def updated(self, unit: Unit, stored: Numbered) -> str | None:
        """A stored translation, with the later corrections of its sentences in it. None if it
        lacks one that has no certain place there."""
        number, segment = stored
        source = Marked(segment.source)
        if not (runs := self.runs(unit, source, source.text, over=number)):
            return segment.target
        target, edits = Marked(segment.target), []
        pairs = aligned(source, target, self._languages)
        for run in runs:
            if pairs and run.is_literal and run.place.start == pairs[run.first][0].start:
                start, end = pairs[run.first][1].start, pairs[run.last][1].end
                edits.append((start, end, one_line(run.correction.target)))
            elif match_form(run.correction.target) not in match_form(segment.target):
                return None
        return target.reveal(replaced(target.text, edits))

    def _runs_from(
        self, first: int, places: list[Place], unit: Unit, marked: Marked, text: str
    ) -> Iterator[Run]:
        """The longest first."""
        starts = _starts(text, places[first])
        for last in reversed(range(first, min(first + _LONGEST_RUN, len(places)))):
            for place in (Place(start, places[last].end) for start in starts):
                literal, bare = marked.reveal(place.of(text)), without_tags(marked, place.of(text))
                for source in dict.fromkeys((literal, bare, html.unescape(bare))):
                    if correction := self.of(unit, source):
                        yield Run(first, last, place, correction, source == literal)

    def _correction(self, number: int, source: str) -> Correction | None:
        if not (segment := self._segments.find(number)):
            return None
        if number not in self._taught:
            self._taught[number] = taught_by(segment, self._languages)
        if not (target := self._taught[number].get(source)):
            return None
        provenance = provenance_of(self._segments, number)
        return Correction(target, number, segment, provenance, match_form(segment.source) == source)

    def _counts(self, correction: Correction, unit: Unit, stored: Numbered | None) -> bool:
        if correction.is_whole:
            return stored is not None and stored[0] == correction.number
        if unit.plural is not None and correction.segment.plural not in (unit.plural, None):
            return False
        if stored is None:
            return True
        ours, theirs = _fit(correction.segment, unit), _fit(stored[1], unit)
        own = provenance_of(self._segments, stored[0]) if ours == theirs else Provenance()
        return ours >= theirs and _overrides(correction, unit, own)

    def _extend(self, known: Arrays | None, after: int, last: int) -> Arrays:
        rows = (
            (text_hash(source), number)
            for start in range(after, last, CHUNK_SEGMENTS)
            for number, segment in additions(
                self._segments, start, min(start + CHUNK_SEGMENTS, last)
            )
            for source in taught_by(segment, self._languages)
        )
        keys, segments = np.fromiter(rows, np.dtype((np.int64, 2))).T
        if known:
            keys, segments = np.append(known["keys"], keys), np.append(known["segments"], segments)
        order = keys.argsort(kind="stable")
        return {"keys": keys[order], "segments": segments[order]}


def taught_by(segment: Segment, languages: tuple[str, str]) -> dict[str, str]:
    """Sources in their `match_form`, with their translations."""
    source, target = Marked(segment.source), Marked(segment.target)
    pairs = [(source.text, target.text)]
    pairs += ((a.of(source.text), b.of(target.text)) for a, b in aligned(source, target, languages))
    taught: dict[str, str] = {}
    for ours, theirs in pairs:
        taught.setdefault(match_form(source.reveal(ours)), target.reveal(theirs))
    for ours, theirs in pairs:
        taught.setdefault(match_form(without_tags(source, ours)), without_tags(target, theirs))
    return taught


def _fit(segment: Segment, unit: Unit) -> int:
    """2 for the unit's own context, 1 for none, and 0 for another."""
    return 2 if segment.context == (unit.context or None) else int(segment.context is None)


def _overrides(correction: Correction, unit: Unit, stored: Provenance) -> bool:
    """Whether it counts above a person's stored translation. A sentence that is only inferred
    from a file's row does not."""
    return (
        _fit(correction.segment, unit) > 0
        and (correction.is_whole or correction.provenance.is_correction)
        and correction.provenance.supersedes(stored)
    )


def _starts(text: str, sentence: Place) -> list[int]:
    """Its own start, and the one after its leading placeholders if a capital letter follows."""
    start = sentence.start
    while TOKEN.match(text, start) or text[start].isspace():
        start += 1
    has_second = start > sentence.start and text[start].isupper() and _ends_in_stop(text, sentence)
    return [sentence.start, start] if has_second else [sentence.start]


def _ends_in_stop(text: str, sentence: Place) -> bool:
    """Unlike a label, as in "%d Files"."""
    return bool(re.match(f"[{STOPS}]", text[sentence.end - 1]))
