"""From drafts to translations that honour the glossary and have their markup."""

import re
from collections.abc import Callable

from paec_control.text.enforcing import enforce
from paec_control.text.patterns import TOKEN
from paec_control.text.projecting import phrases, project
from paec_control.text.protecting import Masked
from paec_control.text.stretches import Stretch
from paec_control.text.terms import Glossary
from paec_control.text.units import Unit
from paec_control.text.unmasking import is_wordless, unmask
from paec_control.text.writing import Draft, Writer

_BETWEEN_WORDS = re.compile(rf"((?<!\W)(?=\W*?{TOKEN.pattern})\W++)")


def stretch_of(writer: Writer, unit: Unit, masked: Masked) -> Stretch:
    if masked.masks and not any(map(str.isalpha, masked.bare)):  # nothing but masks
        return Stretch(masked, Draft(unit, masked.text, masked.text), masked.source)
    return Stretch(masked, writer.draft(unit, masked.text))


def finish(
    writer: Writer, glossary: Glossary, stretches: list[Stretch], advance: Callable[[float], object]
) -> None:
    """Give each stretch its `text`."""
    stretches = [stretch for stretch in stretches if stretch.text is None]
    hints = [
        {
            phrase: stretch_of(writer, stretch.draft.unit, Masked(stretch.masked.marked, phrase))
            for phrase in sorted(phrases(stretch.masked))
        }
        for stretch in stretches
    ]
    helpers = [hint for own in hints for hint in own.values() if hint.text is None]
    drafts = [stretch.draft for stretch in stretches + helpers]
    writer.write(drafts, advance=advance)
    enforce(glossary, writer, drafts)
    for hint in helpers:
        hint.text = unmask(hint.masked, hint.draft.text)[0]
    _unmask_or_retry(writer, glossary, stretches)
    _around_the_masks(writer, stretches)
    for stretch, own in zip(stretches, hints, strict=True):
        texts = {phrase: hint.text or "" for phrase, hint in own.items()}
        stretch.text = project(stretch.masked, stretch.text or "", texts)
        if stretch.draft.how == "exact" and stretch.masked.text != stretch.masked.source:
            stretch.draft.how = "adapted"  # the memory has it without the markup


def _unmask_or_retry(writer: Writer, glossary: Glossary, stretches: list[Stretch]) -> None:
    """Where masks were lost or made up, the model alone gets a second try."""
    retries = []
    for stretch in stretches:
        stretch.text, faults = unmask(stretch.masked, stretch.draft.text)
        if faults and (stretch.masked.marked.marks or stretch.draft.how == "model"):
            masked = Masked(stretch.masked.marked, stretch.masked.source, plainly=True)
            retries.append(
                (stretch, faults, masked, writer.fresh_draft(stretch.draft.unit, masked.text))
            )
    drafts = [draft for *_, draft in retries]
    writer.write(drafts, alone=True)
    enforce(glossary, writer, drafts, alone=True)
    for stretch, faults, masked, draft in retries:
        text, left = unmask(masked, draft.text)
        if left < faults and draft.how == "model":
            stretch.masked, stretch.draft, stretch.text = masked, draft, text


def _around_the_masks(writer: Writer, stretches: list[Stretch]) -> None:
    """Where the model wrote nothing but masks, twice, it gets only the words between them."""
    for stretch in stretches:
        masked = stretch.masked
        if (
            masked.masks
            and stretch.draft.how == "model"
            and is_wordless(masked, stretch.text or "")
        ):
            parts = _BETWEEN_WORDS.split(masked.bare)
            drafts = [writer.draft(stretch.draft.unit, part) for part in parts[::2]]
            writer.write(drafts, alone=True)
            parts[::2] = (draft.text.rstrip(".") or draft.source for draft in drafts)
            stretch.text, stretch.draft.traced = "".join(parts), None
