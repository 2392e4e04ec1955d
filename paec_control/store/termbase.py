"""The store's own glossary, and the terms that people have rejected.

Like the segments, both are what replaying a log gives, so a change to them can be undone.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from paec_control.store.changes import Draft
from paec_control.store.segments import SegmentDatabase
from paec_control.store.slots import undone_changes
from paec_control.text.normal_forms import text_hash
from paec_control.text.terms import is_case_sensitive, stems
from paec_control.types import Term


class Entry(NamedTuple):
    term: Term
    event: int
    change: int


class Termbase(NamedTuple):
    glossary: dict[int, Entry]
    """By `source_key`."""
    rejected: dict[int, Entry]
    """By `pair_key`."""

    @property
    def terms(self) -> list[Term]:
        return [entry.term for entry in self.glossary.values()]


class TermEvent(NamedTuple):
    action: Literal["put", "remove", "reject"]
    key: int
    term: Term


def source_key(term: Term) -> int:
    """Terms with the same one compete. Stores keep it, so it must not change."""
    return text_hash(term.source if is_case_sensitive(term) else term.source.casefold())


def pair_key(term: Term) -> int:
    """The same for most inflections of the target. Stores keep it, so it must not change."""
    return text_hash("\n".join([term.source.casefold(), *stems(term.target)]))


def read_termbase(database: SegmentDatabase) -> Termbase:
    termbase, undone = Termbase({}, {}), undone_changes(database)
    rows = database.rows("SELECT id, change, action, key, source, target FROM terms ORDER BY id")
    for event, change, action, key, source, target in rows:
        if change in undone:
            continue
        entries = termbase.rejected if action == "reject" else termbase.glossary
        entries.pop(key, None)
        if action != "remove" and source is not None:  # a purged term still ends the one before
            entries[key] = Entry(Term(source, target), event, change)
    return termbase


def record(database: SegmentDatabase, events: Iterable[TermEvent], by: str) -> int | None:
    """Within `writing`. Returns the change, or None if there are no events."""
    draft = Draft(database, "terms", by)
    database.change_each(
        "INSERT INTO terms (change, action, key, source, target) VALUES (?, ?, ?, ?, ?)",
        ((draft.id, action, key, *term) for action, key, term in events),
    )
    return draft.apply()
