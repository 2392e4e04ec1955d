"""Translating again what does not honour the glossary."""

import re

from paec_control.pipeline.decoder import Draft, Writer
from paec_control.text.markup.marked import replaced
from paec_control.text.markup.masking import free_masks
from paec_control.text.markup.unmasking import inserted
from paec_control.text.terms import Glossary
from paec_control.types import Term

_LETTER = "Y"
_MASK = re.compile(rf"{_LETTER}\d+")


def enforce(glossary: Glossary, writer: Writer, drafts: list[Draft], alone: bool = False) -> None:
    """First with the target terms written into the source, which lets the model inflect them;
    then with masks for those that it changed. An exact match stays as it is."""
    failing = [(d, missed) for d in drafts if d.how != "exact" and (missed := _missed(glossary, d))]
    for attempt in range(3):  # a term that was honoured may be lost when another is enforced
        failing = _try(glossary, writer, failing, attempt, alone)


def _missed(glossary: Glossary, draft: Draft) -> set[Term]:
    terms = {found.term for found in glossary.find(draft.source)}
    return {term for term in terms if not glossary.honours(draft.text, term)}


def _try(
    glossary: Glossary,
    writer: Writer,
    failing: list[tuple[Draft, set[Term]]],
    attempt: int,
    alone: bool,
) -> list[tuple[Draft, set[Term]]]:
    """Returns those that still fail, with the terms to mask next."""
    tries = []
    for draft, missed in failing:
        fresh, masks, edits = free_masks(draft.source, _LETTER), {}, []
        for start, end, term in glossary.find(draft.source):
            shown = draft.source[start:end] if term.source == term.target else term.target
            if start == 0 and draft.source[0].isupper() and shown.islower():
                shown = shown[0].upper() + shown[1:]
            if attempt == 2 or (attempt and term in missed):
                masks[mask := next(fresh)] = shown
                shown = mask
            edits.append((start, end, shown))
        tries.append((writer.fresh_draft(draft.unit, replaced(draft.source, edits)), masks))
    writer.write([again for again, _ in tries], alone)
    for (draft, _), (again, masks) in zip(failing, tries, strict=True):
        draft.text = _unmasked(again, masks)
        draft.how, draft.segment = again.how, None
        draft.traced, draft.sentences = again.traced, again.sentences
        for sentence in draft.sentences:
            sentence.source, sentence.text = (
                _filled(t, masks) for t in (sentence.source, sentence.text)
            )
    return [(draft, missed) for draft, _ in failing if (missed := _missed(glossary, draft))]


def _unmasked(draft: Draft, masks: dict[str, str]) -> str:
    text = draft.text
    for match in _MASK.finditer(draft.source):
        if match[0] in masks and match[0] not in _MASK.findall(text):
            text = inserted(text, match[0], draft.source, match.start())
    return _filled(text, masks)


def _filled(text: str, masks: dict[str, str]) -> str:
    return _MASK.sub(lambda match: masks.get(match[0], match[0]), text)
