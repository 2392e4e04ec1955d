"""What people decide about terms: to add, accept, reject or remove them. Each is a change."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from paec_control.errors import PaecError
from paec_control.progress import quoted
from paec_control.store.learned_terms import StoredTerms, read_terms
from paec_control.store.segments import SegmentDatabase
from paec_control.store.termbase import TermEvent, pair_key, record, source_key
from paec_control.text.normal_forms import normalise
from paec_control.types import Term

LONGEST_TERM = 500  # characters


class BadTerm(PaecError):
    """There is no such term, or the text cannot be one."""


class Decision(NamedTuple):
    change: int | None
    """None if all was so already."""
    terms: list[Term]
    """Those that it changed."""

    def as_dict(self) -> dict[str, Any]:
        return {"change": self.change, "terms": [term._asdict() for term in self.terms]}


def add(database: SegmentDatabase, terms: Sequence[Term], by: str) -> Decision:
    """Each replaces the glossary's term for its source."""
    with database.writing():
        return _made(database, _puts(read_terms(database), map(_checked, terms)), by)


def accept(database: SegmentDatabase, source: str | None, target: str | None, by: str) -> Decision:
    """Put a learned term into the glossary, as `target` if that is given. With no `source`, all
    the learned terms in use."""
    with database.writing():
        stored = read_terms(database)
        if source is None:
            chosen = [each.term for each in stored.in_use]
        elif target is not None:
            chosen = [_checked(Term(source, target))]
        else:
            chosen = [_only(_likeliest(stored, source), source, "learned term")]
        return _made(database, _puts(stored, chosen), by)


def reject(database: SegmentDatabase, source: str, target: str | None, by: str) -> Decision:
    """The term leaves the glossary, and is neither learned nor mined again."""
    with database.writing():
        stored = read_terms(database)
        if target is not None:
            term = _checked(Term(source, target))
        else:
            named = _named(stored.termbase.terms, source) or _likeliest(stored, source)
            term = _only(named, source, "term")
        return _made(database, [*_removals(stored, term), *_rejections(stored, term)], by)


def remove(database: SegmentDatabase, source: str, by: str) -> Decision:
    """From the glossary. If corrections taught it too, that is rejected, or it would stay."""
    with database.writing():
        stored = read_terms(database)
        term = _only(_named(stored.termbase.terms, source), source, "term in its glossary")
        is_learned = any(pair_key(each.term) == pair_key(term) for each in stored.learned)
        rejections = _rejections(stored, term) if is_learned else []
        return _made(database, [*_removals(stored, term), *rejections], by)


def _made(database: SegmentDatabase, events: Iterable[TermEvent], by: str) -> Decision:
    events = list(events)
    terms = list(dict.fromkeys(event.term for event in events))
    return Decision(record(database, events, by), terms)


def _puts(stored: StoredTerms, terms: Iterable[Term]) -> Iterator[TermEvent]:
    first: dict[int, Term] = {}
    for term in terms:
        first.setdefault(source_key(term), term)
    for key, term in first.items():
        if not (entry := stored.termbase.glossary.get(key)) or entry.term != term:
            yield TermEvent("put", key, term)


def _removals(stored: StoredTerms, term: Term) -> list[TermEvent]:
    entry = stored.termbase.glossary.get(key := source_key(term))
    is_there = entry is not None and pair_key(entry.term) == pair_key(term)
    return [TermEvent("remove", key, entry.term)] if entry and is_there else []


def _rejections(stored: StoredTerms, term: Term) -> list[TermEvent]:
    """A learned term keeps the key of the form in which it was first seen."""
    keys = {each.key for each in stored.learned if pair_key(each.term) == pair_key(term)}
    new = {pair_key(term), *keys} - stored.termbase.rejected.keys()
    return [TermEvent("reject", key, term) for key in sorted(new)]


def _likeliest(stored: StoredTerms, source: str) -> list[Term]:
    """The learned term in use; or else the candidates; or else any."""
    groups = (
        _named([each.term for each in stored.learned if status in (each.status, None)], source)
        for status in ("learned", "candidate", None)
    )
    return next(filter(None, groups), [])


def _named(terms: list[Term], source: str) -> list[Term]:
    source = _text(source)
    alike = [term for term in terms if term.source.casefold() == source.casefold()]
    return [term for term in alike if term.source == source] or alike


def _only(terms: list[Term], source: str, kind: str) -> Term:
    if not terms:
        raise BadTerm(f"the store has no {kind} for {quoted(source)}")
    if len(terms) > 1:
        listed = ", ".join(f"{quoted(term.source)} → {quoted(term.target)}" for term in terms)
        raise BadTerm(f"{quoted(source)} may be any of {listed}; name one, with its target")
    return terms[0]


def _checked(term: Term) -> Term:
    source, target = _text(term.source), _text(term.target)
    if not source:
        raise BadTerm("a term's source is blank")
    return Term(source, target or source)


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise BadTerm(f"a term must be a string, got {text!r:.60}")
    if len(text := normalise(text)) > LONGEST_TERM:
        raise BadTerm(f"the term {quoted(text)} is longer than {LONGEST_TERM} characters")
    kinds = set(map(unicodedata.category, text))
    if kinds & {"Cc", "Cs"} or kinds == {"Cf"} or {"\ufffe", "\uffff"} & set(text):
        raise BadTerm(f"the term {quoted(text)} has characters that are not text")
    return text
