"""From drafts to translations that honour the glossary and have their markup."""

import re
from collections.abc import Callable

from paec_control.pipeline.decoder import Draft, Writer
from paec_control.pipeline.enforcing import enforce
from paec_control.pipeline.spans import Span
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.patterns import TOKEN
from paec_control.text.markup.projection import phrases, project
from paec_control.text.markup.unmasking import is_wordless, unmask
from paec_control.text.terms import Glossary
from paec_control.types import Unit

_BETWEEN_WORDS = re.compile(rf"((?<!\W)(?=\W*?{TOKEN.pattern})\W++)")


def stretch_of(writer: Writer, unit: Unit, masked: Masked) -> Span:
    if masked.masks and not any(map(str.isalpha, masked.bare)):  # nothing but masks
        return Span(masked, Draft(unit, masked.text, masked.text), masked.source)
    return Span(masked, writer.draft(unit, masked.text))


def finish(
    writer: Writer, glossary: Glossary, spans: list[Span], advance: Callable[[float], object]
) -> None:
    """Give each span its `text`."""
    spans = [span for span in spans if span.text is None]
    hints = [
        {
            phrase: stretch_of(writer, span.draft.unit, Masked(span.masked.marked, phrase))
            for phrase in sorted(phrases(span.masked))
        }
        for span in spans
    ]
    helpers = [hint for own in hints for hint in own.values() if hint.text is None]
    drafts = [span.draft for span in spans + helpers]
    writer.write(drafts, advance=advance)
    enforce(glossary, writer, drafts)
    for hint in helpers:
        hint.text = unmask(hint.masked, hint.draft.text)[0]
    _unmask_or_retry(writer, glossary, spans)
    _around_the_masks(writer, spans)
    for span, own in zip(spans, hints, strict=True):
        texts = {phrase: hint.text or "" for phrase, hint in own.items()}
        span.text = project(span.masked, span.text or "", texts)
        if span.draft.how == "exact" and span.masked.text != span.masked.source:
            span.draft.how = "adapted"  # the memory has it without the markup


def _unmask_or_retry(writer: Writer, glossary: Glossary, spans: list[Span]) -> None:
    """Where masks were lost or made up, the model alone gets a second try."""
    retries = []
    for span in spans:
        span.text, faults = unmask(span.masked, span.draft.text)
        if faults and (span.masked.marked.marks or span.draft.how == "model"):
            masked = Masked(span.masked.marked, span.masked.source, plainly=True)
            retries.append((span, faults, masked, writer.fresh_draft(span.draft.unit, masked.text)))
    drafts = [draft for *_, draft in retries]
    writer.write(drafts, alone=True)
    enforce(glossary, writer, drafts, alone=True)
    for span, faults, masked, draft in retries:
        text, left = unmask(masked, draft.text)
        if left < faults and draft.how == "model":
            span.masked, span.draft, span.text = masked, draft, text


def _around_the_masks(writer: Writer, spans: list[Span]) -> None:
    """Where the model wrote nothing but masks, twice, it gets only the words between them."""
    for span in spans:
        masked = span.masked
        if masked.masks and span.draft.how == "model" and is_wordless(masked, span.text or ""):
            parts = _BETWEEN_WORDS.split(masked.bare)
            drafts = [writer.draft(span.draft.unit, part) for part in parts[::2]]
            writer.write(drafts, alone=True)
            parts[::2] = (draft.text.rstrip(".") or draft.source for draft in drafts)
            span.text, span.draft.traced = "".join(parts), None
