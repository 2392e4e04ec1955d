"""A store's terms as plain data. docs/paec-terms.md lists the keys."""

from typing import Any

from paec_control.store.learned_terms import Cast, LearnedTerm, StoredTerms
from paec_control.store.segments import SegmentDatabase
from paec_control.store.termbase import Entry
from paec_control.text.markup.masking import keyed_source
from paec_control.text.terms import Glossary
from paec_control.types import Term

Json = dict[str, Any]
IN_USE = "glossary", "learned"
_STATUSES = (*IN_USE, "candidate", "withdrawn", "outranked", "rejected")
_MOST_CORRECTIONS = 5


def term_records(database: SegmentDatabase, terms: StoredTerms, everything: bool) -> list[Json]:
    """Those in use, or all; by status, then by source."""
    glossary, rejected = terms.termbase
    required = {entry.term for entry in glossary.values()}
    records = [entry_record(database, entry, "glossary") for entry in glossary.values()]
    learned = {each.key: each for each in (terms.learned if everything else terms.in_use)}
    records += (learned_record(database, t) for t in learned.values() if t.term not in required)
    records += (
        entry_record(database, entry, "rejected")
        for key, entry in rejected.items()
        if everything and key not in learned and entry.term not in required
    )
    return sorted(records, key=lambda r: (_STATUSES.index(r["status"]), r["source"].casefold()))


def changed_records(before: StoredTerms, after: StoredTerms) -> list[Json]:
    """In short, the learned terms that came into use, gained confidence, or went out of use."""
    old, new = ({each.key: each for each in terms.learned} for terms in (before, after))
    were_used = {each.key: each.confidence for each in before.in_use}
    gains = [each for each in after.in_use if each.confidence > were_used.get(each.key, 0)]
    losses = [
        new.get(key) or old[key]._replace(status="withdrawn", confidence=0)
        for key in sorted(were_used.keys() - {each.key for each in after.in_use})
    ]
    return [
        {**each.term._asdict(), "status": each.status, "confidence": round(each.confidence, 2)}
        for each in gains + losses
    ]


def used_records(
    database: SegmentDatabase, terms: StoredTerms, glossary: Glossary, source: str, translation: str
) -> list[Json]:
    """The terms of `glossary` in `source`, each with the words of `translation` that honour it."""
    if not glossary:
        return []
    entries = {entry.term: entry for entry in terms.termbase.glossary.values()}
    learned = {each.term: each for each in terms.in_use}
    records, translation = [], keyed_source(translation)
    for term in dict.fromkeys(found.term for found in glossary.find(keyed_source(source))):
        if term in learned and glossary.is_learned(term):
            record = learned_record(database, learned[term])
        elif term in entries:
            record = entry_record(database, entries[term], "glossary")
        else:
            record = plain_record(term, "glossary")
        place = glossary.written(translation, term)
        records.append(record | {"written": place and translation[slice(*place)]})
    return records


def plain_record(term: Term, status: str) -> Json:
    return {
        **term._asdict(),
        "status": status,
        "confidence": None,
        "replaces": [],
        "support": 0,
        "against": 0,
        "corrections": [],
        "change": None,
        "origin": None,
        "time": None,
    }


def entry_record(database: SegmentDatabase, entry: Entry, status: str) -> Json:
    return plain_record(entry.term, status) | _change(database, entry.change)


def learned_record(database: SegmentDatabase, learned: LearnedTerm) -> Json:
    """The corrections that changed the word come before those that only kept it."""
    casts = sorted(learned.support, key=lambda cast: not cast.vote.replaced)
    corrections = (_correction(database, cast) for cast in casts[:_MOST_CORRECTIONS])
    return plain_record(learned.term, learned.status) | {
        "confidence": round(learned.confidence, 2),
        "replaces": learned.replaced,
        "support": len(learned.support),
        "against": len(learned.against),
        "corrections": list(filter(None, corrections)),
        **_change(database, casts[0].change),
    }


def _correction(database: SegmentDatabase, cast: Cast) -> Json | None:
    if not (segment := database.find(cast.segment)):  # it was removed this moment
        return None
    texts = {"id": cast.segment, "source": segment.source, "target": segment.target}
    return texts | _change(database, cast.change) | {"origin": segment.origin}


def _change(database: SegmentDatabase, change: int) -> Json:
    ((origin, time),) = database.rows("SELECT origin, time FROM changes WHERE id = ?", change)
    return {"change": change, "origin": origin, "time": time}
