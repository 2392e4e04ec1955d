"""The tables of a store, and the migration from every earlier format version.

A later version only adds tables. Each comes with the query that derives its rows from those of
version 1. A writer makes the missing tables from these queries, in the transaction of its first
change. A reader sees the same queries as temporary views, and so writes nothing.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from paec_control.store.indexes import default_index
from paec_control.text.normal_forms import normalise, text_hash

FORMAT_VERSION = 3

# Before version 3, only its origin told a correction from a row of a file.
_CORRECTED = "origin IN ('server', 'Translator.add', 'paec add --pair')"
_FILE = "(SELECT id FROM files WHERE path = origin)"
_TEXT = """source TEXT, target TEXT, origin TEXT NOT NULL, line INTEGER NOT NULL,
    source_pieces TEXT, target_pieces TEXT, context TEXT, plural INTEGER, date TEXT"""


class Table(NamedTuple):
    name: str
    columns: str
    rows: str | None = None
    """The query that gives its rows in a store that lacks it, with its columns' names."""
    indexed: tuple[str, ...] = ()
    follows_model: bool = False
    """A rebuild empties such a table, and carries over all the others."""


TABLES = (
    # Version 1
    Table("manifest", "json TEXT NOT NULL"),
    Table(
        "segments",
        """id INTEGER PRIMARY KEY AUTOINCREMENT,
        source TEXT NOT NULL, target TEXT NOT NULL, origin TEXT NOT NULL, line INTEGER NOT NULL,
        source_pieces TEXT, target_pieces TEXT, context TEXT, plural INTEGER, date TEXT,
        source_hash INTEGER NOT NULL, target_hash INTEGER NOT NULL,
        identity BLOB NOT NULL UNIQUE""",
        indexed=("source_hash", "target_hash"),
    ),
    Table("extra_pieces", "id INTEGER PRIMARY KEY, piece TEXT NOT NULL", follows_model=True),
    Table(
        "spellings",
        """letters_before TEXT NOT NULL, piece TEXT NOT NULL, letters_after TEXT NOT NULL,
        count INTEGER NOT NULL""",
        follows_model=True,
    ),
    # Version 2
    Table("unkeyed", "segment INTEGER PRIMARY KEY", follows_model=True),
    Table("tombstones", "segment INTEGER PRIMARY KEY", follows_model=True),
    Table("removed", "identity BLOB PRIMARY KEY"),
    Table("deliveries", "digest BLOB PRIMARY KEY"),
    # Version 3
    Table(
        "files",
        "id INTEGER PRIMARY KEY, path, from_store, size INTEGER, built INTEGER NOT NULL",
        f"""SELECT min(id) AS id, origin AS path, NULL AS from_store, NULL AS size,
            min(id) = (SELECT min(id) FROM segments) AS built
        FROM segments WHERE NOT {_CORRECTED} GROUP BY origin""",
        indexed=("path",),
    ),
    Table(
        "inputs",
        "path NOT NULL, from_store, UNIQUE (path, from_store)",
        "SELECT path, from_store FROM files",
    ),
    Table(
        "changes",
        """id INTEGER PRIMARY KEY, time TEXT, kind TEXT NOT NULL, origin TEXT NOT NULL,
        added INTEGER NOT NULL, replaced INTEGER NOT NULL, removed INTEGER NOT NULL,
        undoes INTEGER""",
        f"""SELECT min(id) AS id, NULL AS time, iif({_CORRECTED}, 'correction', 'import') AS kind,
            origin, count(*) AS added, 0 AS replaced, 0 AS removed, NULL AS undoes
        FROM segments GROUP BY origin, iif({_CORRECTED}, id, 0)""",
        indexed=("undoes",),
    ),
    Table(
        "history",
        f"""id INTEGER PRIMARY KEY, change INTEGER NOT NULL, delivery INTEGER NOT NULL,
        file INTEGER, action TEXT NOT NULL, forced INTEGER NOT NULL, segment INTEGER,
        slot INTEGER NOT NULL, identity BLOB NOT NULL, source_hash INTEGER NOT NULL,
        target_hash INTEGER NOT NULL, {_TEXT}""",
        f"""SELECT id, coalesce({_FILE}, id) AS change, 0 AS delivery, {_FILE} AS file,
            'put' AS action, 0 AS forced, id AS segment, slot_of(source, context, plural) AS slot,
            identity, source_hash, target_hash, source, target, origin, line,
            source_pieces, target_pieces, context, plural, date
        FROM segments""",
        indexed=("change", "file", "segment", "slot", "source_hash"),
    ),
    Table(
        "terms",
        """id INTEGER PRIMARY KEY, change INTEGER NOT NULL, action TEXT NOT NULL,
        key INTEGER NOT NULL, source TEXT, target TEXT""",
        indexed=("change",),
    ),
    Table(
        "term_votes",
        """id INTEGER PRIMARY KEY, change INTEGER NOT NULL, identity BLOB NOT NULL,
        key INTEGER NOT NULL, weight REAL NOT NULL, withdraws INTEGER NOT NULL,
        source TEXT, target TEXT, replaced TEXT""",
        indexed=("identity",),
    ),
    Table(
        "suggestions",
        """id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, target TEXT NOT NULL,
        context TEXT, origin TEXT NOT NULL, date TEXT NOT NULL""",
    ),
    Table(
        "glossaries",
        "id TEXT PRIMARY KEY, owner TEXT NOT NULL, name TEXT NOT NULL, date TEXT NOT NULL",
    ),
    Table(
        "glossary_entries",
        "glossary TEXT NOT NULL, source TEXT NOT NULL, target TEXT NOT NULL",
        indexed=("glossary",),
    ),
)


def slot_of(source: str, context: str | None, plural: int | None) -> int:
    """Translations with the same one compete. Stores keep it, so it must not change."""
    return text_hash(f"{normalise(source)}\n{plural}\n{context or ''}")


def folded(text: str | None) -> str:
    """The form in which text is searched."""
    return normalise(text or "").casefold()


def define_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("folded", 1, folded, deterministic=True)
    connection.create_function("slot_of", 3, slot_of, deterministic=True)


def view_statements(tables: set[str], views: set[str]) -> Iterator[str]:
    """What makes a store with those `tables` and temporary `views` read as the present version."""
    for table in TABLES:
        if table.name in tables and table.name in views:  # another process has migrated it
            yield f"DROP VIEW temp.{table.name}"
        elif table.name not in tables and table.name not in views:
            yield f"CREATE TEMP VIEW {table.name} AS {table.rows or _no_rows(table)}"


def migration_statements(tables: set[str]) -> Iterator[str]:
    """What makes a store with those `tables`, or an empty database, the present version."""
    for table in TABLES:
        if table.name in tables:
            continue
        yield f"DROP VIEW IF EXISTS temp.{table.name}"
        yield f"CREATE TABLE {table.name} ({table.columns})"
        if table.rows:
            yield f"INSERT INTO {table.name} {table.rows}"
        for column in table.indexed:
            yield f"CREATE INDEX {table.name}_by_{column} ON {table.name} ({column})"
    yield (
        "CREATE UNIQUE INDEX IF NOT EXISTS by_spelling "
        "ON spellings (letters_before, piece, letters_after)"
    )


def migrated_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """The manifest's JSON in the present form. It keeps its `format_version`."""
    if content["format_version"] == 1:
        (content["shard"],) = content.pop("shards")
        if content["default_index"] == default_index(content["shard"]["entries"]):
            content["default_index"] = None
    return content


def outdated_files(store: Path) -> list[Path]:
    """Version 1's caches of indexes."""
    return [*store.glob("indexes/*.faiss"), *store.glob("indexes/*.json")]


def _no_rows(table: Table) -> str:
    with closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute(f"CREATE TABLE blank ({table.columns})")
        names = [row[1] for row in scratch.execute("PRAGMA table_info(blank)")]
    return f"SELECT {', '.join(f'NULL AS {name}' for name in names)} WHERE 0"
