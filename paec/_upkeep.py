"""Work on a store that needs no model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from paec._memories import StrPath
from paec_control.errors import PaecError, is_finite_number
from paec_control.formats.export import write_memory
from paec_control.store.history import latest_changes, versions_of
from paec_control.store.input_files import require_safe_output
from paec_control.store.purge import erase_unused
from paec_control.store.segments import SegmentDatabase

PATIENCE_SECONDS = 60
"""How long a change from Python or the server waits for another writer."""
_EXPORTED_AT_ONCE = 4096


def compact_store(
    store: StrPath, *, memory_budget: float | None = None, purge: bool = False
) -> int:
    """Erase the keys of removed and replaced segments, as `paec compact` does.

    Args:
        memory_budget: gigabytes, to shape the index to from now on.
        purge: also erase from the history the text of every translation that is not in use.

    Returns:
        How many entries were erased.
    """
    from paec_control.store.compaction import compact  # exporting need not wait for PyTorch

    if memory_budget is not None and not (is_finite_number(memory_budget) and memory_budget > 0):
        raise PaecError(f"the memory budget must be above 0, got {memory_budget!r}")
    with closing(SegmentDatabase.open(Path(store))) as database:
        if purge:
            erase_unused(database)
        return compact(database, memory_budget, purge)


def export_store(store: StrPath, output: StrPath) -> int:
    """Write a store's segments as TMX or TSV, by the suffix of `output`. Returns how many."""
    require_safe_output(Path(output), Path(store))
    # In one transaction, so that a correction made meanwhile is not there beside what it replaced.
    with reading(Path(store)) as database:
        languages = database.manifest().model.languages
        chunks = database.chunks(_EXPORTED_AT_ONCE)
        return write_memory(Path(output), (s for chunk in chunks for _, s in chunk), languages)


def store_history(
    store: StrPath,
    source: str | None = None,
    *,
    context: str | None = None,
    limit: int = 20,
    before: int | None = None,
) -> list[dict[str, Any]]:
    """The latest changes, or every version of `source`, with the keys of `paec history --json`.

    Args:
        context: only the versions with that one; "" is none.
        limit, before: how many changes, and the id of the change that they precede.
    """
    with reading(Path(store)) as database:
        if source is None:
            return [change._asdict() for change in latest_changes(database, limit, before)]
        return [version._asdict() for version in versions_of(database, source, context)]


@contextmanager
def reading(store: Path) -> Iterator[SegmentDatabase]:
    """The store's database as it is at one moment."""
    with closing(SegmentDatabase.open(store)) as database, database.transaction():
        database.manifest()  # which refuses a store of a later release
        yield database
