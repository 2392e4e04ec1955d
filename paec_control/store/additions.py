"""Adding what an `Intake` has read: corrections, files that come for the first time or again, and
the files of a build. `merge` has the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paec_control.errors import RefusedCorrection
from paec_control.store import merge
from paec_control.store.changes import STORED, Draft, Kind
from paec_control.store.checks import NO_TEXT, fault_of
from paec_control.store.input_files import FileRegister, KnownFile
from paec_control.store.intake import Intake, Received
from paec_control.store.learned_terms import Vote, cast_votes
from paec_control.store.merge import Build, Offer, Verdict
from paec_control.store.report import Report, Row
from paec_control.store.segments import FIELDS
from paec_control.store.slots import Event, Slot, marks, replayed, undone_changes
from paec_control.types import Segment


@dataclass(frozen=True)
class Options:
    restore: bool = False
    """Also take what was removed, and a file's rows over whatever has replaced them."""
    force: bool = False
    """Also take translations that fail the checks."""
    prune: bool = False
    """Remove the rows that have left their file."""
    dry_run: bool = False
    learn: bool | None = None
    """Whether the new segments teach terms. By default they do, unless they are very many."""


class _Incoming(NamedTuple):
    rowid: int
    place: int
    identity: bytes
    was_removed: bool
    """Before the store kept a history."""
    segment: Segment


def add_segments(intake: Intake, options: Options, votes: Iterable[Vote] = ()) -> Report:
    """Once it returns they are on the disk, and serve as exact matches. `fill_keys` comes next.

    Args:
        votes: on terms. Only those of the segments that come into use are kept.

    Raises:
        RefusedCorrection: and then nothing is added.
    """
    kind: Kind = "import" if intake.received[0].is_file else "correction"
    with intake.database.writing(commit=not options.dry_run):
        report = _Addition(intake, options, kind, intake.database.folder).make()
        if report.change:
            cast_votes(intake.database, report.change, votes)
    return report


def add_to_build(intake: Intake, home: Path) -> Report:
    """Into a new database, or a copy of the store at `home`. The rows of earlier builds go, unless
    this one has them too."""
    with intake.database.writing():
        return _Addition(intake, Options(prune=True), "build", home).make()


class _Addition:
    def __init__(self, intake: Intake, options: Options, kind: Kind, home: Path) -> None:
        self._intake, self._database, self._options = intake, intake.database, options
        self._kind, self._home = kind, home
        self._draft = Draft(intake.database, kind, intake.description)
        self._undone = undone_changes(intake.database)
        self._build: Build | None = None
        self._report, self._has_refreshed = Report(), False

    def make(self) -> Report:
        database, files = self._database, self._identify()
        if self._kind == "build":
            named = [file.id for file in files if file]
            database.change_each("UPDATE files SET built = 1 WHERE id = ?", zip(named))
            self._build = Build(set(database.column("SELECT id FROM files WHERE built")))
        for received, file in zip(self._intake.received, files, strict=True):
            self._merge(received, file)
        for number in sorted(set(self._build.files) - self._build.merged) if self._build else ():
            self._merge(Received(-1, is_file=True), KnownFile(number, number))  # as if it is empty
        if not self._options.dry_run:
            self._report.change = self._draft.apply()
            if self._has_refreshed and not self._report.change and database.has_manifest():
                database.revise(database.manifest())
        self._report.rows.sort(key=lambda row: (row.origin, row.line))
        return self._report

    def _identify(self) -> list[KnownFile | None]:
        if self._kind == "correction":
            return [None] * len(self._intake.received)
        register = FileRegister(self._database, self._home)
        register.note_inputs(self._intake.inputs)
        return [register.identify(received) for received in self._intake.received]

    def _merge(self, received: Received, file: KnownFile | None) -> None:
        database, number = self._database, file and file.id
        came_before = database.rows("SELECT 1 FROM deliveries WHERE digest = ?", received.digest)
        actions, gone = [], list[int]()
        for slots, incoming in self._batches(received.number, number):
            for key, slot in slots.items():
                rows = self._not_removed(incoming[key], slot)
                verdict = self._verdict(rows, slot, file, bool(came_before))
                kept = self._checked(rows, slot) if verdict is Verdict.TAKE else rows
                if len(kept) < len(rows) and all(row.identity in slot.in_use for row in kept):
                    self._report.counts["unchanged"] += len(kept)
                    continue  # what the refused rows would have replaced stays, even with `prune`
                self._count(kept, slot, verdict)
                self._refresh(kept, slot, number)
                action = self._action(kept, slot, verdict, number)
                actions += [(action, row.rowid) for row in kept] if action else []
                if number and action != "put":
                    gone += self._left(incoming[key], slot, number)
            database.change_each("UPDATE incoming SET action = ? WHERE rowid = ?", actions)
            actions.clear()
        database.change(
            f"""INSERT INTO history (change, delivery, file, action, forced, slot, {STORED})
            SELECT ?, ?, ?, action, forced, slot, {STORED} FROM incoming
            WHERE delivery = ? AND action IS NOT NULL ORDER BY rowid""",
            self._draft.id,
            self._draft.next_delivery(),
            number,
            received.number,
        )
        self._draft.repeat(gone, "prune", number)
        if self._build and number:
            self._build.merged.add(number)

    def _batches(
        self, delivery: int, file: int | None
    ) -> Iterator[tuple[dict[int, Slot], dict[int, list[_Incoming]]]]:
        """The slots that the delivery has or that its file had, with the delivery's rows."""
        database = self._database
        keys = database.column(
            """SELECT slot FROM incoming WHERE delivery = ?
            UNION SELECT slot FROM history WHERE file = ?""",
            delivery,
            file,
        )
        for slots in replayed(database, map(int, np.fromiter(keys, np.int64)), self._undone):
            incoming = defaultdict(list)
            for key, rowid, place, identity, was_removed, *fields in database.rows(
                f"""SELECT slot, rowid, place, identity,
                    identity IN (SELECT identity FROM removed), {FIELDS}
                FROM incoming WHERE delivery = ? AND slot IN ({marks(slots)})""",
                delivery,
                *slots,
            ):
                incoming[key].append(
                    _Incoming(rowid, place, identity, was_removed, Segment(*fields))
                )
            yield slots, incoming

    def _not_removed(self, rows: list[_Incoming], slot: Slot) -> list[_Incoming]:
        if self._options.restore:
            return rows
        kept = [row for row in rows if not slot.is_removed.get(row.identity, row.was_removed)]
        self._report.counts["removed_before"] += len(rows) - len(kept)
        return kept

    def _verdict(
        self, rows: list[_Incoming], slot: Slot, file: KnownFile | None, came_before: bool
    ) -> Verdict:
        if not rows:
            return Verdict.LEAVE
        offer = Offer({row.identity for row in rows}, max(row.segment.date or "" for row in rows))
        if file is None:
            return merge.for_correction(offer, slot)
        if self._build:
            return merge.for_build(offer, slot, self._build)
        if self._options.restore:
            return Verdict.TAKE
        return merge.for_sync(offer, slot, file, came_before)

    def _checked(self, rows: list[_Incoming], slot: Slot) -> list[_Incoming]:
        """A build keeps a row with faulty markup if it is all there is for its source: its words
        still help the model."""
        faults = [None if row.identity in slot.in_use else fault_of(row.segment) for row in rows]
        is_all_there_is = bool(self._build) and not slot.in_use and all(faults)
        kept = []
        for row, fault in zip(rows, faults, strict=True):
            if fault and self._options.force:
                self._database.change("UPDATE incoming SET forced = 1 WHERE rowid = ?", row.rowid)
            elif fault and self._kind == "correction":
                raise RefusedCorrection(row.place, row.segment.source, fault)
            elif fault == NO_TEXT or (fault and not is_all_there_is):
                self._report.counts["refused"] += 1
                self._list("refused", row.segment, slot, fault)
                continue
            if fault:
                self._list("faulty", row.segment, slot, fault)
            kept.append(row)
        return kept

    def _count(self, rows: list[_Incoming], slot: Slot, verdict: Verdict) -> None:
        counts = self._report.counts
        for row in rows:
            if row.identity in slot.in_use:
                counts["unchanged"] += 1
            elif verdict is Verdict.LEAVE:
                counts["outdated"] += 1
            elif verdict is Verdict.CONFLICT:
                counts["conflicts"] += 1
                self._list("conflict", row.segment, slot)
            else:
                counts["added"] += 1
                if self._options.dry_run:
                    self._list("added", row.segment, slot)
        if verdict is Verdict.TAKE:
            counts["replaced"] += len(slot.in_use.keys() - {row.identity for row in rows})

    def _refresh(self, rows: list[_Incoming], slot: Slot, file: int | None) -> None:
        """A stored translation that comes again takes the later date, and its new place in its own
        file."""
        for row in rows:
            if not (event := slot.in_use.get(row.identity)):
                continue
            date = max(row.segment.date or "", event.date or "") or None
            fields: dict[str, Any] = {"date": date} if date != event.date else {}
            if file is not None and event.file == file:
                own = ("origin", "line", "source_pieces", "target_pieces")
                fields |= {name: getattr(row.segment, name) for name in own}
            if file is None and date != row.segment.date:  # it takes the stored one's place
                self._database.change(
                    "UPDATE incoming SET date = ? WHERE rowid = ?", date, row.rowid
                )
            if fields and self._update("history", event.id, fields):
                self._update("segments", event.segment, fields)
                self._has_refreshed = True

    def _update(self, table: str, number: int | None, fields: dict[str, Any]) -> int:
        names, values = f"({', '.join(fields)})", f"({marks(fields)})"
        return self._database.change(
            f"UPDATE {table} SET {names} = {values} WHERE id = ? AND {names} IS NOT {values}",
            *fields.values(),
            number,
            *fields.values(),
        )

    def _action(
        self, rows: list[_Incoming], slot: Slot, verdict: Verdict, file: int | None
    ) -> str | None:
        """What the history must record of these rows, if anything."""
        identities = {row.identity for row in rows}
        if file is None:
            is_news = not all(self._is_last_word(event) for event in slot.in_use.values())
        else:
            is_news = not identities <= slot.bases.get(file, {}).keys()
        if verdict is Verdict.TAKE:
            return "put" if is_news or identities != slot.in_use.keys() else None
        return "seen" if is_news and file is not None else None

    def _is_last_word(self, event: Event) -> bool:
        """Whether it is a correction that saving again would not strengthen: no later one is part
        of its source, or has its source as a part."""
        return event.file is None and not self._database.rows(
            """SELECT 1 FROM history AS own, history AS later
            WHERE own.id = ? AND later.change > own.change AND later.segment IS NOT NULL
                AND (instr(own.source, later.source) OR instr(later.source, own.source))
                AND own.source != later.source LIMIT 1""",
            event.id,
        )

    def _left(self, rows: list[_Incoming], slot: Slot, file: int) -> list[int]:
        """Report the file's rows that it no longer has. Returns the events to prune."""
        own = {key: event for key, event in slot.in_use.items() if event.file == file}
        events = slot.bases.get(file, {}) | own
        for row in rows:
            events.pop(row.identity, None)
        for identity, event in events.items():
            if identity in own and not slot.other_holder(identity, file):
                outcome: Any = "pruned" if self._options.prune else "left"
                self._report.counts[outcome] += 1
                if not self._build:
                    self._list(outcome, self._segment_of(event))
        return [event.id for event in events.values()] if self._options.prune else []

    def _list(
        self, outcome: Any, segment: Segment, slot: Slot | None = None, reason: str | None = None
    ) -> None:
        rivals = slot.in_use.values() if slot else ()
        rival = max(rivals, key=lambda event: (event.date or "", event.id), default=None)
        row = Row(
            outcome,
            source=segment.source,
            target=segment.target,
            context=segment.context,
            plural=segment.plural,
            origin=segment.origin,
            line=segment.line,
            stored=self._segment_of(rival).target if rival else None,
            reason=reason,
        )
        self._report.rows.append(row)

    def _segment_of(self, event: Event) -> Segment:
        select = f"SELECT {FIELDS} FROM history WHERE id = ?"
        return Segment(*self._database.rows(select, event.id)[0])
