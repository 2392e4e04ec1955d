"""Translations that wait for approval. Until then they are no part of the memory or its history."""

from paec_control.store.segments import Numbered, SegmentDatabase
from paec_control.types import Segment


class Suggestions:
    def __init__(self, database: SegmentDatabase) -> None:
        self._database = database

    def add(self, segment: Segment) -> int:
        """Returns its id, which is an earlier one's if that says the same."""
        texts = segment.source, segment.target, segment.context
        with self._database.writing():
            if same := self._select("source = ? AND target = ? AND context IS ?", *texts):
                return same[0][0]
            self._database.change(
                """INSERT INTO suggestions (source, target, context, origin, date)
                VALUES (?, ?, ?, ?, ?)""",
                *texts,
                segment.origin,
                segment.date,
            )
            return self._database.value("SELECT last_insert_rowid()")

    def count(self) -> int:
        return self._database.value("SELECT count(*) FROM suggestions")

    def oldest(self, limit: int, offset: int = 0) -> list[Numbered]:
        return self._select("true ORDER BY id LIMIT ? OFFSET ?", limit, offset)

    def find(self, number: int) -> Segment | None:
        return next((segment for _, segment in self._select("id = ?", number)), None)

    def remove(self, number: int) -> bool:
        """Whether it was there."""
        with self._database.writing():
            return bool(self._database.change("DELETE FROM suggestions WHERE id = ?", number))

    def _select(self, condition: str, *values: object) -> list[Numbered]:
        rows = self._database.rows(
            f"SELECT id, source, target, origin, context, date FROM suggestions WHERE {condition}",
            *values,
        )
        return [
            (number, Segment(source, target, origin, context=context, date=date))
            for number, source, target, origin, context, date in rows
        ]
