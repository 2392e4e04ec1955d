"""Whether a translation is fit to be stored."""

import html
import re
import unicodedata
from collections import Counter

from paec_control.text.markup.arguments import same_arguments
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.marks import Mark
from paec_control.text.markup.patterns import ENTITY, SIGN_OF_MARKUP, TAG, TOKEN
from paec_control.types import Segment

NO_TEXT = "it has no visible text"

_BLANK_NAMES = "FILLER", "BLANK"  # letters and symbols that draw nothing
_NAMED = 3
_LONGEST_PARTICLE = 3  # letters
_LATIN = re.compile("[A-Za-z]")


def fault_of(segment: Segment) -> str | None:
    """Why its target cannot stand for its source, in words; None if it can."""
    if segment.source_pieces is not None:  # it came tokenised, with its markup in pieces
        return None
    if _is_plain(segment):
        return None
    source, target = Marked(segment.source), Marked(segment.target)
    texts = [[mark.text for mark in side.marks] for side in (source, target)]
    if texts[0] == texts[1] and _LATIN.search(target.text):
        return None
    if _shows(source, "LN") and not (_shows(target, "LNPS") or _is_value_alone(source, target)):
        return NO_TEXT
    if _shows(source, "LNPS") or source.marks:
        if not (target.marks or _shows(target, "LNPS")):
            return NO_TEXT
    else:
        return None
    if not source.marks:
        added = [mark.text for mark in target.marks if _breaks_a_program(mark)]
        return _difference([], added) if added else None
    if source.adopt(source.text, segment.target) is not None or (
        not TOKEN.search(segment.target)
        and same_arguments(segment.source, segment.target, segment.plural is not None)
    ):
        return None
    return _difference(*texts)


def _is_plain(segment: Segment) -> bool:
    """A quick test for most segments: no markup, and a letter that surely shows."""
    has_signs = SIGN_OF_MARKUP.search(segment.source) or SIGN_OF_MARKUP.search(segment.target)
    return not has_signs and bool(_LATIN.search(segment.target))


def _shows(marked: Marked, categories: str) -> bool:
    """Whether it has a visible character of those Unicode categories outside its markup."""
    text = marked.text
    if marked.marks:
        entities = (mark.text for mark in marked.marks if ENTITY.fullmatch(mark.text))
        text += html.unescape(" ".join(entities))
        text += "".join(mark.text for mark in marked.marks if mark.is_lightweight)  # inline code
    return any(
        unicodedata.category(character)[0] in categories
        and not unicodedata.name(character, "").endswith(_BLANK_NAMES)
        for character in text
    )


def _is_value_alone(source: Marked, target: Marked) -> bool:
    """A language may need no word for the affix or the particle in "{}th" or "By %s"."""
    has_value = any(_breaks_a_program(m) and not TAG.fullmatch(m.text) for m in target.marks)
    letters = sum(map(str.isalnum, source.text))
    return has_value and letters <= _LONGEST_PARTICLE


def _breaks_a_program(mark: Mark) -> bool:
    """A placeholder or a lone tag. A translator may add emphasis, a line break or an address."""
    if TAG.fullmatch(mark.text):
        return mark.kind == "word" and not mark.text.endswith(("/>", "-->"))
    return mark.text[0] in "%{$" and mark.text != "%%"


def _difference(source: list[str], target: list[str]) -> str:
    lost, extra = (Counter(a) - Counter(b) for a, b in ((source, target), (target, source)))
    parts = [f"lacks {_listed(lost)}"] if lost else []
    if extra:
        parts.append(f"has {_listed(extra)}, which the source has not")
    return f"it {', and '.join(parts)}" if parts else "its placeholders or tags are out of order"


def _listed(marks: Counter[str]) -> str:
    names = [repr(text[:60])[1:-1] for text in marks]
    return " ".join(names[:_NAMED]) + " …" * (len(names) > _NAMED)
