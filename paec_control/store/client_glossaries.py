"""The glossaries that a server's clients keep. Unlike the termbase, one counts only on request."""

from collections.abc import Iterable
from typing import NamedTuple

from paec_control.store.database import Database
from paec_control.types import Term


class Heading(NamedTuple):
    id: str
    owner: str
    name: str
    date: str
    """When it was made."""


class ClientGlossaries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, owner: str, only: str | None = None) -> list[tuple[Heading, int]]:
        """Each with its number of terms. `only` is an id."""
        rows = self._database.rows(
            """SELECT id, owner, name, date,
                (SELECT count(*) FROM glossary_entries WHERE glossary = glossaries.id)
            FROM glossaries WHERE owner = ? AND id = coalesce(?, id)""",
            owner,
            only,
        )
        return [(Heading(*row[:-1]), row[-1]) for row in rows]

    def terms(self, glossary: str) -> list[Term]:
        query = "SELECT source, target FROM glossary_entries WHERE glossary = ?"
        return list(map(Term._make, self._database.rows(query, glossary)))

    def put(self, heading: Heading, terms: Iterable[Term] | None) -> None:
        """Make or rename it. With None it keeps its terms."""
        with self._database.writing():
            self._database.change("REPLACE INTO glossaries VALUES (?, ?, ?, ?)", *heading)
            if terms is not None:
                self._clear(heading.id)
                rows = ((heading.id, *term) for term in terms)
                self._database.change_each("INSERT INTO glossary_entries VALUES (?, ?, ?)", rows)

    def delete(self, glossary: str) -> None:
        with self._database.writing():
            self._database.change("DELETE FROM glossaries WHERE id = ?", glossary)
            self._clear(glossary)

    def _clear(self, glossary: str) -> None:
        self._database.change("DELETE FROM glossary_entries WHERE glossary = ?", glossary)
