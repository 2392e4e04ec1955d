"""Reading a store's history: the latest changes, and the versions of a source."""

from typing import NamedTuple

from paec_control.errors import PaecError, require_count, require_decoded
from paec_control.store.changes import Kind
from paec_control.store.segments import LAST_ID, SegmentDatabase, loose_hash
from paec_control.store.slots import State, replayed, undone_changes
from paec_control.text.normal_forms import normalise

_EXAMPLES = 3


class Change(NamedTuple):
    """What one command or call did."""

    id: int
    time: str | None
    """In UTC. None for what a store held before it kept a history."""
    kind: Kind
    origin: str
    added: int
    replaced: int
    removed: int
    undoes: int | None
    undone_by: int | None
    examples: list[dict[str, str]]
    """The source and target of its first few segments, or terms."""


class Version(NamedTuple):
    source: str
    target: str
    context: str | None
    plural: int | None
    origin: str
    line: int
    date: str | None
    """As its file gave it."""
    time: str | None
    """When it came into the store."""
    state: State
    change: int
    ended_by: int | None
    id: int | None
    """Of its segment, while it is in use."""


def latest_changes(
    database: SegmentDatabase, limit: int = 20, before: int | None = None
) -> list[Change]:
    """The newest first."""
    require_count("limit", limit)
    undone, changes = undone_changes(database), []
    rows = database.rows(
        """SELECT id, time, kind, origin, added, replaced, removed, undoes FROM changes
        WHERE id < ? ORDER BY id DESC LIMIT ?""",
        LAST_ID if before is None else min(before, LAST_ID),
        min(limit, LAST_ID),
    )
    for row in rows:
        pairs = database.rows(
            """SELECT source, target FROM history
            WHERE change = ?1 AND action != 'seen' AND source IS NOT NULL
            UNION ALL SELECT source, target FROM terms WHERE change = ?1 AND source IS NOT NULL
            LIMIT ?2""",
            row[-1] or row[0],
            _EXAMPLES,
        )
        examples = [{"source": source, "target": target} for source, target in pairs]
        changes.append(Change._make((*row, undone.get(row[0]), examples)))
    return changes


def change_by_id(database: SegmentDatabase, number: int) -> Change | None:
    found = latest_changes(database, 1, number + 1) if 0 < number < LAST_ID else []
    return found[0] if found and found[0].id == number else None


def slots_of(
    database: SegmentDatabase, source: str, context: str | None = None, plural: int | None = None
) -> list[int]:
    """Those that `source` has ever been in. A context of None is any, and "" is none."""
    if not (isinstance(source, str) and isinstance(context, str | None)):
        raise PaecError("a source and a context must each be one string")
    require_decoded("the source", source + (context or ""))
    rows = database.rows(
        """SELECT slot, source, context, plural FROM history
        WHERE source_hash = ? AND source IS NOT NULL""",
        loose_hash(source),
    )
    return sorted(
        {
            slot
            for slot, text, its_context, its_plural in rows
            if normalise(text) == normalise(source)
            and context in (None, its_context or "")
            and plural in (None, its_plural)
        }
    )


def versions_of(
    database: SegmentDatabase, source: str, context: str | None = None, plural: int | None = None
) -> list[Version]:
    """Every translation that `source` has had, the newest first."""
    undone, states = undone_changes(database), dict[int, tuple[State, int | None]]()
    for slots in replayed(database, slots_of(database, source, context, plural), undone):
        for slot in slots.values():
            puts = (e for e in slot.events if e.action == "put" and e.change in undone)
            states |= {event.id: ("undone", undone[event.change]) for event in puts}
            states |= slot.ends | {event.id: ("in use", None) for event in slot.in_use.values()}
    versions = []
    for event, (state, ended_by) in sorted(states.items(), reverse=True):
        rows = database.rows(
            """SELECT source, target, context, plural, origin, line, date,
                (SELECT time FROM changes WHERE id = change), change, segment
            FROM history WHERE id = ? AND source IS NOT NULL""",
            event,
        )
        for *fields, change, segment in rows:
            versions.append(Version._make((*fields, state, change, ended_by, segment)))
    return versions
