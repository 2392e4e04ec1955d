"""Erasing text for good. Hashes stay, so that a file which still has the text cannot bring it back.

These erase it from the history. `compact` must follow, for the keys and the caches.
"""

from collections.abc import Iterable

from paec_control.store.segments import SegmentDatabase

_BLANK = """UPDATE history SET source = NULL, target = NULL, context = NULL,
    source_pieces = NULL, target_pieces = NULL WHERE source IS NOT NULL"""


def erase(database: SegmentDatabase, events: Iterable[int]) -> None:
    """Within `writing`: every record of those events' translations, which are not in use."""
    same = "(slot, identity) = (SELECT slot, identity FROM history WHERE id = ?)"
    database.change_each(f"{_BLANK} AND {same}", zip(events))


def erase_unused(database: SegmentDatabase) -> None:
    """Every translation that is not in use."""
    with database.writing():
        if database.change(f"{_BLANK} AND identity NOT IN (SELECT identity FROM segments)"):
            database.revise(database.manifest())
