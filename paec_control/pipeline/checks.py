"""The checks. Each is a pure function of a source, its output and its nearest match.

A new kind of error gets a check here, and its finding is named by the remedies that may help.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from paec_control.pipeline.hypotheses import Hypothesis, Span
from paec_control.text.boundaries import count_words
from paec_control.text.chatter import answers_question
from paec_control.text.fuzzy_repair import (
    changed_words,
    is_near,
    is_related,
    is_small_change,
    keeps_order,
)
from paec_control.text.garbage import check_garbage
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.markup.unmasking import is_wordless, unmask
from paec_control.text.negation import check_negation, keeps_polarity
from paec_control.text.oov.letters import check_letters
from paec_control.text.punctuation import check_punctuation, marks_of
from paec_control.text.sentences import most_sentences, split_sentences
from paec_control.text.terms import Glossary
from paec_control.text.values.comparison import check_dates, check_values
from paec_control.text.verbatim import lost_identifiers
from paec_control.text.word_masks import hidden
from paec_control.types import Finding, Term

# Nats of surprise: so many, and so many more for each piece of the source.
_UNSURE, _MADE_UP = (2.5, 0.7), (6.0, 2.0)
_LONGEST_LABEL = 12  # pieces
_TELLING_WORDS = 6  # so long a text is not nearly the same as another by chance


class Job(NamedTuple):
    """What holds for every segment."""

    languages: tuple[str, str]
    glossary: Glossary
    repairs_fuzzy_matches: bool


def garbage(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    if hypothesis.is_decoded:
        found = check_garbage(*_without_masks(hypothesis), job.languages)
        if hypothesis.is_cut_off and not any(finding.fatal for finding in found):
            found = [Finding("length", "it ran on to the length limit", fatal=True)]
        yield from found


def improbable(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """Text that is made up has a low probability for the length of its source."""
    if not (hypothesis.is_decoded and hypothesis.confidence):
        return
    surprise, length = hypothesis.surprise, len(hypothesis.pieces or ())
    if surprise > _MADE_UP[0] + _MADE_UP[1] * length:
        yield Finding("unrelated", "the model seems to have made it up", fatal=True)
    elif length <= _LONGEST_LABEL and surprise > _UNSURE[0] + _UNSURE[1] * length:
        yield Finding("unsure", "the model is unsure of this label")


def borrowed(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """Retrieval can write out a stored translation that the model would never have chosen."""
    sources, confidence = hypothesis.stored_sources, hypothesis.confidence
    if not (hypothesis.is_decoded and sources and confidence):
        return
    is_forced = -sum(confidence.own) > _MADE_UP[0] + _MADE_UP[1] * len(hypothesis.pieces or ())
    if is_forced and not any(is_related(source, hypothesis.source) for source in sources):
        yield Finding("unrelated", "it is the stored translation of other text", fatal=True)


def chatter(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    if not (hypothesis.is_decoded and hypothesis.answer):
        return
    source, language = hypothesis.source, job.languages[1]
    # A memory may turn such questions into headings. The model's own test then decides.
    has_precedent = any(
        answers_question(shown.source, shown.target, language) and is_near(shown.source, source)
        for shown in hypothesis.shown
    )
    if answers_question(source, hypothesis.answer, language) and not has_precedent:
        yield Finding("unrelated", "it answers the source's question", fatal=True)
    elif hypothesis.chatter:
        yield Finding("unrelated", hypothesis.chatter, fatal=True)


def copied_example(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """A chat model may repeat an answer from its prompt. For a source that differs in a word or
    two that can be right, and `copied_match` has the say."""
    source, text = hypothesis.source, hypothesis.text
    for shown in hypothesis.shown if hypothesis.is_decoded else ():
        is_alike = shown.segment is not None and is_near(shown.source, source)
        if not changed_words(shown.source, source) or (
            is_alike and is_small_change(shown.source, source)
        ):
            continue
        is_long = count_words(text) >= _TELLING_WORDS
        is_near_copy = is_long and is_small_change(shown.target, text)
        if not changed_words(shown.target, text) or (
            is_near_copy and not is_related(shown.source, source)
        ):
            yield Finding("unrelated", "it is a copy of an example in the prompt", fatal=True)


def values(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    if hypothesis.is_decoded:
        yield from check_values(*_without_masks(hypothesis), job.languages)
        yield from check_dates(hypothesis.source, job.languages[0])


def letters(hypothesis: Hypothesis, job: Job) -> list[Finding]:
    return check_letters(hypothesis.source, hypothesis.text) if hypothesis.is_decoded else []


def identifiers(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    if hypothesis.is_decoded:
        for name in lost_identifiers(hypothesis.source, hypothesis.text):
            yield Finding("identifier", f"the name “{name[0]}” was changed")


def punctuation(hypothesis: Hypothesis, job: Job) -> list[Finding]:
    return check_punctuation(hypothesis.source, hypothesis.text) if hypothesis.is_decoded else []


def negation(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """With a fuzzy match, retrieval can skip a negation that the source adds, or keep one."""
    source, text, match = hypothesis.source, hypothesis.text, _near_match(hypothesis)
    if match and keeps_polarity(source, text, match, job.languages):
        is_certain = hypothesis.follows_memory and is_small_change(match[0], source)
        yield Finding(
            "negation", "it is negated as a similar source is, not as this", fatal=is_certain
        )
    elif hypothesis.is_decoded:
        yield from check_negation(source, text, job.languages)


def copied_match(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """A fuzzy match's translation has missed what differs from that match."""
    match = _near_match(hypothesis)
    if not (match and hypothesis.follows_memory) or hypothesis.adapted:
        return
    source, text = hypothesis.source, hypothesis.text
    if keeps_order(source, text, match):
        yield Finding("roles", "it has the word order of a source with other roles", fatal=True)
    elif changed_words(match[1], text):
        return
    elif is_small_change(match[0], source):
        yield Finding("copied match", "it is the translation of a slightly different source")
    elif marks_of(source) != marks_of(match[0]) and marks_of(text) == marks_of(match[1]):
        yield Finding("punctuation", "it has the punctuation of a different source")


def lost_sentence(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    if hypothesis.is_decoded:
        count = len(split_sentences(hypothesis.source, job.languages[0]))
        if count > 1 and count > most_sentences(hypothesis.text, job.languages[1]):
            yield Finding("lost sentence", "it has fewer sentences than the source")


def parts(hypothesis: Hypothesis, job: Job) -> list[Finding]:
    """What was translated in parts has their findings."""
    own = hypothesis.clauses if isinstance(hypothesis, Span) else []
    return [finding for part in (*hypothesis.sentences, *own) for finding in part.findings]


def new_names(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """A fuzzy match that differs only in names can be used if the model leaves them as they are."""
    if hypothesis.pieces and hypothesis.adapted:
        yield Finding("new names", "a name differs from the fuzzy match's")


def glossary(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    """An exact match wins over the glossary, since a person approved it."""
    if hypothesis.how != "exact" and (missed := missed_terms(hypothesis, job)):
        yield Finding("glossary", f"it lacks the term “{min(missed).target}”")


def masks(hypothesis: Hypothesis, job: Job) -> Iterator[Finding]:
    if not isinstance(hypothesis, Span) or hypothesis.is_hint or hypothesis.unmasked is not None:
        return
    masked, by_model = hypothesis.masked, hypothesis.how == "model"
    text, faults = unmask(masked, hypothesis.text)
    if masked.masks and by_model and is_wordless(masked, text):
        yield Finding("only masks", "it has nothing but markup", fatal=True)
    elif masked.marked.swaps_arguments(text):
        yield Finding(
            "order", "its placeholders changed places, and cannot be numbered", fatal=True
        )
    elif faults and (masked.marked.marks or by_model):
        yield Finding("masks", "markup was lost, repeated or invented")


CHECKS: tuple[Callable[[Hypothesis, Job], Iterable[Finding]], ...] = (
    chatter,
    copied_example,
    garbage,
    improbable,
    borrowed,
    values,
    letters,
    identifiers,
    negation,
    copied_match,
    punctuation,
    lost_sentence,
    parts,
    new_names,
    glossary,
    masks,
)


def findings_of(hypothesis: Hypothesis, job: Job) -> list[Finding]:
    """Of all the checks. Most look only at a hypothesis that `is_decoded`."""
    return list(dict.fromkeys(finding for check in CHECKS for finding in check(hypothesis, job)))


def missed_terms(hypothesis: Hypothesis, job: Job) -> set[Term]:
    return {term for term in hypothesis.terms if not job.glossary.honours(hypothesis.text, term)}


def _without_masks(hypothesis: Hypothesis) -> tuple[str, str]:
    """The source and the output. Masks have a check of their own."""
    return hidden(hypothesis.source, hypothesis.masks), hidden(hypothesis.text, hypothesis.masks)


def _near_match(hypothesis: Hypothesis) -> tuple[str, str] | None:
    """Its source and target with masks, if it is like enough to lead the model."""
    if not (hypothesis.is_decoded and hypothesis.fuzzy_match):
        return None
    match = keyed_texts(hypothesis.fuzzy_match[1])
    return match if is_near(match[0], hypothesis.source) else None
