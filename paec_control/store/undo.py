"""Taking a change back."""

from paec_control.errors import CannotUndo, require_count
from paec_control.store.changes import Draft
from paec_control.store.history import Change, change_by_id, slots_of
from paec_control.store.segments import SegmentDatabase
from paec_control.store.slots import Slot, marks, replayed, undone_changes


def undo(
    database: SegmentDatabase, change: int | None, by: str, source: str | None = None
) -> Change:
    """Returns the change that this makes. What comes back has no keys yet: see `fill_keys`.

    Args:
        change: by default the latest that is not an undo, and not undone.
        source: take back only what the change did to this source.
    """
    if change is not None:
        require_count("the change", change)
    with database.writing():
        undone = undone_changes(database)
        slots = None if source is None else slots_of(database, source)
        target = _undoable(database, change or _latest(database, undone, slots), undone)
        if slots is not None and _touches_others(database, target.id, slots):
            made = _undo_in(database, target.id, slots, by)
        else:
            made = Draft(database, "undo", by).apply(undoes=target.id)
        if made is None:
            raise CannotUndo(f"change {target.id} has no effect on that source to take back")
        result = change_by_id(database, made)
    assert result
    return result


def _latest(database: SegmentDatabase, undone: dict[int, int], slots: list[int] | None) -> int:
    condition = "kind NOT IN ('undo', 'purge')"
    if slots is not None:
        events = f"SELECT change FROM history WHERE action != 'seen' AND slot IN ({marks(slots)})"
        condition += f" AND id IN ({events})"
    rows = database.rows(
        f"SELECT id, kind, time FROM changes WHERE {condition} ORDER BY id DESC", *slots or ()
    )
    for number, kind, time in rows:
        if number in undone:
            continue
        if kind == "build" or time is None:
            what = "a build" if kind == "build" else "older than the store's history"
            raise CannotUndo(f"the latest change is {what}; to undo it, give its number, {number}")
        return number
    raise CannotUndo("there is no change to undo" + (" for that source" * (slots is not None)))


def _undoable(database: SegmentDatabase, number: int, undone: dict[int, int]) -> Change:
    change = change_by_id(database, number)
    if change is None:
        raise CannotUndo(f"there is no change {number}; paec history lists them")
    if number in undone:
        raise CannotUndo(f"change {number} was undone already, by change {undone[number]}")
    if change.kind == "purge":
        raise CannotUndo(f"change {number} is a purge, and its text is gone")
    return change


def _touches_others(database: SegmentDatabase, change: int, slots: list[int]) -> bool:
    """True too for an undo, which has no events of its own."""
    only = f"SELECT min(slot IN ({marks(slots)})) FROM history WHERE change = ?"
    return not database.value(only, *slots, change)


def _undo_in(database: SegmentDatabase, change: int, keys: list[int], by: str) -> int | None:
    """Make those slots what they would be without `change`. It counts as a correction, so that
    the next sync of the file does not bring the row again."""
    undone, puts, removals = undone_changes(database), list[int](), list[int]()
    for slots in replayed(database, keys, undone):
        for now in slots.values():
            wanted = Slot(now.events, {*undone, change}).in_use
            if not wanted:
                removals += (event.id for event in now.in_use.values())
            elif wanted.keys() != now.in_use.keys():
                puts += (event.id for event in wanted.values())
    draft = Draft(database, "correction" if puts else "removal", by)
    draft.repeat(sorted(puts), "put")
    draft.repeat(removals, "remove")
    return draft.apply()
