"""Finding a text's markup, and which of its tags belong together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from paec_control.text.markup import icu, lightweight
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

_BLANK = "\0"
# Whichever begins first holds the other: a tag in inline code, or backticks in an attribute.
_TAG_OR_INLINE = re.compile(f"(?P<inline>{lightweight.INLINE.pattern})|{TAG.pattern}")


@dataclass(eq=False)
class Mark:
    start: int
    end: int
    text: str
    kind: Literal["word", "tag", "break"] = "word"
    """A word is masked, an inline tag with a partner is stripped, and a break ends a sentence."""
    partner: "Mark | None" = None
    ordered: bool = False
    """It frames the text, or is a tag among unbalanced ones, and stays in order with its like."""
    positional: bool = False
    """It takes the next argument, as %s does, so that its meaning lies in its order."""
    is_lightweight: bool = False
    is_code: bool = False
    """A file's reader found it."""
    singular: bool = False
    """If it is a count, it is in the form for one."""
    count: int | None = None
    """If it is a count, a number that takes its form in the target language."""
    place: int = 0
    """Among the text's marks."""

    @property
    def opens(self) -> bool:
        return self.partner is not None and self.partner.place > self.place


def find_marks(text: str, codes: Sequence[Code] = (), with_lightweight: bool = True) -> list[Mark]:
    """The reader's `codes` and the markup between them, in order."""
    if not codes and not SIGN_OF_MARKUP.search(text):
        return []
    marks = [Mark(c.start, c.end, text[c.start : c.end], is_code=True) for c in codes]
    for mark, code in zip(marks, codes, strict=True):
        if code.opener is not None:
            _pair(marks[code.opener], mark)
    if with_lightweight:
        marks = _in_order(marks, _inline_markup(text, marks))
    tags, balanced = _tags(text, marks)
    marks = _in_order(marks, tags)
    marks = _in_order(marks, _icu_syntax(text, marks))
    if with_lightweight:
        marks = _in_order(marks, _plural_frames(text, marks))
    found = (
        Mark(offset + start, offset + end, gap[start:end])
        for offset, gap in _gaps(text, marks)
        for start, end in atoms(gap)
    )
    marks = _in_order(marks, found)
    if with_lightweight:
        marks = _in_order(marks, _lightweight_atoms(text, marks))
        _find_singulars(marks)
    paired = [mark for mark in marks if mark.partner]
    balanced &= _unpair_overlapping(paired)
    for mark in marks:
        mark.positional = is_positional(mark.text)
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


def _lightweight(text: str, start: int, end: int) -> Mark:
    return Mark(start, end, text[start:end], is_lightweight=True)


def _inline_markup(text: str, codes: list[Mark]) -> Iterator[Mark]:
    """Inline code as one mark, and a link or the like as a pair around its words."""
    for offset, gap in _gaps(text, codes):
        position = 0
        while found := _TAG_OR_INLINE.search(gap, position):
            position = found.end()
            if not found["inline"]:
                continue
            if lightweight.is_quotation(found):
                position = found.start() + 1
            elif prose := lightweight.prose_of(found):
                opener = _lightweight(text, offset + found.start(), offset + prose[0])
                closer = _lightweight(text, offset + prose[1], offset + found.end())
                _pair(opener, closer)
                yield from (opener, closer)
            else:
                yield _lightweight(text, offset + found.start(), offset + found.end())


def _lightweight_atoms(text: str, marks: list[Mark]) -> Iterator[Mark]:
    blanked = _blanked(text, marks)
    for found in lightweight.ATOM.finditer(blanked):
        yield _lightweight(text, *found.span())
    kept = blanked.rstrip()
    if kept.endswith(lightweight.LITERAL_BLOCK) and not kept.endswith(":::"):
        yield _lightweight(text, len(kept) - len(lightweight.LITERAL_BLOCK), len(kept))


def _plural_frames(text: str, marks: list[Mark]) -> Iterator[Mark]:
    if "|" not in text:
        return
    # An address or a placeholder may hold a bar of its own, as {{ name|upper }} does.
    blanked = list(_blanked(text, marks))
    plain = "".join(blanked)
    spans = [*atoms(plain), *(found.span() for found in lightweight.ATOM.finditer(plain))]
    for start, end in spans:
        if "|" in plain[start:end]:
            blanked[start:end] = _BLANK * (end - start)
    for start, end in lightweight.plural_frames("".join(blanked)):
        mark = _lightweight(text, start, end)
        mark.kind, mark.ordered = "break", True
        yield mark


def _find_singulars(marks: list[Mark]) -> None:
    """Between plural bars, the branch for one is that of {1}, or else the first of two."""
    frames = [mark.text for mark in marks if mark.is_lightweight and mark.kind == "break"]
    singular = frames == ["|"]
    for mark in marks if frames else ():
        if mark.is_lightweight and mark.kind == "break":
            singular = mark.text.endswith("{1}")
        mark.singular = mark.singular or singular


def _blanked(text: str, marks: list[Mark]) -> str:
    """`text`, of the same length, without what is known to be markup."""
    lengths = [mark.end - mark.start for mark in marks]
    gaps = (gap for _, gap in _gaps(text, marks))
    return "".join(gap + _BLANK * length for gap, length in zip(gaps, [*lengths, 0], strict=True))


def _icu_syntax(text: str, marks: list[Mark]) -> list[Mark]:
    if not icu.HEAD.search(text):
        return []
    found = [Mark(start, end, text[start:end]) for start, end in icu.syntax(_blanked(text, marks))]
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
