"""The store's SQLite database: the segments, the extra pieces and the manifest."""

import hashlib
import random
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paec_control.errors import PaecError
from paec_control.formats.segment import Segment
from paec_control.store.manifest import DATABASE, Manifest, damaged
from paec_control.text.normalising import normalise, skeleton, text_hash
from paec_control.text.spellings import Spellings

_SCHEMA = """
CREATE TABLE manifest (json TEXT NOT NULL);
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order of arrival
    source TEXT NOT NULL, target TEXT NOT NULL, origin TEXT NOT NULL, line INTEGER NOT NULL,
    source_pieces TEXT, target_pieces TEXT, context TEXT, plural INTEGER, date TEXT,
    source_hash INTEGER NOT NULL, target_hash INTEGER NOT NULL, identity BLOB NOT NULL UNIQUE
);
CREATE INDEX by_source ON segments (source_hash);
CREATE INDEX by_target ON segments (target_hash);
CREATE TABLE extra_pieces (id INTEGER PRIMARY KEY, piece TEXT NOT NULL);
CREATE TABLE spellings (
    letters_before TEXT NOT NULL, piece TEXT NOT NULL, letters_after TEXT NOT NULL,
    count INTEGER NOT NULL
);
"""
_FIELDS = ", ".join(Segment._fields)


class SegmentDatabase:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self._folder, self._connection = folder, connection

    @classmethod
    def create(cls, folder: Path) -> "SegmentDatabase":
        """Nothing written is kept until `commit`."""
        connection = sqlite3.connect(folder / DATABASE)
        connection.executescript(_SCHEMA)
        return cls(folder, connection)

    @classmethod
    def open(cls, folder: Path) -> "SegmentDatabase":
        if not folder.exists():
            raise PaecError(f"there is no store at {folder}; make one with paec build")
        if not (folder / DATABASE).is_file():
            raise PaecError(f"{folder} is not a store: it has no {DATABASE}")
        address = f"{(folder / DATABASE).resolve().as_uri()}?mode=ro"
        try:
            return cls(folder, sqlite3.connect(address, uri=True, check_same_thread=False))
        except sqlite3.Error as error:
            raise PaecError(f"cannot open {folder / DATABASE}: {error}") from error

    def close(self) -> None:
        self._connection.close()

    def add(self, segments: Iterable[Segment]) -> None:
        """A segment that is already there moves to the end, as the newest."""
        self._connection.executemany(
            f"REPLACE INTO segments ({_FIELDS}, source_hash, target_hash, identity) "
            f"VALUES ({', '.join('?' * (len(Segment._fields) + 3))})",
            ((*s, _loose_hash(s.source), _loose_hash(s.target), _identity(s)) for s in segments),
        )

    def add_pieces(self, pieces: dict[str, int], spellings: Spellings) -> None:
        self._connection.executemany(
            "INSERT INTO extra_pieces (piece, id) VALUES (?, ?)", pieces.items()
        )
        self._connection.executemany(
            "INSERT INTO spellings VALUES (?, ?, ?, ?)",
            ((*spelling, count) for spelling, count in spellings.counts.items()),
        )

    def commit(self, manifest: Manifest) -> None:
        self._connection.execute("INSERT INTO manifest VALUES (?)", (manifest.to_json(),))
        self._connection.commit()

    def manifest(self) -> Manifest:
        rows = self._query("SELECT json FROM manifest")
        if not rows:
            raise damaged(self._folder, "its build did not finish")
        return Manifest.from_json(rows[0][0], self._folder)

    def verify(self) -> None:
        if self._query("PRAGMA quick_check(1)") != [("ok",)]:
            raise damaged(self._folder, f"{DATABASE} fails SQLite's integrity check")

    def size(self) -> tuple[int, int]:
        """The number of segments, and of characters in their targets."""
        count, characters = self._query("SELECT count(*), total(length(target)) FROM segments")[0]
        return count, int(characters)

    def extra_pieces(self) -> list[str]:
        return [piece for (piece,) in self._query("SELECT piece FROM extra_pieces ORDER BY id")]

    def spellings(self) -> Spellings:
        return Spellings({row[:3]: row[3] for row in self._query("SELECT * FROM spellings")})

    def chunks(self, size: int) -> Iterator[list[tuple[int, Segment]]]:
        """All segments with their ids, in order of arrival."""
        last = 0
        while chunk := self._select("id > ? ORDER BY id LIMIT ?", last, size):
            yield chunk
            last = chunk[-1][0]

    def sample(self, size: int) -> list[tuple[int, Segment]]:
        """Up to `size` segments in a random order that is the same every time."""
        ids = np.fromiter((i for (i,) in self._connection.execute("SELECT id FROM segments")), int)
        ids.sort()
        chosen = random.Random(0).sample(range(len(ids)), min(size, len(ids)))
        return [self._select("id = ?", int(ids[i]))[0] for i in chosen]

    def segment(self, number: int) -> Segment:
        return self._select("id = ?", number)[0][1]

    def find(self, number: int) -> Segment | None:
        """None if it has been removed."""
        return next((segment for _, segment in self._select("id = ?", number)), None)

    def translation_of(self, source: str) -> str | None:
        found = self.match(source)
        return found and found[1].target

    def match(
        self, source: str, context: str | None = None, plural: int | None = None
    ) -> tuple[int, Segment] | None:
        """The newest segment with exactly this source, white space aside, and its id."""
        wanted = normalise(source)
        candidates = self._select("source_hash = ? ORDER BY id DESC", _loose_hash(source))
        for number, segment in candidates:
            # Binarised data may have lost pieces, and then the text is not whole.
            pieces = f"{segment.source_pieces} {segment.target_pieces}".split()
            if normalise(segment.source) == wanted and "<unk>" not in pieces:
                return number, segment
        return None

    def duplicates_of(self, segment: Segment) -> np.ndarray:
        """The ids of those with its source or its target, case and punctuation aside."""
        rows = self._query(
            "SELECT id FROM segments WHERE source_hash = ? OR target_hash = ?",
            *map(_loose_hash, (segment.source, segment.target)),
        )
        return np.array([number for (number,) in rows], dtype=np.int64)

    def _select(self, condition: str, *values: object) -> list[tuple[int, Segment]]:
        rows = self._query(f"SELECT id, {_FIELDS} FROM segments WHERE {condition}", *values)
        return [(row[0], Segment(*row[1:])) for row in rows]

    def _query(self, statement: str, *values: object) -> Sequence[tuple[Any, ...]]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.ProgrammingError as error:
            raise PaecError(f"the store {self._folder} is closed") from error
        except sqlite3.DatabaseError as error:
            raise damaged(self._folder, f"{DATABASE}: {error}") from error


def _loose_hash(text: str) -> int:
    return text_hash(skeleton(text))


def _identity(segment: Segment) -> bytes:
    text = f"{normalise(segment.source)}\n{normalise(segment.target)}"
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
