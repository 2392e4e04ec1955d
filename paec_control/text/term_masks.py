"""A glossary's terms among masks: writing them into a source, and finding them beside markup."""

from collections.abc import Collection

from paec_control.text.boundaries import spaced
from paec_control.text.edits import replaced
from paec_control.text.markup.masking import free_masks, keyed_source
from paec_control.text.terms import Glossary
from paec_control.types import Term

_LETTER = "Y"


def with_target_terms(
    source: str, glossary: Glossary, masked: Collection[Term]
) -> tuple[str, dict[str, str]]:
    """`source` with each term in the target language, or as a mask; and each mask's term."""
    fresh, masks, edits = free_masks(source, _LETTER), {}, []
    is_capitalised = source.isupper()
    for start, end, term in glossary.find(source):
        shown = glossary.wording(term, source[start:end])
        if start == 0 and source[0].isupper() and shown.islower():
            shown = shown[0].upper() + shown[1:]
        if is_capitalised and source[start:end].isupper():
            shown = shown.upper()
        if term in masked:
            masks[mask := next(fresh)] = shown
            shown = mask
        edits.append((start, end, spaced(source, (start, end), shown)))
    return replaced(source, edits), masks


def count_terms(glossary: Glossary, source: str, translation: str) -> tuple[int, int]:
    """How many terms the source has outside its markup, and how many of them are honoured."""
    if not glossary:
        return 0, 0
    terms, translation = glossary.terms_in(keyed_source(source)), keyed_source(translation)
    return len(terms), sum(glossary.honours(translation, term) for term in terms)
