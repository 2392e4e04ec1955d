"""The files that a store has read: knowing one again, and keeping output away from them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from paec_control.errors import PaecError
from paec_control.files import is_stream
from paec_control.store.database import Database
from paec_control.store.intake import Received
from paec_control.store.manifest import DATABASE

Stored = str | bytes | None
"""A path in the database. It is bytes, as it need not be UTF-8, or the origin of an old store."""


class KnownFile(NamedTuple):
    id: int
    base: int
    """The file whose rows it is compared with: itself, or the one that it is a new copy of."""
    is_complete: bool = True
    """False if it was last read before the store kept a history, so that only those of its rows
    are known that were still in use."""


class FileRegister:
    """Within `writing`. `home` is where the store is, or will be once it is built."""

    def __init__(self, database: Database, home: Path) -> None:
        self._database, self._home = database, home.resolve()
        self._claimed: set[int] = set()
        rows = database.rows("SELECT id, path, from_store FROM files ORDER BY id")
        self._places = {number: _places(path, moved, self._home) for number, path, moved in rows}
        self._by_place = {place: n for n, places in self._places.items() for place in places}

    def note_inputs(self, paths: Iterable[Path]) -> None:
        rows = (self._stored(path) for path in paths if not is_stream(path))
        self._database.change_each("INSERT OR IGNORE INTO inputs VALUES (?, ?)", rows)

    def identify(self, received: Received) -> KnownFile:
        """By its path; or else by sharing most of its rows with a known file, which it is if that
        has moved, and otherwise is a copy of."""
        database, path, size = self._database, received.path, received.size
        stored = self._stored(path) if path else (None, None)
        number = base = self._by_place.get(path.resolve()) if path else None
        if number is None and (alike := self._most_alike(received)):
            base, is_equal = alike
            number = base if self._has_become(base, received, is_equal) else None
        is_complete = not base or database.value("SELECT size > 0 FROM files WHERE id = ?", base)
        if number is None:
            database.change("INSERT INTO files VALUES (NULL, ?, ?, ?, 0)", *stored, size)
            number = database.value("SELECT max(id) FROM files")
        database.change(
            """UPDATE files SET path = ?1, from_store = ?2, size = ?3
            WHERE id = ?4 AND (path, from_store, size) IS NOT (?1, ?2, ?3)""",
            *stored,
            size,
            number,
        )
        self._claimed.add(number)
        if path:
            self._by_place[path.resolve()] = number
        return KnownFile(number, base or number, bool(is_complete))

    def _has_become(self, file: int, received: Received, is_equal: bool) -> bool:
        """An edited file of another name may be a reviewer's copy, whose work must stay apart."""
        places = self._places.get(file, ())
        if file in self._claimed or any(place.exists() for place in places):
            return False
        if received.path is None:  # the pairs of a build follow those of the last one
            return not places and not received.is_file
        return is_equal or any(place.name == received.path.resolve().name for place in places)

    def _most_alike(self, received: Received) -> tuple[int, bool] | None:
        """A known file that shares over half of its rows, and whether it shares them all."""
        shares = self._database.rows(
            """SELECT file, count(DISTINCT history.identity) AS shared,
                (SELECT size FROM files WHERE id = file)
            FROM incoming CROSS JOIN history USING (slot)
            WHERE incoming.delivery = ? AND history.identity = incoming.identity
                AND +file IS NOT NULL
            GROUP BY file ORDER BY shared DESC, file DESC""",
            received.number,
        )
        for file, shared, size in shares:
            if 2 * shared > (larger := max(received.size, size or 0)):
                return file, shared == larger
        return None

    def _stored(self, path: Path) -> tuple[bytes, bytes]:
        place = path.resolve()
        on_one_drive = place.anchor == self._home.anchor
        return bytes(place), os.fsencode(
            os.path.relpath(place, self._home) if on_one_drive else place
        )


def is_built_from(database: Database, paths: Sequence[Path]) -> bool:
    """Whether the store has read all of those, and they include every file of its builds."""
    home, given = database.folder.resolve(), {path.resolve() for path in paths}
    built, read = (
        [_places(path, moved, home) for path, moved in database.rows(query)]
        for query in (
            "SELECT path, from_store FROM files WHERE built",
            "SELECT path, from_store FROM inputs",
        )
    )
    return bool(given) and given <= set().union(*read) and all(map(given.intersection, built))


def require_safe_output(output: Path, store: Path) -> None:
    require_safe_outputs([output], store)


def require_safe_outputs(outputs: Iterable[Path], store: Path) -> None:
    """Refuse a path inside a store, and one that is, or lies inside, an input of `store`."""
    paths = [output for output in outputs if not is_stream(output)]
    for output in paths:
        require_outside_stores(output, store)
    inputs = _inputs_of(store) if paths else set()
    for output in paths:
        place = output.resolve()
        for known in inputs.intersection([place, *place.parents]):
            if known.exists():
                what = "is" if known == place else f"lies inside {known},"
                raise PaecError(f"{output} {what} an input of the store; choose another place")


def require_outside_stores(output: Path, store: Path | None = None) -> None:
    place = output.resolve()
    if store and place.is_relative_to(store.resolve()):
        raise PaecError(f"{output} is inside the store; choose another place")
    for folder in place.parents:
        if (folder / DATABASE).is_file() and (folder / "shards").is_dir():
            raise PaecError(f"{output} is inside the store {folder}; choose another place")


def _inputs_of(store: Path) -> set[Path]:
    with closing(Database.open(store)) as database:
        model = database.manifest().model
        rows = database.rows("SELECT path, from_store FROM inputs")
    languages, inputs = model.languages, set[Path]()
    for part in map(Path, model.name.split(os.pathsep)):  # a checkpoint, or a model's folder
        inputs.update(file.resolve() for file in (part, *part.glob("*")) if file.is_file())
    for path, from_store in rows:
        for place in _places(path, from_store, store.resolve()):
            inputs.add(place)
            # An old store knows only the source side of a pair of files.
            if from_store is None and place.suffix == f".{languages[0]}":
                inputs.add(place.with_suffix(f".{languages[1]}"))
    return inputs


def _places(path: Stored, from_store: Stored, home: Path) -> Sequence[Path]:
    """Where it may be: the store may have moved together with it. An old store has only the path
    as it was typed, in a folder that is most likely this one or the store's."""
    if not path:
        return []
    typed = Path(os.fsdecode(path))
    moved = home / os.fsdecode(from_store) if from_store else home.parent / typed
    return [typed.resolve(), moved.resolve()]
