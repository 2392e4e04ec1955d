"""Other ways to put a source to the model, each with the way back from its output."""

from collections.abc import Callable
from typing import NamedTuple

from paec_control.pipeline.checks import Job
from paec_control.pipeline.hypotheses import Hypothesis
from paec_control.text.boundaries import count_words
from paec_control.text.lexicon import is_common_word
from paec_control.text.punctuation import own_marks, without_ending
from paec_control.text.values.comparison import align
from paec_control.text.values.parser import find_values
from paec_control.text.values.stand_ins import (
    stand_ins,
    with_stand_ins,
    without_stand_ins,
    written_with_symbols,
)
from paec_control.text.verbatim import lost_identifiers
from paec_control.text.word_masks import hidden, with_masks, without_masks

_LONGEST_LABEL = 8  # words
_EASY_DIGITS = 4  # a model seldom miscopies a number so short
_LETTER = "Z"


class Rewritten(NamedTuple):
    source: str
    restore: Callable[[str], str] = str
    """From the translation of that source to one of the original."""


Rewrite = Callable[[Hypothesis, Job], Rewritten | None]
"""None where it cannot help."""


def unchanged(hypothesis: Hypothesis, job: Job) -> Rewritten:
    return Rewritten(hypothesis.source)


def as_a_sentence(hypothesis: Hypothesis, job: Job) -> Rewritten | None:
    """A label with a full stop, and without the capitals of a title. As it stands, a model may
    take it for a name or for a scrap of a table."""
    source = hypothesis.source
    first, *others = words = without_ending(source).split() or [source]
    if count_words(" ".join(words)) > _LONGEST_LABEL:
        return None
    others = [
        w.lower() if w.istitle() and is_common_word(w, job.languages[0]) else w for w in others
    ]
    ending = own_marks("?" if source.endswith(("?", "？", "؟")) else ".", job.languages[0])
    sentence = " ".join([first, *others]) + ending
    if sentence == source:
        return None
    return Rewritten(sentence, _capitalised if source[0].isupper() else str)


def in_lower_case(hypothesis: Hypothesis, job: Job) -> Rewritten | None:
    """A label with no capitals and no ending."""
    words = without_ending(hypothesis.source).split()
    lowered = [word.lower() if word.istitle() and word.isalpha() else word for word in words]
    if len(words) > _LONGEST_LABEL or lowered == words:
        return None
    return Rewritten(" ".join(lowered), _capitalised)


def with_plain_values(hypothesis: Hypothesis, job: Job) -> Rewritten | None:
    """Values that are easy to copy, for those that the model has miscopied."""
    source, text = (hidden(each, hypothesis.masks) for each in (hypothesis.source, hypothesis.text))
    found = align(source, text, job.languages)
    if not (found.extra or found.altered):  # it dropped a clause, and would again
        return None
    hard = [
        value
        for value in found.faulty
        if not value.text.isdecimal() or len(value.text) > _EASY_DIGITS
    ]
    if not (chosen := stand_ins(source, hard, job.languages)):
        return None
    return Rewritten(
        with_stand_ins(hypothesis.source, chosen),
        lambda output: without_stand_ins(output, chosen, job.languages),
    )


def with_masked_values(hypothesis: Hypothesis, job: Job) -> Rewritten | None:
    """Masks for all values in digits, and for the symbols beside them."""
    values = find_values(hidden(hypothesis.source, hypothesis.masks), job.languages[0])
    spans, taken = [], 0
    for value in (value for value in values if not value.is_word):
        start, end, text = written_with_symbols(value, hypothesis.source, job.languages)
        if start >= taken:
            spans.append((start, taken := end, text))
    source, masks = with_masks(hypothesis.source, spans, _LETTER)
    return Rewritten(source, lambda output: without_masks(output, masks)) if masks else None


def with_masked_identifiers(hypothesis: Hypothesis, job: Job) -> Rewritten:
    """Masks for those that the model has changed."""
    lost = lost_identifiers(hypothesis.source, hypothesis.text)
    source, masks = with_masks(hypothesis.source, [(*m.span(), m[0]) for m in lost], _LETTER)
    return Rewritten(source, lambda output: without_masks(output, masks))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
