"""The remedies: other ways to decode. Each takes a batch, and changes the hypotheses it helps."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import regex

from paec_control.pipeline import checks, rewrites
from paec_control.pipeline.hypotheses import Hypothesis, Span
from paec_control.text.boundaries import count_words
from paec_control.text.fuzzy_repair import changed_words, changes_a_word, repaired
from paec_control.text.markup.clauses import cut_between_swapped, join_clauses
from paec_control.text.markup.masking import Masked, keyed_texts
from paec_control.text.markup.patterns import TOKEN
from paec_control.text.markup.unmasking import unmask
from paec_control.text.normal_forms import skeleton
from paec_control.text.sentences import join_parts, split_clauses, split_sentences
from paec_control.text.substitution import holds
from paec_control.text.term_masks import with_target_terms
from paec_control.text.word_masks import masks_of, without_masks
from paec_control.types import Term, Unit

_BEAM = 4
_LONG_SENTENCE = 30  # words: what goes wrong in such a one is mostly a lost clause
# The run of spaces, signs and tokens after a word, if it holds a token.
_BETWEEN_WORDS = regex.compile(rf"((?<!\W)(?=\W*?{TOKEN.pattern})\W++)")  # its \w has marks


class Retrier(Protocol):
    """What a remedy needs of the loop."""

    job: checks.Job

    def retry(
        self, parent: Hypothesis, source: str, *, alone: bool = False, look_up: bool = False
    ) -> Hypothesis: ...

    def span(self, unit: Unit, masked: Masked) -> Span: ...

    def run(self, hypotheses: Sequence[Hypothesis]) -> None: ...

    def decode(self, hypotheses: Sequence[Hypothesis]) -> None: ...

    def check(self, hypotheses: Sequence[Hypothesis]) -> None: ...


class Remedy(NamedTuple):
    treats: set[str]
    """Kinds of finding."""
    apply: Callable[[list[Hypothesis], Retrier], None]


def decode_again(
    failing: list[Hypothesis],
    loop: Retrier,
    rewrite: rewrites.Rewrite = rewrites.unchanged,
    alone: bool = False,
    beam: int = 1,
    shows_nearest: bool = False,
) -> None:
    """Another pass, whose output is kept if the checks find less in it."""
    tries = [(h, rewritten) for h in failing if (rewritten := rewrite(h, loop.job))]
    retries = [loop.retry(h, rewritten.source, alone=alone) for h, rewritten in tries]
    for retry in retries:
        retry.beam, retry.shows_nearest = beam, shows_nearest
    loop.decode(retries)
    for (hypothesis, rewritten), retry in zip(tries, retries, strict=True):
        if shows_nearest and retry.answer == hypothesis.answer:
            continue  # its findings stand, though the example that it copies may be gone
        # A model is always sure of a copy, so one settles no doubt.
        is_copy = skeleton(retry.text) == skeleton(retry.source) != skeleton(hypothesis.text)
        if retry.how == "model" and (hypothesis.has_failed or not is_copy):
            retry.text = rewritten.restore(retry.text)
            _adopt_if_better(hypothesis, retry, loop)


def with_nearest_matches(failing: list[Hypothesis], loop: Retrier) -> None:
    """A chat model gets other examples before it gets none."""
    prompted = [h for h in failing if any(shown.segment for shown in h.shown)]
    decode_again(prompted, loop, shows_nearest=True)


def without_memory(failing: list[Hypothesis], loop: Retrier) -> None:
    decode_again([each for each in failing if each.uses_memory], loop, alone=True)


def repair_fuzzy_match(failing: list[Hypothesis], loop: Retrier) -> None:
    """Change the stored translation as the model's own changes from the stored source to ours."""
    matched = [(each, each.fuzzy_match) for each in failing if each.fuzzy_match]
    pairs = [
        (loop.retry(h, h.source, alone=True), loop.retry(h, keyed_texts(match[1])[0], alone=True))
        for h, match in matched
    ]
    loop.decode([each for pair in pairs for each in pair])
    for (hypothesis, match), (ours, stored) in zip(matched, pairs, strict=True):
        text = repaired(hypothesis.text, stored.text, ours.text)
        if text and changed_words(hypothesis.text, text) and loop.job.repairs_fuzzy_matches:
            adapted = Hypothesis(ours.unit, ours.source, text, "adapted", match[0])
            _adopt_if_better(hypothesis, adapted, loop)
        elif changed_words(stored.text, ours.text) and changes_a_word(stored.source, ours.source):
            _adopt_if_better(hypothesis, ours, loop)


def sentence_by_sentence(failing: list[Hypothesis], loop: Retrier) -> None:
    _in_parts(failing, loop, partial(split_sentences, language=loop.job.languages[0]))


def clause_by_clause(failing: list[Hypothesis], loop: Retrier, fewest_words: int = 0) -> None:
    """In two halves, each of which is cut again if it needs to be."""
    _in_parts([h for h in failing if count_words(h.source) >= fewest_words], loop, split_clauses)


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
    for retry, (_, masks) in zip(retries, rewritten, strict=True):
        retry.masks |= set(masks)
    loop.run(retries)
    for hypothesis, retry, (_, masks) in zip(failing, retries, rewritten, strict=True):
        if retry.has_failed and not hypothesis.has_failed:
            continue
        hypothesis.adopt(retry)
        hypothesis.text = without_masks(retry.text, masks, retry.source)
        for sentence in hypothesis.sentences:
            sentence.source = without_masks(sentence.source, masks)
            sentence.text = without_masks(sentence.text, masks)


def with_other_masks(failing: list[Hypothesis], loop: Retrier) -> None:
    """The model alone, with masks of another letter, if that leaves fewer faults."""
    spans = [span for span in failing if isinstance(span, Span)]
    remasked = [Masked(span.masked.marked, span.masked.source, plainly=True) for span in spans]
    retries = [loop.retry(s, m.text, alone=True) for s, m in zip(spans, remasked, strict=True)]
    for retry, masked in zip(retries, remasked, strict=True):
        retry.terms, retry.masks = loop.job.glossary.terms_in(retry.source), masks_of(masked)
    loop.run(retries)
    for span, masked, retry in zip(spans, remasked, retries, strict=True):
        is_better = unmask(masked, retry.text)[1] < unmask(span.masked, span.text)[1]
        if is_better and retry.how == "model" and retry.has_failed <= span.has_failed:
            span.masked, span.source, span.masks = masked, retry.source, retry.masks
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
        span.settle(join_clauses([part.masked.bare for part in own], texts, span.text), own)


def between_masks(failing: list[Hypothesis], loop: Retrier) -> None:
    """The model alone gets each run of words between the masks."""
    for span in (span for span in failing if isinstance(span, Span)):
        parts = _BETWEEN_WORDS.split(span.masked.bare)
        retries = [loop.retry(span, part, alone=True, look_up=True) for part in parts[::2]]
        loop.run(retries)
        parts[::2] = (retry.text.rstrip(".") or retry.source for retry in retries)
        span.settle("".join(parts), retries)


_GARBAGE = {"empty", "loop", "length", "unrelated"}
_BROKEN = {*_GARBAGE, "value", "letter"}
_LATER = {"glossary", "masks", "order"}
_with_masked_identifiers = partial(decode_again, rewrite=rewrites.with_masked_identifiers)
_MISLED = {*_BROKEN, "untranslated", "negation", "roles", "punctuation"}
REMEDIES = (
    Remedy(_MISLED, with_nearest_matches),
    Remedy({"copied match"}, repair_fuzzy_match),
    Remedy({"lost sentence", *_BROKEN}, sentence_by_sentence),
    Remedy({"new names"}, substitute_names),
    Remedy({"value"}, partial(decode_again, rewrite=rewrites.with_plain_values)),
    Remedy(
        {*_BROKEN, "unsure", "untranslated"},
        partial(decode_again, rewrite=rewrites.as_a_sentence, beam=_BEAM),
    ),
    Remedy(_MISLED, without_memory),
    Remedy(_BROKEN, partial(clause_by_clause, fewest_words=_LONG_SENTENCE)),
    Remedy(_BROKEN, partial(decode_again, rewrite=rewrites.as_a_sentence, alone=True, beam=_BEAM)),
    Remedy(_BROKEN, partial(decode_again, rewrite=rewrites.in_lower_case, alone=True, beam=_BEAM)),
    Remedy({"value"}, partial(decode_again, rewrite=rewrites.with_masked_values, alone=True)),
    Remedy(_BROKEN, partial(decode_again, alone=True, beam=_BEAM)),
    Remedy(_BROKEN, clause_by_clause),
    Remedy({"identifier"}, _with_masked_identifiers),
    Remedy({"identifier"}, partial(_with_masked_identifiers, alone=True)),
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
    loop.decode(retries)
    return list(zip(hypotheses, retries, strict=True))


def _in_parts(failing: list[Hypothesis], loop: Retrier, split: Callable[[str], list[str]]) -> None:
    tries = [
        (hypothesis, [loop.retry(hypothesis, text, look_up=True) for text in texts])
        for hypothesis in failing
        if not hypothesis.sentences and len(texts := split(hypothesis.source)) > 1
    ]
    loop.run([part for _, parts in tries for part in parts])
    for hypothesis, parts in tries:
        text = join_parts([part.text for part in parts], loop.job.languages[1])
        joined = Hypothesis(hypothesis.unit, hypothesis.source, text, "model")
        joined.sentences = [leaf for part in parts for leaf in part.sentences or [part]]
        _adopt_if_better(hypothesis, joined, loop)


def _adopt_if_better(hypothesis: Hypothesis, retry: Hypothesis, loop: Retrier) -> None:
    candidate = dataclasses.replace(hypothesis)
    candidate.adopt(retry)
    loop.check([candidate])
    if _gravity(candidate) < _gravity(hypothesis):
        hypothesis.adopt(candidate)


def _gravity(hypothesis: Hypothesis) -> tuple[float, ...]:
    """Fatal findings first. Terms and masks have remedies of their own, which come later."""
    findings = [each for each in hypothesis.findings if each.kind not in _LATER]
    kinds, fatal = {each.kind for each in findings}, sum(each.fatal for each in findings)
    surprise = hypothesis.surprise if "unsure" in kinds else 0
    return bool(kinds & _GARBAGE), fatal, "lost sentence" in kinds, len(findings), surprise
