"""Reading new segments, before the store is locked.

A *delivery* is what arrives together: one file, or one call. Its translations of the same source,
context and plural form are alternatives.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from paec_control.errors import PaecError
from paec_control.files import is_stream
from paec_control.progress import counted, log
from paec_control.store.changes import STORED, storable
from paec_control.store.schema import slot_of
from paec_control.store.segments import SegmentDatabase, identity, loose_hash
from paec_control.types import Segment

_CACHE_KILOBYTES = 64_000


class Delivery(NamedTuple):
    segments: Iterable[Segment]
    is_file: bool = True
    """Otherwise they are corrections, or the pairs that a store is built from."""


@dataclass
class Received:
    """A delivery in the temporary table `incoming`."""

    number: int
    is_file: bool
    path: Path | None = None
    """None unless it can be read again."""
    digest: bytes = b""
    """As version 2 computed it."""
    size: int = 0


class Intake:
    """Reads the deliveries into a temporary table, so that a fault in one changes nothing.

    Args:
        description: what messages and the history call them.
        inputs: the paths that they were read from.
    """

    def __init__(
        self,
        database: SegmentDatabase,
        deliveries: Iterable[Delivery],
        description: str,
        inputs: Sequence[Path] = (),
    ) -> None:
        self.database, self.description, self.inputs = database, description, inputs
        self.received: list[Received] = []
        self._usable = self._one_sided = 0
        for schema in ("main", "temp"):  # the indexes of hashes are written at random places
            database.change(f"PRAGMA {schema}.cache_size = -{_CACHE_KILOBYTES}")
        database.change("DROP TABLE IF EXISTS temp.incoming")
        database.change(
            f"""CREATE TEMP TABLE incoming ({STORED}, slot INTEGER, delivery INTEGER, place,
                action, forced DEFAULT 0, UNIQUE (delivery, slot, identity))"""
        )
        insert = f"""REPLACE INTO incoming ({STORED}, slot, delivery, place)
            VALUES ({", ".join("?" * (len(Segment._fields) + 6))})"""
        with database.transaction():
            for number, delivery in enumerate(deliveries):
                received = Received(number, delivery.is_file)
                database.change_each(insert, self._rows(delivery, received))
                size = "SELECT count(*) FROM incoming WHERE delivery = ?"
                received.size = database.value(size, number)
                self.received += [received] if received.size else []
        kept = sum(received.size for received in self.received)
        if not kept:
            raise PaecError(f"{description}: no line has both a source and a translation")
        if self._one_sided:
            log.warning("Left out %s with text on one side only", counted(self._one_sided, "line"))
        if self._usable > kept:
            log.info("Left out %s", counted(self._usable - kept, "repeated segment"))

    def release(self) -> None:
        """Free the memory that it took, once its segments are in."""
        self.database.change("DROP TABLE temp.incoming")
        self.database.change("PRAGMA shrink_memory")

    def _rows(self, delivery: Delivery, received: Received) -> Iterator[Sequence[object]]:
        digest = hashlib.blake2b(digest_size=16)
        for place, segment in enumerate(delivery.segments):
            if not place and delivery.is_file and segment.origin:
                path = Path(segment.origin)
                received.path = None if is_stream(path) else path
            sides = bool(segment.source.strip()) + bool(segment.target.strip())
            self._usable += sides == 2
            self._one_sided += sides == 1
            if sides == 2:
                origin, context = storable(segment.origin), segment.context or None
                segment = segment._replace(origin=origin, context=context)
                hashes = loose_hash(segment.source), loose_hash(segment.target), identity(segment)
                digest.update(hashes[2] + (segment.date or "").encode())
                slot = slot_of(segment.source, context, segment.plural)
                yield *segment, *hashes, slot, received.number, place
        received.digest = digest.digest()
