"""How a segment in use came into the store, for those who must choose between two."""

from typing import NamedTuple

from paec_control.store.segments import Numbered, SegmentDatabase

# A store from before the history does not say which of its files came after its build.
_ADDED = "(kind = 'correction' OR (kind = 'import' AND time IS NOT NULL))"


class Provenance(NamedTuple):
    change: int = 0
    """The change that added it after the build, or 0."""
    is_correction: bool = False
    """A person gave it on its own, and not as a row of a file."""
    is_forced: bool = False
    """It failed the checks."""
    date: str | None = None

    def supersedes(self, other: "Provenance") -> bool:
        """As in a sync, a file's row never does so to a correction."""
        if other.is_correction and not self.is_correction:
            return False
        is_outdated = bool(self.date and other.date and self.date < other.date)
        return self.change > other.change and not is_outdated


def provenance_of(database: SegmentDatabase, segment: int) -> Provenance:
    rows = database.rows(
        f"""SELECT coalesce((SELECT id FROM changes WHERE id = change AND {_ADDED}), 0),
            file IS NULL, forced, date
        FROM history WHERE segment = ?""",
        segment,
    )
    if not rows:  # it was removed this moment
        return Provenance()
    change, is_correction, is_forced, date = rows[0]
    return Provenance(change, bool(is_correction), bool(is_forced), date)


def corrections(database: SegmentDatabase) -> list[int]:
    """The ids of the segments that a person gave on their own."""
    return list(database.column("SELECT segment FROM history WHERE file IS NULL AND +segment"))


def has_additions(database: SegmentDatabase) -> bool:
    return bool(database.rows(f"SELECT 1 FROM changes WHERE {_ADDED} LIMIT 1"))


def additions(database: SegmentDatabase, after: int, last: int) -> list[Numbered]:
    """Of the segments with ids in that range, those that were added after the build."""
    return database.select(
        f"""id IN (
            SELECT segment FROM history WHERE segment > ? AND segment <= ?
            AND +change IN (SELECT id FROM changes WHERE {_ADDED})
        ) ORDER BY id""",
        after,
        last,
    )
