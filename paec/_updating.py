"""`paec update`: for each language, learn what people have reviewed, then translate what is due."""

import functools
import hashlib
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from paec._memories import Memory
from paec._project import Job, Project
from paec._revisions import Revision
from paec._summary import Summary
from paec._upkeep import PATIENCE_SECONDS
from paec_control.errors import PaecError
from paec_control.files import replacing
from paec_control.formats.ledger import Refill, digest
from paec_control.formats.lock import Lock
from paec_control.languages import is_language
from paec_control.progress import progress_bar
from paec_control.store.additions import Options, add_segments
from paec_control.store.intake import Delivery
from paec_control.store.segments import SegmentDatabase, identity
from paec_control.types import Segment, Translation, Unit

if TYPE_CHECKING:
    from paec._engine import Engine

_UNITS_AT_ONCE = 2048  # files are written after about so many, so that a stopped run keeps them


def update(
    project: Project,
    languages: Collection[str],
    check: bool = False,
    accept: Collection[Path] = (),
    **decoding: Any,
) -> list[Summary]:
    """Every file is read before any is written. With `check`, nothing is.

    Args:
        accept: target files whose drafts and outdated translations a person has reviewed.
        decoding: as for `Engine`.
    """
    with ExitStack() as stack:
        if not check:
            stack.enter_context(_turn(project.folder))
        lock = Lock(project.folder)
        runs = [
            stack.enter_context(closing(_Run(project, language, lock, accept, decoding)))
            for language in languages
        ]
        last: list[Engine] = []
        for run in runs:
            if check:
                run.check()
            else:
                last = run.carry_out(beside=last) or last
    return [run.summary for run in runs]


def _turn(folder: Path) -> Any:
    """Two runs at once would take each other's drafts for people's translations."""
    name = f"paec-update-{digest(bytes(folder.resolve()))}.lock"
    try:
        return FileLock(Path(tempfile.gettempdir(), name)).acquire(blocking=False)
    except Timeout:
        raise PaecError(f"another paec update is running in {folder.resolve()}") from None


class _Reviewed(Memory):
    """Each target file's reviewed translations, to be synced as that file. Unlike the files that
    `paec add` reads, they do not become inputs, which no command may write."""

    def __init__(self, files: Sequence[Sequence[Segment]]) -> None:
        super().__init__([], "paec update")
        self._files = files

    def deliveries(self, languages: tuple[str, str], encoding: str) -> list[Delivery]:
        return [Delivery(segments) for segments in self._files]


class _Run:
    """One language."""

    def __init__(
        self,
        project: Project,
        language: str,
        lock: Lock,
        accept: Collection[Path],
        decoding: dict[str, Any],
    ) -> None:
        self._language, self._lock, self._decoding = language, lock, decoding
        self._store, self._refill, self._accept = project.stores[language], project.refill, accept
        self._opened: Engine | None = None
        self._beside: list[Engine] = []
        self.summary = Summary(language)
        with ExitStack() as stack:
            self._database = stack.enter_context(closing(SegmentDatabase.open(self._store)))
            self._database.patience = PATIENCE_SECONDS
            source, target = self._database.manifest().model.languages
            if not is_language(language, target):
                raise PaecError(f"{self._store} translates into {target}, not into {language}")
            self._languages = source, language
            refill = self._refill - {"drafts"}
            self._revisions = [self._read(job, refill) for job in project.jobs[language]]
            stack.pop_all()

    def check(self) -> None:
        self._learn(is_dry=True)
        for revision in self._with_refills():
            units = revision.document.units
            if not units:
                revision.fill({})
            if units or revision.new_content() is not None:
                self.summary.note_due(revision)
            self.summary.note_state(revision)

    def carry_out(self, beside: list["Engine"]) -> list["Engine"]:
        """`beside` may lend its model. Returns this language's engine, if it loaded one."""
        self._beside += beside
        self._learn(is_dry=False)
        revisions, found = self._with_refills(), dict[Unit, Translation]()
        total = len({unit for revision in revisions for unit in revision.document.units})
        with progress_bar(
            f"Translating into {self._language}", total, "segments", total > 0
        ) as bar:
            for batch in _batches(revisions):
                self._translate(batch, found, bar.update)
                # Somebody may have saved a file meanwhile, as the last language does a catalog.
                batch = [r if r.is_current else self._read(r.job, r.ledger.refill) for r in batch]
                self._translate(batch, found, lambda units: None)
                self._write(batch, found)
        engines = [self._opened] if self._opened and self._opened._host else []
        self.close()
        return engines

    def close(self) -> None:
        """Lets go of the models too, so that ten languages do not hold ten."""
        if self._opened:
            self._opened.close()
        self._opened, self._revisions = None, []
        self._beside.clear()
        self._database.close()

    @property
    def _engine(self) -> "Engine":
        if not self._opened:
            from paec._engine import Engine

            self._opened = Engine(
                self._store, defers_model=True, beside=self._beside, **self._decoding
            )
        return self._opened

    @functools.cached_property
    def _memory(self) -> str:
        """A digest of what the store holds, which is the same wherever it is built again."""
        database = self._database
        with database.transaction():
            summary = hashlib.blake2b(database.manifest().key_space.encode())
            for own in database.column("SELECT identity FROM segments ORDER BY identity"):
                summary.update(own)
            terms = database.rows("SELECT source, target FROM terms ORDER BY source, target")
        return digest(summary.digest(), repr(terms))

    def _read(self, job: Job, refill: Collection[Refill], accepts: bool = True) -> Revision:
        record = self._lock.record(self._language, job.target)
        accept = accepts and job.target.resolve() in self._accept
        return Revision(job, self._languages, record, self._database, refill, accept)

    def _learn(self, is_dry: bool) -> None:
        files = [_distinct(revision.reviewed()) for revision in self._revisions]
        if not any(files):
            return
        memory = _Reviewed(files)
        intake = memory.read(self._database, self._languages, "utf-8")
        report = add_segments(intake, Options(dry_run=True))
        if report.counts["added"] and not is_dry:
            report = self._engine.add_memory(memory, "utf-8", Options())
        self.summary.note_learning(report)

    def _with_refills(self) -> list[Revision]:
        """Drafts are due once the memory differs from the one that they were made with."""
        return [
            self._read(revision.job, self._refill)
            if "drafts" in self._refill
            and revision.ledger.drafts
            and revision.record.memory != self._memory
            else revision
            for revision in self._revisions
        ]

    def _translate(
        self, revisions: list[Revision], found: dict[Unit, Translation], advance: Any
    ) -> None:
        due = (unit for revision in revisions for unit in revision.document.units)
        units = [unit for unit in dict.fromkeys(due) if unit not in found]
        for start in range(0, len(units), _UNITS_AT_ONCE):
            some = units[start : start + _UNITS_AT_ONCE]
            found.update(zip(some, self._engine.translate(some, advance), strict=True))

    def _write(self, revisions: list[Revision], found: dict[Unit, Translation]) -> None:
        """The lock is saved first, so that no draft is ever on disk without its entry."""
        lock, language, changed = self._lock, self._language, {}
        for revision in revisions:
            revision.fill(found)
            record = revision.new_record(self._memory if revision.document.units else "")
            data = revision.new_content()
            lock.put(language, revision.job.target, record, is_written=data is None)
            if data is not None:
                changed[revision] = data, record
        lock.save()
        for revision, (data, record) in changed.items():
            revision.job.target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(revision.job.target) as file:
                file.write(data)
            lock.put(language, revision.job.target, record)
        lock.save()
        for revision in revisions:
            # The file is read again for its new line numbers.
            now = self._read(revision.job, (), accepts=False) if revision in changed else revision
            self.summary.note_work(revision, revision.fill(found), now, revision in changed)
            self.summary.note_state(now)


def _distinct(segments: list[Segment]) -> list[Segment]:
    """The last of each that comes twice, as the store would take it."""
    usable = (s for s in segments if s.source.strip() and s.target.strip())
    by_text = {identity(segment): segment for segment in usable}
    return list(by_text.values())


def _batches(revisions: list[Revision]) -> Iterator[list[Revision]]:
    batch, size = list[Revision](), 0
    for revision in revisions:
        batch.append(revision)
        size += len(revision.document.units)
        if size >= _UNITS_AT_ONCE or revision is revisions[-1]:
            yield batch
            batch, size = [], 0
