"""The chunks of a long unit, which can go into different batches, and their joined translation."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import get_args

from paec.server import limits
from paec_control.text.sentences import split_sentences
from paec_control.types import Code, Status, Translation, Unit

_WHOLE = 4000  # a text or a line up to so many characters is not cut, as it may be an exact match
_CHUNK = 400  # the characters that a chunk aims at
_LINE_END = re.compile(r"\n|\r(?=[^\n])")  # LF, or a CR that is surely not the start of CRLF
_SPACE = re.compile(r"\s(?=\S)")  # the last white space before a word


def cut(unit: Unit, language: str) -> list[Unit]:
    """At line ends, else between sentences, else at spaces; never inside markup or an element."""
    if len(unit.text) <= _WHOLE:
        return [unit]
    places = [0, *_cuts(unit.text, _barred(unit), language), len(unit.text)]
    starts, chunks = [code.start for code in unit.codes], []
    for start, end in itertools.pairwise(places):
        what = "characters in one word or inline element"
        limits.require_within(limits.SEGMENT_CHARACTERS, end - start, what)
        first, last = (bisect.bisect_left(starts, place) for place in (start, end))
        codes = tuple(
            Code(c.start - start, c.end - start, None if c.opener is None else c.opener - first)
            for c in unit.codes[first:last]
        )
        chunks.append(unit._replace(text=unit.text[start:end], codes=codes))
    return chunks


def joined(translations: Sequence[Translation]) -> Translation:
    if len(translations) == 1:
        return translations[0]
    offsets = itertools.accumulate((len(part.text) for part in translations), initial=0)
    codes = tuple(
        (start + offset, end + offset)
        for part, offset in zip(translations, offsets, strict=False)
        for start, end in part.codes
    )
    return combined("".join(part.text for part in translations), translations)._replace(codes=codes)


def combined(text: str, parts: Sequence[Translation]) -> Translation:
    """`text`, which is made of `parts`: with their worst status and risk, and all their reasons."""
    return Translation(
        text,
        passages=tuple(passage for part in parts for passage in part.passages),
        status=max((part.status for part in parts), key=get_args(Status).index, default="ok"),
        risk=max((part.risk for part in parts), default=0.0),
        reasons=tuple(dict.fromkeys(reason for part in parts for reason in part.reasons)),
        match=parts[0].match if len(parts) == 1 else None,
    )


def _barred(unit: Unit) -> bytearray:
    """For each character, 1 if no cut may come before it."""
    barred, reach = bytearray(len(unit.text)), len(unit.text)
    for code in reversed(unit.codes):  # an element before those inside it, so each is marked once
        start = code.start if code.opener is None else unit.codes[code.opener].start
        end = min(code.end, reach)
        if start + 1 < end:
            barred[start + 1 : end], reach = b"\1" * (end - start - 1), start + 1
    return barred


def _cuts(text: str, barred: bytearray, language: str) -> Iterator[int]:
    start = 0
    while len(text) - start > _WHOLE:
        for places in _breaks(text[start : start + _WHOLE], language):
            free = (place for place in places if place and not barred[start + place])
            if step := min(free, key=lambda place: abs(place - _CHUNK), default=0):
                yield start + step
                break
        start += step or _WHOLE


def _breaks(window: str, language: str) -> Iterator[list[int]]:
    """The places to cut at, the best kind first."""
    yield [match.end() for match in _LINE_END.finditer(window)]
    starts, end = [], 0
    for sentence in split_sentences(window, language):
        if (start := window.find(sentence, end)) >= 0:
            starts.append(start)
            end = start + len(sentence)
    yield starts
    yield [match.end() for match in _SPACE.finditer(window)]
