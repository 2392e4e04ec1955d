"""A glossary's terms among masks: writing them into a source, and finding them beside markup."""

import re
from collections.abc import Collection

from paec_control.text.markup.marked import replaced
from paec_control.text.markup.masking import free_masks, keyed_source
from paec_control.text.markup.unmasking import inserted
from paec_control.text.terms import Glossary
from paec_control.types import Term

_LETTER = "Y"
# A term's mask: Y1, Y2, …
_MASK = re.compile(rf"{_LETTER}\d+")


def with_target_terms(
    source: str, glossary: Glossary, masked: Collection[Term]
) -> tuple[str, dict[str, str]]:
    """`source` with each term in the target language, or as a mask; and each mask's term."""
    fresh, masks, edits = free_masks(source, _LETTER), {}, []
    for start, end, term in glossary.find(source):
        shown = source[start:end] if term.source == term.target else term.target
        if start == 0 and source[0].isupper() and shown.islower():
            shown = shown[0].upper() + shown[1:]
        if term in masked:
            masks[mask := next(fresh)] = shown
            shown = mask
        edits.append((start, end, shown))
    return replaced(source, edits), masks


def without_term_masks(text: str, masks: dict[str, str], source: str = "") -> str:
    """A mask of `source` that `text` lacks goes to the same relative place."""
    for match in _MASK.finditer(source):
        if match[0] in masks and match[0] not in _MASK.findall(text):
            text = inserted(text, match[0], source, match.start())
    return _MASK.sub(lambda match: masks.get(match[0], match[0]), text)


def count_terms(glossary: Glossary, source: str, translation: str) -> tuple[int, int]:
    """How many terms the source has outside its markup, and how many of them are honoured."""
    if not glossary:
        return 0, 0
    terms, translation = glossary.terms_in(keyed_source(source)), keyed_source(translation)
    return len(terms), sum(glossary.honours(translation, term) for term in terms)
