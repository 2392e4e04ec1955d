"""The store's SQLite file, and the transactions that are its only commit point.

It keeps a rollback journal rather than a write-ahead log, so that a store on a read-only or
network disk opens, and no log holds on to text that was erased.
"""

import dataclasses
import math
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.store import schema
from paec_control.store.manifest import DATABASE, Manifest, damaged

_BUSY_SECONDS = 0.2  # SQLite's own wait cannot be interrupted, so it is short and repeated
_QUIET_SECONDS = 2


class Database:
    patience = math.inf
    """How many seconds to wait for another process."""

    def __init__(self, folder: Path, mode: str) -> None:
        self.folder = folder
        uri = (folder / DATABASE).resolve().as_uri()
        # SQLite takes no host, so that of a Windows share becomes a part of the path.
        address = f"{re.sub('^file://(?!/)', 'file:////', uri)}?mode={mode}"
        try:
            self._connection = sqlite3.connect(
                address,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        except sqlite3.Error as error:
            raise PaecError(f"cannot open {folder / DATABASE}: {error}") from error
        schema.define_functions(self._connection)
        self._file, self._was_old = self._file_at_path(), False

    @classmethod
    def create(cls, folder: Path) -> Self:
        database = cls(folder, "rwc")
        with database.writing():
            return database

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not folder.exists():
            raise PaecError(f"there is no store at {folder}; make one with paec build")
        if not (folder / DATABASE).is_file():
            raise PaecError(f"{folder} is not a store: it has no {DATABASE}")
        # A reader too, where it may write, since it rolls back what a killed writer left.
        database = cls(folder, "rw")
        try:
            database._was_old = database._update_views()
        except BaseException:
            database.close()
            raise
        return database

    def close(self) -> None:
        self._connection.close()

    def is_replaced(self) -> bool:
        """Whether a new build has taken the folder's place."""
        return self._file_at_path() not in (self._file, None)

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with self._explained():
            return self._execute(statement, values).fetchall()

    def stream(self, statement: str, *values: object) -> Iterator[tuple[Any, ...]]:
        """Writers wait until it has been read to the end."""
        with self._explained():
            yield from self._execute(statement, values)

    def column(self, statement: str, *values: object) -> Iterator[Any]:
        """A stream of each row's first value."""
        return (row[0] for row in self.stream(statement, *values))

    def value(self, statement: str, *values: object) -> Any:
        return self.rows(statement, *values)[0][0]

    def change(self, statement: str, *values: object) -> int:
        """Returns how many rows it changed."""
        with self._explained():
            return self._execute(statement, values).rowcount

    def change_each(self, statement: str, rows: Iterable[Iterable[object]]) -> None:
        with self._explained():
            self._connection.executemany(statement, map(tuple, rows))

    @contextmanager
    def transaction(self, begin: str = "BEGIN", commit: bool = True) -> Iterator[None]:
        """What is read inside is of one moment, and what is written counts only at the end."""
        self.change(begin)
        try:
            yield
            self.change("COMMIT" if commit else "ROLLBACK")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()

    @contextmanager
    def writing(self, commit: bool = True) -> Iterator[None]:
        """A transaction that no other writer overlaps. It is on the disk when the block ends."""
        self.change("PRAGMA secure_delete = ON")
        self.change("PRAGMA synchronous = EXTRA")
        self.change("PRAGMA fullfsync = ON")  # on macOS, fsync leaves data in the drive's cache
        with self.transaction("BEGIN IMMEDIATE", commit):
            if self._file_at_path() != self._file:
                raise PaecError(f"{self.folder} was built again meanwhile; try once more")
            self._migrate()
            yield

    def has_manifest(self) -> bool:
        return bool(self.rows("SELECT 1 FROM manifest"))

    def manifest(self) -> Manifest:
        if self._was_old:
            self._update_views()
        rows = self.rows("SELECT json FROM manifest")
        if not rows:
            raise damaged(self.folder, f"{DATABASE} has no manifest")
        return Manifest.from_json(rows[0][0], self.folder)

    def revise(self, manifest: Manifest, **changes: Any) -> Manifest:
        """Within `writing`: save the manifest, so that readers see that something has changed."""
        revised = dataclasses.replace(
            manifest,
            revision=manifest.revision + 1,
            format_version=schema.FORMAT_VERSION,
            **changes,
        )
        self.change("DELETE FROM manifest")
        self.change("INSERT INTO manifest VALUES (?)", revised.to_json())
        return revised

    def copy_to(self, other: "Database") -> None:
        with other._explained():
            self._connection.backup(other._connection)

    def verify(self) -> None:
        if self.rows("PRAGMA quick_check(1)") != [("ok",)]:
            raise damaged(self.folder, f"{DATABASE} fails SQLite's integrity check")

    def _tables(self) -> set[str]:
        return set(self.column("SELECT name FROM main.sqlite_master WHERE type = 'table'"))

    def _update_views(self) -> bool:
        """Let an old store read as a new one. Returns whether that took anything."""
        views = set(self.column("SELECT name FROM sqlite_temp_master WHERE type = 'view'"))
        statements = list(schema.view_statements(self._tables(), views))
        for statement in statements:
            self.change(statement)
        return bool(statements)

    def _migrate(self) -> None:
        tables = self._tables()
        # Reading the manifest refuses a store of a later release.
        manifest = self.manifest() if "manifest" in tables and self.has_manifest() else None
        if all(table.name in tables for table in schema.TABLES):
            return
        for statement in schema.migration_statements(tables):
            self.change(statement)
        if manifest:
            self.revise(manifest)
        for file in schema.outdated_files(self.folder):
            file.unlink(missing_ok=True)

    def _file_at_path(self) -> tuple[int, int] | None:
        try:
            status = (self.folder / DATABASE).stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _execute(self, statement: str, values: tuple[object, ...]) -> sqlite3.Cursor:
        began, announced = time.monotonic(), False
        while True:
            try:
                return self._connection.execute(statement, values)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
            waited = time.monotonic() - began
            if waited > self.patience:
                raise PaecError(f"another process is changing {self.folder}; try again later")
            if waited > _QUIET_SECONDS and not announced:
                log.info("Waiting for another process to finish with %s", self.folder)
                announced = True
            time.sleep(0.005)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError as error:
            raise PaecError(f"the store {self.folder} is closed") from error
        except sqlite3.DatabaseError as error:
            kind = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if kind.startswith(("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM")):
                raise PaecError(f"cannot write {self.folder / DATABASE}: {error}") from error
            raise damaged(self.folder, f"{DATABASE}: {error}") from error
