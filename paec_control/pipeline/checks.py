"""The checks. Each is a pure function of a source, its output and its nearest match.

A new kind of error gets a check here, and its finding is named by the remedies that may help.
"""

from collections.abc import Callable
from typing import NamedTuple

from paec_control.pipeline.hypotheses import Hypothesis, Span
from paec_control.text.fuzzy_repair import changed_words, is_small_change
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.markup.unmasking import is_wordless, unmask
from paec_control.text.negation import misses_negation
from paec_control.text.sentences import split_sentences
from paec_control.text.terms import Glossary
from paec_control.types import Finding, Term


class Job(NamedTuple):
    """What holds for every segment."""

    languages: tuple[str, str]
    glossary: Glossary
    repairs_fuzzy_matches: bool


def negation(hypothesis: Hypothesis, job: Job) -> Finding | None:
    """With a fuzzy match, retrieval can skip a negation that the source adds, or keep one."""
    match = hypothesis.fuzzy_match
    if match and misses_negation(hypothesis.source, hypothesis.text, match[1], job.languages):
        return Finding("negation", "a negation differs from the source's")
    return None


def copied_match(hypothesis: Hypothesis, job: Job) -> Finding | None:
    """A fuzzy match's translation, word for word, has missed the words in which we differ."""
    is_decoded = hypothesis.how == "model" and not hypothesis.adapted
    if hypothesis.fuzzy_match and job.repairs_fuzzy_matches and is_decoded:
        source, target = keyed_texts(hypothesis.fuzzy_match[1])
        if not changed_words(target, hypothesis.text) and is_small_change(
            source, hypothesis.source
        ):
            return Finding("copied match", "it is the translation of a slightly different source")
    return None


def lost_sentence(hypothesis: Hypothesis, job: Job) -> Finding | None:
    if hypothesis.pieces and not hypothesis.sentences:
        count = len(split_sentences(hypothesis.source, job.languages[0]))
        if count > 1 and count > len(split_sentences(hypothesis.text, job.languages[1])):
            return Finding("lost sentence", "it has fewer sentences than the source")
    return None


def no_words(hypothesis: Hypothesis, job: Job) -> Finding | None:
    if (
        hypothesis.pieces
        and not hypothesis.sentences
        and not any(map(str.isalnum, hypothesis.text))
    ):
        return Finding("no words", "it has no words")
    return None


def new_names(hypothesis: Hypothesis, job: Job) -> Finding | None:
    """A fuzzy match that differs only in names can be used if the model leaves them as they are."""
    if hypothesis.pieces and hypothesis.adapted:
        return Finding("new names", "a name differs from the fuzzy match's")
    return None


def glossary(hypothesis: Hypothesis, job: Job) -> Finding | None:
    """An exact match wins over the glossary, since a person approved it."""
    if hypothesis.how != "exact" and (missed := missed_terms(hypothesis, job)):
        return Finding("glossary", f"it lacks the term “{min(missed).target}”")
    return None


def masks(hypothesis: Hypothesis, job: Job) -> Finding | None:
    if not isinstance(hypothesis, Span) or hypothesis.is_hint or hypothesis.unmasked is not None:
        return None
    masked, by_model = hypothesis.masked, hypothesis.how == "model"
    text, faults = unmask(masked, hypothesis.text)
    if masked.masks and by_model and is_wordless(masked, text):
        return Finding("only masks", "it has nothing but markup")
    if masked.marked.swaps_arguments(text):
        return Finding("order", "its placeholders changed places, and cannot be numbered")
    if faults and (masked.marked.marks or by_model):
        return Finding("masks", "markup was lost, repeated or invented")
    return None


CHECKS: tuple[Callable[[Hypothesis, Job], Finding | None], ...] = (
    negation,
    copied_match,
    lost_sentence,
    no_words,
    new_names,
    glossary,
    masks,
)


def missed_terms(hypothesis: Hypothesis, job: Job) -> set[Term]:
    return {term for term in hypothesis.terms if not job.glossary.honours(hypothesis.text, term)}
