"""One target file in a run of `paec update`: what is due in it, and what people have reviewed."""

import functools
import gzip
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from paec._files import require_limits
from paec._project import Job
from paec_control.errors import PaecError
from paec_control.formats.blocks import read_blocks, suffix_of
from paec_control.formats.inputs import READERS
from paec_control.formats.kinds import (
    CATALOGS,
    PLAIN_TEXT,
    is_same_format,
    kind_of,
    open_document,
)
from paec_control.formats.ledger import Ledger, Refill, digest
from paec_control.formats.lock import Record
from paec_control.progress import log
from paec_control.store.segments import SegmentDatabase
from paec_control.text.normal_forms import normalise
from paec_control.types import Segment, Translation, Unit

_MOST_ALIKE = 100  # segments with one target


class Revision:
    """It reads the job's files as they are now, and writes nothing."""

    def __init__(
        self,
        job: Job,
        languages: tuple[str, str],
        record: Record,
        database: SegmentDatabase,
        refill: Collection[Refill],
        accept: bool,
    ) -> None:
        self.job, self.record, self._languages = job, record, languages
        self._kind = kind_of(job.source, languages[0]) or PLAIN_TEXT
        self._as_read = self._state()
        if not is_same_format(job.source, job.target):
            raise PaecError(f"{job.target} is of another kind than its source, {job.source}")
        self._exists = job.target.is_file() and bool(job.target.stat().st_size)
        if accept and self._kind in CATALOGS:
            raise PaecError(f"{job.target} has its own flag for review; accept its entries there")
        is_stale = functools.partial(_is_stale, database)
        self.ledger = Ledger(record.entries if self._exists else (), refill, accept, is_stale)
        earlier = job.target if self._exists and job.target != job.source else None
        self.document = open_document(
            self._kind, job.source, languages, job.encoding, earlier, self.ledger
        )
        require_limits(job.source, self.document.lines, self.document.units)
        self._output: tuple[bytes, Sequence[Translation]] | None = None

    @property
    def is_current(self) -> bool:
        """Whether nobody has saved either file since it was read."""
        return self._as_read == self._state()

    def reviewed(self) -> list[Segment]:
        """People's translations, for the source as it is."""
        if self._kind not in CATALOGS or not self._exists:
            return self.ledger.reviewed
        target = self.job.target
        with _quietly():  # what a catalog skips is no news here
            try:
                return list(
                    READERS[suffix_of(self.job.source)](target, self._languages, self.job.encoding)
                )
            except PaecError:  # it has nothing in this language yet, since it has been read
                return []

    def fill(self, found: dict[Unit, Translation]) -> Sequence[Translation]:
        """Makes the new content, once. `found` has a translation for each unit that is due."""
        if not self._output:
            self._output = self.document.filled([found[unit] for unit in self.document.units])
        return self._output[1]

    def new_content(self) -> bytes | None:
        """None if the file is to stay as it is."""
        assert self._output
        data, target = self._output[0], self.job.target
        if self._exists and data == b"".join(read_blocks(target)):
            return None
        return gzip.compress(data, 6, mtime=0) if target.suffix.lower() == ".gz" else data

    def new_record(self, memory: str) -> Record:
        """`memory` is the digest of the one that the new drafts were made with."""
        entries = self.ledger.entries
        if self._kind in CATALOGS:
            entries = sorted(set(entries))
        is_older = self.ledger.drafts or not self.document.units
        has_drafts = any(entry.is_ours for entry in entries)
        return Record(tuple(entries), (self.record.memory if is_older else memory) * has_drafts)

    def _state(self) -> str:
        files: list[Path] = [self.job.source, self.job.target]
        return digest(*(file.read_bytes() if file.is_file() else b"" for file in files))


def _is_stale(
    database: SegmentDatabase, units: Sequence[Unit], targets: Sequence[str], previous: str | None
) -> bool:
    """msgmerge and lupdate copy the translation of a similar source. One that differs from the
    memory's for that source is a person's work in progress."""
    if previous and not database.with_source(previous):
        return True
    own = {normalise(unit.text) for unit in units}

    def sources(target: str) -> set[str]:
        alike = (segment for _, segment in database.with_target(target, _MOST_ALIKE))
        return {normalise(s.source) for s in alike if normalise(s.target) == normalise(target)}

    found = [sources(target) for target in targets]
    return all(found) and bool(previous or set().union(*found) - own)


@contextmanager
def _quietly() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
