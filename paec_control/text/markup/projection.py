"""Putting paired tags around the words of a translation that was made without them.

A pair goes where the translation is most like its words translated on their own.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rapidfuzz.fuzz import ratio

from paec_control.text.boundaries import FINE_TOKENS, is_joining, is_mark
from paec_control.text.edits import replaced
from paec_control.text.markup.marked import token
from paec_control.text.markup.marks import Mark
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.patterns import TOKEN

_DISTANCE_WEIGHT = 0.3
_REACH = 30  # words from where the source has it

Range = tuple[int, int]


@dataclass
class _Span:
    """A tag is None where it lies in another stretch; the span then reaches the edge."""

    opener: Mark | None
    start: int
    end: int = 0
    closer: Mark | None = None
    children: list["_Span"] = field(default_factory=list)
    placed: Range = (0, 0)


def phrases(masked: Masked) -> set[str]:
    """The tagged phrases whose translations `project` can use.

    Each costs a decoding, so together they are no longer than the text: of pairs nested in one
    another, the outer ones go without.
    """
    found, waiting = set(), [_tree(masked)]
    while waiting:
        waiting += (span := waiting.pop()).children
        found.add(masked.bare[span.start : span.end].strip())
    by_length = sorted(found - {"", masked.bare}, key=lambda phrase: (len(phrase), phrase))
    totals = itertools.accumulate(map(len, by_length))
    return {p for p, total in zip(by_length, totals, strict=True) if total <= len(masked.bare)}


def project(masked: Masked, text: str, hints: Mapping[str, str]) -> str:
    """`text`, the translation of `masked.bare`, with the tags."""
    if not masked.tags:
        return text
    if text == masked.bare:
        return masked.source
    root, edits = _tree(masked), []
    root.placed = 0, len(text)
    waiting: list[_Span | tuple[int, Mark | None]] = [root]
    while waiting:
        if isinstance(item := waiting.pop(), _Span):
            _place_children(item, masked.bare, text, hints)
            inner = sorted(item.children, key=lambda child: child.placed)
            waiting += [(item.placed[1], item.closer), *inner[::-1], (item.placed[0], item.opener)]
        elif item[1]:
            edits.append((item[0], item[0], token(item[1])))
    tagged = replaced(text, edits)
    if masked.marked.is_sound(masked.source, tagged):
        return tagged
    return replaced(text, _in_source_order(masked, text, edits))


def _in_source_order(
    masked: Masked, text: str, edits: list[tuple[int, int, str]]
) -> list[tuple[int, int, str]]:
    """The tags in the source's order, each on its own side of the marks whose order matters."""
    places = iter(start for start, _, _ in edits)
    fixed = {m[0]: m.start() for m in TOKEN.finditer(text)}
    marks = [
        m
        for m in masked.marked.marks_in(masked.source)
        if m.kind == "tag" or m.ordered or m.positional
    ]
    limits, limit = {}, len(text)
    for mark in reversed(marks):
        limit = limits[mark] = min(limit, fixed.get(token(mark), limit))
    moved, lowest = [], 0
    for mark in marks:
        if mark.kind == "tag":
            lowest = max(lowest, min(next(places), limits[mark]))
            moved.append((lowest, lowest, token(mark)))
        else:
            lowest = max(lowest, fixed.get(token(mark), -1) + 1)
    return moved


def _tree(masked: Masked) -> _Span:
    stack = [_Span(None, 0)]
    for offset, mark in masked.tags:
        if mark.opens:
            stack[-1].children.append(_Span(mark, offset, len(masked.bare)))
            stack.append(stack[-1].children[-1])
            continue
        span = stack.pop()
        span.end, span.closer = offset, mark
        stack = stack or [_Span(None, 0, children=[span])]
    stack[0].end = len(masked.bare)
    return stack[0]


def _place_children(parent: _Span, source: str, text: str, hints: Mapping[str, str]) -> None:
    """The surest chooses first, and the others from what is left."""
    low, high = parent.placed
    scale = (high - low) / max(parent.end - parent.start, 1)
    choices = []
    for child in parent.children:
        start, end = (low + round((at - parent.start) * scale) for at in (child.start, child.end))
        ranked = sorted(_scored(child, parent, (start, end), source, text, hints), reverse=True)
        is_anchored = not (child.opener and child.closer)
        choices.append(((is_anchored, ranked[:1]), child, ranked, start if child.closer else high))
    taken: list[Range] = []
    for _, child, ranked, expected in sorted(choices, key=lambda choice: choice[0], reverse=True):
        free = (r for _, r in ranked if all(r[1] <= a or b <= r[0] for a, b in taken))
        if found := next(free, None):
            child.placed = found
            taken.append(found)
        else:
            child.placed = expected, expected
    edges = [low, high, *(word.start() for word in FINE_TOKENS.finditer(text, low, high))]
    edges = [edge for edge in edges if not any(a < edge < b for a, b in taken)]
    for child in parent.children:
        if (at := child.placed[0]) == child.placed[1]:
            child.placed = (edge := min(edges, key=lambda edge: abs(edge - at))), edge


def _scored(
    span: _Span, parent: _Span, expected: Range, source: str, text: str, hints: Mapping[str, str]
) -> Iterator[tuple[float, Range]]:
    (low, high), phrase = parent.placed, source[span.start : span.end].strip()
    if not phrase or low == high:
        return
    if phrase == source[parent.start : parent.end].strip():
        yield 9, parent.placed
        return
    # The letters that the phrase touches on either side.
    before, after = map(_word_start, (source[: span.start][::-1], source[span.end :]))
    word = before[::-1] + phrase + after
    if word != phrase and span.opener and span.closer and (at := text.find(word, low, high)) >= 0:
        yield 2, (at + len(before), at + len(word) - len(after))  # as in H<sub>2</sub>O
    words = list(FINE_TOKENS.finditer(text, low, high))
    starts = [w.start() for w in words if _is_solid(w[0]) or not _is_solid(phrase[0])]
    ends = [w.end() for w in words if _is_solid(w[0]) or not _is_solid(phrase[-1])]
    starts = sorted(starts, key=lambda at: abs(at - expected[0]))[:_REACH] if span.opener else [low]
    ends = sorted(ends, key=lambda at: abs(at - expected[1]))[:_REACH] if span.closer else [high]
    wanted, inside = {phrase.lower(), hints.get(phrase, phrase).lower()}, set(TOKEN.findall(phrase))
    for start in starts:
        for end in (end for end in ends if end > start):
            words_there = text[start:end].lower()
            score = max(ratio(words_there, hint) for hint in wanted) / 100
            distance = (abs(start - expected[0]) + abs(end - expected[1])) / (high - low)
            astray = len(inside ^ set(TOKEN.findall(words_there)))
            yield score - _DISTANCE_WEIGHT * distance - astray, (start, end)


def _word_start(text: str) -> str:
    return "".join(itertools.takewhile(lambda c: is_joining(c) or c == "_", text))


def _is_solid(text: str) -> bool:
    return text[0].isalnum() or is_mark(text[0]) or bool(TOKEN.match(text))
