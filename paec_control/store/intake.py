"""Taking new segments in: which of them stay out, and which stored ones they replace.

A *delivery* is what arrives together: one file, or one call. Its translations of the same source,
context and plural form are alternatives. Together they replace the stored ones, unless both have
dates and the stored ones are newer.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from paec_control.errors import PaecError
from paec_control.progress import counted, log
from paec_control.store.removal import tombstone
from paec_control.store.segments import FIELDS, SegmentDatabase, identity, loose_hash
from paec_control.text.normal_forms import normalise, text_hash
from paec_control.types import Segment

_STORED = f"{FIELDS}, source_hash, target_hash, identity"
_BATCH_SEGMENTS = 4096


class Delivery(NamedTuple):
    segments: Iterable[Segment]
    is_file: bool = True
    """A file that comes again changes nothing, whatever has been corrected since."""


class Added(NamedTuple):
    """Counts of segments."""

    added: int = 0
    replaced: int = 0
    """Stored ones that gave way."""
    unchanged: int = 0
    outdated: int = 0
    """Left out, as the store has a newer translation."""
    removed_before: int = 0
    """Left out, as they were removed once."""


class Intake:
    """Reads the deliveries into a temporary table, so that a fault in one changes nothing, and
    the store is not locked meanwhile."""

    def __init__(
        self, database: SegmentDatabase, deliveries: Iterable[Delivery], description: str
    ) -> None:
        self._database, self._digests = database, list[bytes | None]()
        self._usable = self._one_sided = 0
        for table in ("incoming", "rivals"):
            database.change(f"DROP TABLE IF EXISTS temp.{table}")
        database.change(
            f"CREATE TEMP TABLE incoming ({_STORED}, slot, delivery, UNIQUE (delivery, identity))"
        )
        database.change("CREATE TEMP TABLE rivals (id INTEGER PRIMARY KEY, identity, date, slot)")
        marks = ", ".join("?" * (len(Segment._fields) + 5))
        with database.transaction():
            for delivery in deliveries:
                database.change_each(
                    f"REPLACE INTO incoming VALUES ({marks})", self._rows(delivery)
                )
        kept = database.value("SELECT count(*) FROM incoming")
        if not kept:
            raise PaecError(f"{description}: no line has both a source and a translation")
        if self._one_sided:
            log.warning("Left out %s with text on one side only", counted(self._one_sided, "line"))
        if self._usable > kept:
            log.info("Left out %s", counted(self._usable - kept, "repeated segment"))

    def merge(self, restore: bool = False) -> Added:
        """Within `writing`. With `restore`, earlier removals and deliveries are no obstacle."""
        counts = Counter[str]()
        for number, digest in enumerate(self._digests):
            counts.update(self._merge(number, digest, restore)._asdict())
        return Added(**counts)

    def _rows(self, delivery: Delivery) -> Iterator[Sequence[object]]:
        digest, number = hashlib.blake2b(digest_size=16), len(self._digests)
        for segment in delivery.segments:
            sides = bool(segment.source.strip()) + bool(segment.target.strip())
            self._usable += sides == 2
            self._one_sided += sides == 1
            if sides == 2:
                # A file's name need not be valid UTF-8, but SQLite's text must.
                origin = segment.origin.encode(errors="replace").decode()
                segment = segment._replace(origin=origin, context=segment.context or None)
                hashes = loose_hash(segment.source), loose_hash(segment.target), identity(segment)
                digest.update(hashes[2] + (segment.date or "").encode())
                yield *segment, *hashes, _slot(segment), number
        self._digests.append(digest.digest() if delivery.is_file else None)

    def _merge(self, number: int, digest: bytes | None, restore: bool) -> Added:
        database, own = self._database, f"incoming WHERE delivery = {number}"

        def drop(condition: str) -> int:
            return database.change(f"DELETE FROM {own} AND {condition}")

        if restore:
            database.change(f"DELETE FROM removed WHERE identity IN (SELECT identity FROM {own})")
        removed = drop("identity IN (SELECT identity FROM removed)")
        known = digest and not database.change(
            "INSERT OR IGNORE INTO deliveries VALUES (?)", digest
        )
        stored = "identity IN (SELECT identity FROM segments)"
        if known and not restore:
            return Added(unchanged=drop(stored), outdated=drop("1"), removed_before=removed)

        self._find_rivals(own)
        older = f"""slot IN (
            SELECT slot FROM (SELECT slot, max(date) AS new FROM {own} GROUP BY slot)
            JOIN (SELECT slot, max(date) AS old FROM rivals GROUP BY slot) USING (slot)
            WHERE old > new
        )"""
        database.change(f"DELETE FROM rivals WHERE slot NOT IN (SELECT slot FROM {own})")
        unchanged = database.value(f"SELECT count(*) FROM {own} AND {stored}")
        before = database.value(f"SELECT count(*) FROM {own}")
        drop(older)
        losers = database.column(
            f"""SELECT id FROM rivals WHERE slot IN (SELECT slot FROM {own})
            AND identity NOT IN (SELECT identity FROM {own})"""
        )
        replaced = tombstone(database, list(losers))
        database.change(
            f"""UPDATE segments SET date = new.date FROM (SELECT identity, date FROM {own}) AS new
            WHERE segments.identity = new.identity AND new.date > coalesce(segments.date, '')"""
        )
        drop(stored)
        last = database.last_id()
        added = database.change(
            f"INSERT INTO segments ({_STORED}) SELECT {_STORED} FROM {own} ORDER BY rowid"
        )
        database.change("INSERT INTO unkeyed SELECT id FROM segments WHERE id > ?", last)
        return Added(added, replaced, unchanged, before - unchanged - added, removed)

    def _find_rivals(self, own: str) -> None:
        """The stored segments that may have a source of the delivery's."""
        database = self._database
        database.change("DELETE FROM rivals")
        database.change(
            f"""INSERT INTO rivals SELECT id, identity, date, NULL FROM segments
            WHERE source_hash IN (SELECT source_hash FROM {own})"""
        )
        batch, last = "id IN (SELECT id FROM rivals WHERE id > ? ORDER BY id LIMIT ?)", 0
        while found := database.select(f"{batch} ORDER BY id", last, _BATCH_SEGMENTS):
            slots = ((_slot(segment), number) for number, segment in found)
            database.change_each("UPDATE rivals SET slot = ? WHERE id = ?", slots)
            last = found[-1][0]


def _slot(segment: Segment) -> int:
    return text_hash(f"{normalise(segment.source)}\n{segment.plural}\n{segment.context or ''}")
