"""What a store's history says about one slot: a source, with its context and plural form.

The history is a log of events, and the segments in use are what replaying it gives. To undo a
change is to replay without it.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from paec_control.store.database import Database

Action = Literal["put", "seen", "remove", "prune"]
"""The `put` events of one delivery replace the slot's translations. `seen` records a row that a
file held but that was not taken. `remove` takes a translation out and keeps it out. `prune` says
that a row has left its file."""
State = Literal["in use", "replaced", "removed", "pruned", "undone", "not taken"]

_SLOTS_AT_ONCE = 500


class Event(NamedTuple):
    id: int
    change: int
    delivery: int
    file: int | None
    """None for a correction or a removal."""
    action: Action
    identity: bytes
    date: str | None
    segment: int | None
    """Its row in the table of segments, if it has one now."""
    has_text: bool
    """False once it is purged."""


class Slot:
    """The outcome of `events`, but for those of the changes in `undone`."""

    def __init__(self, events: list[Event], undone: Collection[int]) -> None:
        self.events = events
        self.in_use: dict[bytes, Event] = {}
        """By identity."""
        self.author: int | None = None
        """The file that last put translations here."""
        self.is_cleared = False
        """A person has removed the last translation."""
        self.bases: dict[int, dict[bytes, Event]] = {}
        """What each file held here when it was last read."""
        self.is_removed: dict[bytes, bool] = {}
        self.ends: dict[int, tuple[State, int | None]] = {}
        """For each event that was in use, or not taken: what became of it, and by which change."""
        active = (event for event in events if event.change not in undone)
        for (_, action), group in itertools.groupby(active, lambda e: (e.delivery, e.action)):
            getattr(self, f"_{action}")(list(group))

    @property
    def is_corrected(self) -> bool:
        return any(event.file is None for event in self.in_use.values())

    @property
    def date(self) -> str:
        """The latest among the translations in use, or ""."""
        return max((event.date or "" for event in self.in_use.values()), default="")

    def other_holder(self, identity: bytes, file: int | None) -> Event | None:
        """The same translation in a file other than `file`."""
        others = (base.get(identity) for other, base in self.bases.items() if other != file)
        return next((event for event in others if event and event.has_text), None)

    def _put(self, events: list[Event]) -> None:
        self._hold(events)
        before, self.in_use = self.in_use, {}
        for event in events:
            self.is_removed[event.identity] = False
            if event.file is not None and event.identity in before:  # it keeps its first origin
                self.in_use[event.identity] = before.pop(event.identity)
            elif event.has_text:
                self.in_use[event.identity] = event
        self.ends |= {old.id: ("replaced", events[0].change) for old in before.values()}
        self.author, self.is_cleared = events[-1].file, not self.in_use

    def _seen(self, events: list[Event]) -> None:
        self._hold(events)
        self.ends |= {e.id: ("not taken", None) for e in events if e.identity not in self.in_use}

    def _remove(self, events: list[Event]) -> None:
        for event in events:
            self.is_removed[event.identity] = True
            if old := self.in_use.pop(event.identity, None):
                self.ends[old.id], self.is_cleared = ("removed", event.change), not self.in_use

    def _prune(self, events: list[Event]) -> None:
        for event in events:
            assert event.file is not None
            self.bases.get(event.file, {}).pop(event.identity, None)
            old = self.in_use.get(event.identity)
            if old is None or old.file != event.file:
                continue
            self.ends[old.id] = "pruned", event.change
            if heir := self.other_holder(event.identity, event.file):
                self.in_use[event.identity], self.author = heir, heir.file
            else:
                del self.in_use[event.identity]

    def _hold(self, events: list[Event]) -> None:
        # All that a store held before it kept a history counts as one delivery, of several files.
        for file in {event.file for event in events if event.file is not None}:
            self.bases[file] = {event.identity: event for event in events if event.file == file}


def undone_changes(database: Database) -> dict[int, int]:
    """Each change that does not count, with the change that undid it."""
    undone: dict[int, int] = {}
    undos = database.rows("SELECT id, undoes FROM changes WHERE undoes > 0")
    for undo, change in sorted(undos, reverse=True):
        if undo not in undone:
            undone.setdefault(change, undo)
    return undone


def replayed(
    database: Database, keys: Iterable[int], undone: Collection[int]
) -> Iterator[dict[int, Slot]]:
    """The slots with those keys, some hundreds at a time."""
    keys = iter(keys)
    while batch := list(itertools.islice(keys, _SLOTS_AT_ONCE)):
        events: dict[int, list[Event]] = {key: [] for key in batch}
        rows = database.rows(
            f"""SELECT slot, id, change, delivery, file, action, identity, date, segment,
                source IS NOT NULL
            FROM history WHERE slot IN ({marks(batch)}) ORDER BY id""",
            *batch,
        )
        for key, *fields in rows:
            events[key].append(Event(*fields))
        yield {key: Slot(own, undone) for key, own in events.items()}


def marks(values: Collection[object]) -> str:
    """The placeholders of an SQL list."""
    return ", ".join("?" * len(values))
