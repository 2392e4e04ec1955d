"""The remedies: other ways to decode. Each takes a batch, and changes the hypotheses it helps."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from paec_control.pipeline import checks
from paec_control.pipeline.decoder import Decoder
from paec_control.pipeline.hypotheses import Hypothesis, Span
from paec_control.text.fuzzy_repair import changed_words, repaired, swaps_a_word
from paec_control.text.markup.clauses import cut_between_swapped, join_clauses
from paec_control.text.markup.masking import Masked, keyed_texts
from paec_control.text.markup.patterns import TOKEN
from paec_control.text.markup.unmasking import unmask
from paec_control.text.sentences import join_parts, split_sentences
from paec_control.text.substitution import holds
from paec_control.text.term_masks import with_target_terms, without_term_masks
from paec_control.types import Term, Unit

# The run of spaces, signs and tokens after a word, if it holds a token.
_BETWEEN_WORDS = re.compile(rf"((?<!\W)(?=\W*?{TOKEN.pattern})\W++)")


class Retrier(Protocol):
    """What a remedy needs of the loop."""

    job: checks.Job
    decoder: Decoder

    def retry(
        self, parent: Hypothesis, source: str, *, alone: bool = False, look_up: bool = False
    ) -> Hypothesis: ...

    def span(self, unit: Unit, masked: Masked) -> Span: ...

    def run(self, hypotheses: Sequence[Hypothesis]) -> None: ...


class Remedy(NamedTuple):
    treats: set[str]
    """Kinds of finding."""
    apply: Callable[[list[Hypothesis], Retrier], None]


def without_memory(failing: list[Hypothesis], loop: Retrier) -> None:
    """The model alone, if its output gets the negation right."""
    for hypothesis, plain in _beside_the_model_alone(failing, loop):
        if not checks.negation(dataclasses.replace(hypothesis, text=plain.text), loop.job):
            hypothesis.adopt(plain)


def repair_fuzzy_match(failing: list[Hypothesis], loop: Retrier) -> None:
    """Change the stored translation as the model's own changes from the stored source to ours."""
    matched = [(each, each.fuzzy_match) for each in failing if each.fuzzy_match]
    pairs = [
        (loop.retry(h, h.source, alone=True), loop.retry(h, keyed_texts(match[1])[0], alone=True))
        for h, match in matched
    ]
    loop.decoder.decode([each for pair in pairs for each in pair])
    for (hypothesis, match), (ours, stored) in zip(matched, pairs, strict=True):
        text = repaired(hypothesis.text, stored.text, ours.text)
        if text is None and swaps_a_word(stored.source, ours.source):
            hypothesis.adopt(ours)
        elif text and changed_words(hypothesis.text, text):
            hypothesis.adopt_stored(text, match[0])


def sentence_by_sentence(failing: list[Hypothesis], loop: Retrier) -> None:
    source_language, target_language = loop.job.languages
    for hypothesis in failing:
        sentences = split_sentences(hypothesis.source, source_language)
        hypothesis.sentences = [loop.retry(hypothesis, each, look_up=True) for each in sentences]
    loop.run([sentence for hypothesis in failing for sentence in hypothesis.sentences])
    for hypothesis in failing:
        hypothesis.text = join_parts([s.text for s in hypothesis.sentences], target_language)


def model_alone(failing: list[Hypothesis], loop: Retrier) -> None:
    for hypothesis, plain in _beside_the_model_alone([h for h in failing if h.uses_memory], loop):
        hypothesis.adopt(plain)


def substitute_names(failing: list[Hypothesis], loop: Retrier) -> None:
    """A new name that the model copies, with the memory or alone, goes into the stored
    translation. One that it translates stays as it has it, but never beside the old name."""
    doubtful = [h for h in failing if h.adapted and not h.adapted.fits(h.text)]
    for hypothesis, plain in _beside_the_model_alone(doubtful, loop):
        assert hypothesis.adapted
        keeps_old = any(holds(hypothesis.text, name) for name in hypothesis.adapted.names)
        if keeps_old or hypothesis.adapted.fits(plain.text):
            hypothesis.adopt(plain)
    for hypothesis in failing:
        if (adapted := hypothesis.adapted) and adapted.fits(hypothesis.text):
            hypothesis.adopt_stored(adapted.text, adapted.segment)
        hypothesis.adapted = None  # it is settled


def with_terms(
    failing: list[Hypothesis],
    loop: Retrier,
    masked_terms: Callable[[Hypothesis, checks.Job], set[Term]],
) -> None:
    """The target terms are written into the source, so that the model can inflect them, and
    `masked_terms` are masked, so that it cannot change them."""
    glossary = loop.job.glossary
    rewritten = [with_target_terms(h.source, glossary, masked_terms(h, loop.job)) for h in failing]
    retries = [loop.retry(h, source) for h, (source, _) in zip(failing, rewritten, strict=True)]
    loop.run(retries)
    for hypothesis, retry, (_, masks) in zip(failing, retries, rewritten, strict=True):
        hypothesis.adopt(retry)
        hypothesis.text = without_term_masks(retry.text, masks, retry.source)
        for sentence in hypothesis.sentences:
            sentence.source = without_term_masks(sentence.source, masks)
            sentence.text = without_term_masks(sentence.text, masks)


def with_other_masks(failing: list[Hypothesis], loop: Retrier) -> None:
    """The model alone, with masks of another letter, if that leaves fewer faults."""
    spans = [span for span in failing if isinstance(span, Span)]
    remasked = [Masked(span.masked.marked, span.masked.source, plainly=True) for span in spans]
    retries = [loop.retry(s, m.text, alone=True) for s, m in zip(spans, remasked, strict=True)]
    for retry in retries:
        retry.terms = loop.job.glossary.terms_in(retry.source)
    loop.run(retries)
    for span, masked, retry in zip(spans, remasked, retries, strict=True):
        is_better = unmask(masked, retry.text)[1] < unmask(span.masked, span.text)[1]
        if is_better and retry.how == "model":
            span.masked, span.source = masked, retry.source
            span.adopt(retry)


def in_source_order(failing: list[Hypothesis], loop: Retrier) -> None:
    """The source is cut between the placeholders that changed places, and translated in parts."""
    parts = {
        span: [
            loop.span(span.unit, Masked(span.masked.marked, text))
            for text in cut_between_swapped(span.masked, unmask(span.masked, span.text)[0])
        ]
        for span in failing
        if isinstance(span, Span)
    }
    for span, own in parts.items():
        for part in own:
            part.budget = span.budget
    loop.run([part for own in parts.values() for part in own if part.unmasked is None])
    for span, own in parts.items():
        texts = [part.unmasked or unmask(part.masked, part.text)[0] for part in own]
        span.unmasked = join_clauses([part.masked.bare for part in own], texts, span.text)
        span.traced = None


def between_masks(failing: list[Hypothesis], loop: Retrier) -> None:
    """The model alone gets each run of words between the masks."""
    for span in (span for span in failing if isinstance(span, Span)):
        parts = _BETWEEN_WORDS.split(span.masked.bare)
        retries = [loop.retry(span, part, alone=True, look_up=True) for part in parts[::2]]
        loop.run(retries)
        parts[::2] = (retry.text.rstrip(".") or retry.source for retry in retries)
        span.unmasked, span.traced = "".join(parts), None


REMEDIES = (
    Remedy({"negation"}, without_memory),
    Remedy({"copied match"}, repair_fuzzy_match),
    Remedy({"lost sentence"}, sentence_by_sentence),
    Remedy({"no words"}, model_alone),
    Remedy({"new names"}, substitute_names),
    Remedy({"glossary"}, partial(with_terms, masked_terms=lambda hypothesis, job: set())),
    Remedy({"glossary"}, partial(with_terms, masked_terms=checks.missed_terms)),
    # A term that was honoured may be lost when another is enforced.
    Remedy({"glossary"}, partial(with_terms, masked_terms=lambda h, job: set(h.terms))),
    Remedy({"masks", "only masks", "order"}, with_other_masks),
    Remedy({"order"}, in_source_order),
    Remedy({"only masks"}, between_masks),
)


def _beside_the_model_alone(
    hypotheses: list[Hypothesis], loop: Retrier
) -> list[tuple[Hypothesis, Hypothesis]]:
    retries = [loop.retry(each, each.source, alone=True) for each in hypotheses]
    loop.decoder.decode(retries)
    return list(zip(hypotheses, retries, strict=True))
