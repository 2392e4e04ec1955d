"""Erasing text for good. Hashes stay, so that a file which still has the text cannot bring it back.

These erase it from the history and the terms. `compact` must follow, for the keys and the caches.
"""

from collections.abc import Iterable

from paec_control.store.schema import folded
from paec_control.store.segments import SegmentDatabase
from paec_control.store.termbase import read_termbase

_BLANK = """UPDATE history SET source = NULL, target = NULL, context = NULL,
    source_pieces = NULL, target_pieces = NULL WHERE source IS NOT NULL"""


def erase(database: SegmentDatabase, events: Iterable[int]) -> None:
    """Within `writing`: every record of those events' translations, which are not in use."""
    same = "(slot, identity) = (SELECT slot, identity FROM history WHERE id = ?)"
    _erase_history(database, same, [(event,) for event in events])


def erase_terms(database: SegmentDatabase, events: Iterable[int], part: str | None = None) -> int:
    """Within `writing`: those events of the termbase, and `part` from the learned terms. Returns
    how many rows it changed."""
    blank = "UPDATE terms SET source = NULL, target = NULL WHERE id = ?"
    count = sum(database.change(blank, event) for event in events)
    if part is not None:
        count += database.change(
            "DELETE FROM term_votes WHERE instr(folded(source), ?1) OR instr(folded(target), ?1)",
            folded(part),
        )
        count += database.change(
            "UPDATE term_votes SET replaced = '' WHERE instr(folded(replaced), ?)", folded(part)
        )
    return count


def erase_unused(database: SegmentDatabase) -> None:
    """Every translation that is not in use, and every term that has left the glossary."""
    with database.writing():
        kept = {entry.event for entries in read_termbase(database) for entry in entries.values()}
        events = set(database.column("SELECT id FROM terms WHERE source IS NOT NULL"))
        count = _erase_history(database, "identity NOT IN (SELECT identity FROM segments)", [()])
        if count + erase_terms(database, events - kept):
            database.revise(database.manifest())


def _erase_history(database: SegmentDatabase, condition: str, rows: list[tuple[int, ...]]) -> int:
    """The events that meet `condition` with any of those values, with their votes. A wording that
    a later correction replaced goes too, unless the memory still has it."""
    events, count, targets = f"FROM history WHERE source IS NOT NULL AND {condition}", 0, set[str]()
    for values in rows:
        targets.update(database.column(f"SELECT folded(target) {events}", *values))
        votes = f"DELETE FROM term_votes WHERE identity IN (SELECT identity {events})"
        database.change(votes, *values)
        count += database.change(f"{_BLANK} AND {condition}", *values)
    erased, in_use = "\n".join(targets), "SELECT 1 FROM segments WHERE instr(folded(target), ?)"
    for wording in set(database.column("SELECT folded(replaced) FROM term_votes")) - {""}:
        if wording in erased and not database.rows(f"{in_use} LIMIT 1", wording):
            blank = "UPDATE term_votes SET replaced = '' WHERE folded(replaced) = ?"
            database.change(blank, wording)
    return count
