"""Making a change: its events go into the history, and then the segments follow."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from paec_control.store.schema import TABLES
from paec_control.store.segments import FIELDS, SegmentDatabase
from paec_control.store.slots import Action, replayed, undone_changes
from paec_control.text.normal_forms import normalise

Kind = Literal["build", "import", "correction", "removal", "purge", "terms", "undo"]
STORED = f"{FIELDS}, source_hash, target_hash, identity"
"""The columns that an event and a segment share."""


class Draft:
    """A change in the making, within `writing`. It counts once it is applied."""

    def __init__(self, database: SegmentDatabase, kind: Kind, origin: str) -> None:
        self._database, self._kind, self._origin = database, kind, storable(origin)
        self.id: int = database.value("SELECT coalesce(max(id), 0) + 1 FROM changes")

    def next_delivery(self) -> int:
        """A number that no event has as its `delivery` yet."""
        return self._database.value("SELECT coalesce(max(id), 0) + 1 FROM history")

    def repeat(self, events: Iterable[int], action: Action, file: int | None = None) -> None:
        """Record `action` on the translations of earlier events, as one delivery."""
        delivery = self.next_delivery()
        self._database.change_each(
            f"""INSERT INTO history (change, delivery, file, action, forced, slot, {STORED})
            SELECT ?, ?, ?, ?, forced, slot, {STORED} FROM history WHERE id = ?""",
            ((self.id, delivery, file, action, event) for event in events),
        )

    def apply(self, undoes: int | None = None) -> int | None:
        """Returns its id, or None if it is empty."""
        database = self._database
        events = (f"SELECT 1 FROM {log} WHERE change = ? LIMIT 1" for log in ("history", "terms"))
        if not (undoes or any(database.rows(query, self.id) for query in events)):
            return None
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        row = self.id, now, self._kind, self._origin, undoes
        database.change("INSERT INTO changes VALUES (?, ?, ?, ?, 0, 0, 0, ?)", *row)
        root = self.id
        while earlier := database.value("SELECT undoes FROM changes WHERE id = ?", root):
            root = earlier
        counts = _follow(database, root)
        added, replaced, removed = counts["added"], counts["replaced"], counts["removed"]
        database.change(
            "UPDATE changes SET added = ?, replaced = ?, removed = ? WHERE id = ?",
            added,
            replaced,
            removed,
            self.id,
        )
        if database.has_manifest():  # a new store has none yet
            manifest = database.manifest()
            database.revise(manifest, segments=manifest.segments + added - replaced - removed)
        return self.id


def storable(name: str) -> str:
    """A file's name need not be valid UTF-8, but SQLite's text must."""
    return name.encode(errors="replace").decode()


def tombstone(database: SegmentDatabase, ids: Sequence[int]) -> int:
    """Within `writing`: delete segments, and leave tombstones that hide their keys."""
    if not ids:
        return 0
    spellings = database.rows("SELECT rowid, letters_before, piece, letters_after FROM spellings")
    fragments = [(row, "".join(parts).replace("▁", "")) for row, *parts in spellings]
    for number in ids:
        # Its spellings were counted when it was keyed.
        if not database.change("DELETE FROM unkeyed WHERE segment = ?", number):
            target = normalise(database.value("SELECT target FROM segments WHERE id = ?", number))
            uses = ((target.count(part), row) for row, part in fragments if part in target)
            database.change_each("UPDATE spellings SET count = count - ? WHERE rowid = ?", uses)
        database.change("DELETE FROM segments WHERE id = ?", number)
        database.change("UPDATE history SET segment = NULL WHERE segment = ?", number)
        database.change("INSERT INTO tombstones VALUES (?)", number)
    database.change("DELETE FROM spellings WHERE count <= 0")
    return len(ids)


def forget_keys(database: SegmentDatabase) -> None:
    """Within `writing`, for a copy that is to get a new shard: no segment has keys."""
    for table in TABLES:
        if table.follows_model:
            database.change(f"DELETE FROM {table.name}")
    database.change("INSERT INTO unkeyed SELECT id FROM segments")


def _follow(database: SegmentDatabase, change: int) -> Counter[str]:
    """Make the segments what the history gives, in the slots that `change` has events in.

    A translation that comes back gets a new id and new keys, as caches know each id only once.
    """
    touched = database.column("SELECT DISTINCT slot FROM history WHERE change = ?", change)
    keys, counts = np.fromiter(touched, np.int64), Counter[str]()
    database.change("DROP TABLE IF EXISTS temp.arriving")
    database.change("CREATE TEMP TABLE arriving (event INTEGER PRIMARY KEY)")
    for slots in replayed(database, map(int, keys), undone_changes(database)):
        leaving, arriving = list[int](), list[int]()
        for slot in slots.values():
            before = {event.identity: event for event in slot.events if event.segment}
            leaving += (e.segment or 0 for e in before.values() if slot.in_use.get(e.identity) != e)
            arriving += (event.id for event in slot.in_use.values() if not event.segment)
            new = len(slot.in_use.keys() - before.keys())
            counts["added"] += new
            counts["replaced" if new else "removed"] += len(before.keys() - slot.in_use.keys())
        tombstone(database, leaving)
        database.change_each("INSERT INTO arriving VALUES (?)", zip(arriving))
    last, chosen = database.last_id(), "id IN (SELECT event FROM arriving)"
    database.change(
        f"INSERT INTO segments ({STORED}) SELECT {STORED} FROM history WHERE {chosen} ORDER BY id"
    )
    database.change(
        f"""UPDATE history SET segment = (SELECT id FROM segments WHERE identity = history.identity)
        WHERE {chosen}"""
    )
    database.change("INSERT INTO unkeyed SELECT id FROM segments WHERE id > ?", last)
    return counts
