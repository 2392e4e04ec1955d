"""A text document as a row of pieces, and matching those of two versions.

A piece is a line, or the lines that a unit spans, such as a wrapped paragraph.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from paec_control.formats.document import Layout
from paec_control.formats.ledger import digest
from paec_control.formats.parts import Span
from paec_control.formats.positions import Lines

_VERBATIM = "v"  # the kind of a piece with nothing to translate
_MOST_PAIRS = 250_000  # of pieces that are compared one by one


class Shape(NamedTuple):
    """What a piece is like, in any language."""

    kind: str
    """Follows from what its first line has before the text, such as "## "."""
    detail: str
    """The digest of all its markup."""
    length: int
    blanks: int
    """How many empty lines come before it."""

    def __str__(self) -> str:
        return ".".join(map(str, self))

    @classmethod
    def of(cls, key: str) -> "Shape":
        found = re.fullmatch(r"(\w+)\.(\w*)\.(\d{1,9})\.(\d{1,9})", key)
        return cls(found[1], found[2], int(found[3]), int(found[4])) if found else cls("", "", 1, 0)

    @property
    def is_prose(self) -> bool:
        return self.kind != _VERBATIM


class Piece(NamedTuple):
    gap: str
    """The empty lines before it."""
    start: int
    end: int
    """Before its last line's ending."""
    line: int
    units: list[int]
    shape: Shape
    digest: str
    """As a source. Wrapping it anew, or numbering a list anew, is no change."""
    words: str
    """Its digest as a translation, which a formatter's choice of signs does not change either."""


def pieces_of(text: str, layout: Layout) -> list[Piece]:
    lines, beginning = Lines(text), defaultdict[int, list[tuple[Span, int]]](list)
    for unit, spans in enumerate(layout.spans):
        for span in spans:
            beginning[lines.number(span[0]) - 1].append((span, unit))
    pieces, first, after = list[Piece](), 0, 0
    while first < len(lines.starts):
        last, line, found = first, first, list[tuple[Span, int]]()
        while line <= last:
            found += beginning[line]
            last = max([last, *(lines.number(end - 1) - 1 for (_, end), _ in beginning[line])])
            line += 1
        start, end = lines.starts[first], lines.ends[last]
        if text[start:end].strip():
            gap, units = text[lines.starts[after] : start], sorted({unit for _, unit in found})
            codes = sorted(
                layout.units[unit].text[code.start : code.end]
                for unit in units
                for code in layout.units[unit].codes
            )
            spans = sorted(span for span, _ in found)
            prints = _fingerprints(text, (start, end), spans, codes, first - after)
            pieces.append(Piece(gap, start, end, first + 1, units, *prints))
            after = last + 1
        first = last + 1
    return pieces


def _fingerprints(
    text: str, whole: Span, spans: list[Span], codes: list[str], blanks: int
) -> tuple[Shape, str, str]:
    if not spans:
        own = digest(text[slice(*whole)].rstrip())
        return Shape(_VERBATIM, "", 1, blanks), own, own
    texts, frames, position = [], [], whole[0]
    for start, end in spans:
        if start >= position:  # else it lies inside the last, as a picture's description does
            frames.append(text[position:start])
            texts.append(" ".join(text[start:end].split()))
            position = end
    frames.append(text[position : whole[1]])
    frame, words = frames[0] + "\0".join(map(str.strip, frames[1:])), "\0".join(texts)
    kind = digest(re.sub(r"[*+]", "-", re.sub(r"[\w\s]", "", frames[0])))[:4]
    loose = words.replace("_", "*").replace("\\", ""), re.sub(r"[\W\d_]", "", frame)
    return (
        Shape(kind, digest(frame, *codes)[:6], len(words), blanks),
        digest(words, re.sub(r"\d", "", frame)),
        digest(*loose),
    )


Item = tuple[str, Shape]
"""A piece's digest, and its shape."""


class Alignment:
    """Equal pieces are matched first, and those between them by their shapes.

    Args:
        moves: also match equal prose that has changed its place.
    """

    def __init__(self, old: Sequence[Item], new: Sequence[Item], moves: bool = False) -> None:
        self._old, self._new, self._moves = old, new, moves
        self.pairs: dict[int, int] = {}
        """From the old to the new."""
        self.doubtful: set[int] = set()
        """Old pieces with another next to them that has no partner."""
        everything = list(range(len(old))), list(range(len(new)))
        gaps = self._anchor(*everything, lambda shape: shape.is_prose)
        moved_old, moved_new = self._moved([a for a, _ in gaps], [b for _, b in gaps])
        for olds, news in gaps:
            left = [a for a in olds if a not in moved_old], [b for b in news if b not in moved_new]
            for gap in self._anchor(*left, lambda shape: not shape.is_prose):
                self._match(*gap)

    def _anchor(
        self, olds: list[int], news: list[int], counts: Callable[[Shape], bool]
    ) -> list[tuple[list[int], list[int]]]:
        """Match the longest run of equal pieces of one sort. Returns what lies between them."""
        ours = [place for place, a in enumerate(olds) if counts(self._old[a][1])]
        theirs = [place for place, b in enumerate(news) if counts(self._new[b][1])]
        digests = [self._old[olds[a]][0] for a in ours], [self._new[news[b]][0] for b in theirs]
        gaps, first, second = [], 0, 0
        for block in Indel.opcodes(*digests).as_matching_blocks():
            for step in range(block.size):
                a, b = ours[block.a + step], theirs[block.b + step]
                self.pairs[olds[a]] = news[b]
                gaps.append((olds[first:a], news[second:b]))
                first, second = a + 1, b + 1
        return [*gaps, (olds[first:], news[second:])]

    def _moved(self, olds: list[list[int]], news: list[list[int]]) -> tuple[set[int], set[int]]:
        waiting = defaultdict[str, deque[int]](deque)
        for b in (b for gap in news for b in gap if self._new[b][1].is_prose):
            waiting[self._new[b][0]].append(b)
        moved = {
            a: waiting[self._old[a][0]].popleft()
            for gap in olds
            for a in gap
            if waiting[self._old[a][0]]
        }
        self.pairs |= moved if self._moves else {}
        return set(moved), set(moved.values())

    def _match(self, olds: list[int], news: list[int]) -> None:
        ours, theirs = [self._old[a][1] for a in olds], [self._new[b][1] for b in news]
        kinds = [shape.kind for shape in ours], [shape.kind for shape in theirs]
        if [s.kind for s in ours if s.is_prose] != [s.kind for s in theirs if s.is_prose]:
            self.doubtful.update(olds)
        if kinds[0] == kinds[1] or len(ours) * len(theirs) > _MOST_PAIRS:
            blocks = Indel.opcodes(*kinds).as_matching_blocks()
            pairs = [(each.a + n, each.b + n) for each in blocks for n in range(each.size)]
        else:
            pairs = _likeliest(ours, theirs)
        self.pairs |= {olds[a]: news[b] for a, b in pairs}


def _likeliest(ours: list[Shape], theirs: list[Shape]) -> list[tuple[int, int]]:
    """The pairs, in order, with the greatest sum of likeness."""
    best = [[0.0] * (len(theirs) + 1) for _ in range(len(ours) + 1)]
    for a, one in enumerate(ours):
        for b, other in enumerate(theirs):
            likeness = _likeness(one, other)
            best[a + 1][b + 1] = max(best[a][b] + likeness, best[a][b + 1], best[a + 1][b])
    pairs, a, b = [], len(ours), len(theirs)
    while a and b:
        if best[a][b] == best[a - 1][b]:
            a -= 1
        elif best[a][b] == best[a][b - 1]:
            b -= 1
        else:
            a, b = a - 1, b - 1
            pairs.append((a, b))
    return pairs


def _likeness(one: Shape, other: Shape) -> float:
    if one.is_prose != other.is_prose:
        return 0
    lengths = math.exp(-abs(math.log((one.length + 10) / (other.length + 10))))
    return 0.1 + 2 * (one.kind == other.kind) + (one.detail == other.detail) + lengths
