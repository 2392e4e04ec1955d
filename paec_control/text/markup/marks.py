"""Finding a text's markup, and which of its tags belong together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from paec_control.text.markup import icu
from paec_control.text.markup.patterns import (
    BLOCKS,
    ESCAPED_BREAKS,
    SIGN_OF_MARKUP,
    TAG,
    atoms,
    is_positional,
    is_tag_alone,
)
from paec_control.types import Code


@dataclass(eq=False)
class Mark:
    start: int
    end: int
    text: str
    kind: Literal["word", "tag", "break"] = "word"
    """A word is masked, an inline tag with a partner is stripped, and a break ends a sentence."""
    partner: "Mark | None" = None
    ordered: bool = False
    """It must stay in order with the others that must."""
    is_code: bool = False
    """A file's reader found it."""
    singular: bool = False
    """If it is a count, it is in the form for one."""
    place: int = 0
    """Among the text's marks."""

    @property
    def opens(self) -> bool:
        return self.partner is not None and self.partner.place > self.place


def find_marks(text: str, codes: Sequence[Code] = ()) -> list[Mark]:
    """The reader's `codes` and the markup between them, in order."""
    if not codes and not SIGN_OF_MARKUP.search(text):
        return []
    marks = [Mark(c.start, c.end, text[c.start : c.end], is_code=True) for c in codes]
    for mark, code in zip(marks, codes, strict=True):
        if code.opener is not None:
            _pair(marks[code.opener], mark)
    tags, balanced = _tags(text, marks)
    marks = _in_order(marks, tags)
    marks = _in_order(marks, _icu_syntax(text, marks))
    found = (
        Mark(offset + start, offset + end, gap[start:end])
        for offset, gap in _gaps(text, marks)
        for start, end in atoms(gap)
    )
    marks = _in_order(marks, found)
    paired = [mark for mark in marks if mark.partner]
    balanced &= _unpair_overlapping(paired)
    for mark in marks:
        mark.ordered = mark.ordered or is_positional(mark.text)
        tag = TAG.fullmatch(mark.text)
        is_block = tag and (tag["name"] or tag["bb_name"] or "").lower() in BLOCKS
        if is_block or mark.text in ESCAPED_BREAKS:
            mark.kind = "break"
        elif mark.partner:
            mark.kind = "tag"
    for mark in [] if balanced else paired + tags:  # only the source's own order is safe
        mark.ordered = True
    return marks


def _gaps(text: str, marks: list[Mark]) -> Iterator[tuple[int, str]]:
    starts, ends = [0, *(m.end for m in marks)], [*(m.start for m in marks), len(text)]
    return ((start, text[start:end]) for start, end in zip(starts, ends, strict=True))


def _in_order(marks: list[Mark], more: Iterable[Mark]) -> list[Mark]:
    merged = sorted([*marks, *more], key=lambda mark: (mark.start, mark.end))
    for place, mark in enumerate(merged):
        mark.place = place
    return merged


def _pair(opener: Mark, closer: Mark) -> None:
    opener.partner, closer.partner = closer, opener


def _tags(text: str, codes: list[Mark]) -> tuple[list[Mark], bool]:
    """The tags, and whether each closing one has an opening one."""
    candidates, unclosed, balanced = [], defaultdict[str, list[Mark]](list), True
    for offset, gap in _gaps(text, codes):
        for tag in TAG.finditer(gap):
            mark = Mark(offset + tag.start(), offset + tag.end(), tag[0])
            candidates.append((mark, is_tag_alone(tag)))
            waiting = unclosed[tag[0][0] + (tag["name"] or tag["bb_name"] or "").lower()]
            if not (tag["closes"] or tag["bb_closes"]):
                waiting += [] if tag[0].endswith("/>") else [mark]
            elif waiting:
                _pair(waiting.pop(), mark)
            else:
                balanced = False
    return [mark for mark, alone in candidates if alone or mark.partner], balanced


def _icu_syntax(text: str, marks: list[Mark]) -> list[Mark]:
    if not icu.HEAD.search(text):
        return []
    blanked = ""
    for offset, gap in _gaps(text, marks):
        blanked += "\0" * (offset - len(blanked)) + gap
    found = [Mark(start, end, text[start:end]) for start, end in icu.syntax(blanked)]
    singular = False
    for mark in found:
        if mark.text != icu.NUMBER:
            mark.kind, mark.ordered, singular = "break", True, bool(icu.ONE.search(mark.text))
        mark.singular = singular
    return found


def _unpair_overlapping(paired: list[Mark]) -> bool:
    """Part the pairs that cross another, as in <b><i></b></i>. Returns whether none does."""
    stack, nested = list[Mark](), True
    for mark in paired:
        if mark.opens:
            stack.append(mark)
        elif mark.partner:
            while (inner := stack.pop()) is not mark.partner:
                assert inner.partner
                inner.partner.partner, inner.partner, nested = None, None, False
    return nested
