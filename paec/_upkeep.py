"""Work on a store that needs no model."""

from contextlib import closing
from pathlib import Path

from paec._memories import StrPath
from paec_control.errors import PaecError, is_finite_number
from paec_control.formats.export import write_memory
from paec_control.store.segments import SegmentDatabase

_EXPORTED_AT_ONCE = 4096


def compact_store(store: StrPath, *, memory_budget: float | None = None) -> int:
    """Erase from the disk what removed and replaced segments left, as `paec compact` does.

    Args:
        memory_budget: gigabytes, to shape the index to from now on.

    Returns:
        How many entries were erased.
    """
    from paec_control.store.compaction import compact  # exporting need not wait for PyTorch

    if memory_budget is not None and not (is_finite_number(memory_budget) and memory_budget > 0):
        raise PaecError(f"the memory budget must be above 0, got {memory_budget!r}")
    with closing(SegmentDatabase.open(Path(store))) as database:
        return compact(database, memory_budget)


def export_store(store: StrPath, output: StrPath) -> int:
    """Write a store's segments as TMX or TSV, by the suffix of `output`. Returns how many."""
    if Path(output).resolve().is_relative_to(Path(store).resolve()):
        raise PaecError(f"{output} is inside the store; choose another place")
    # In one transaction, so that a correction made meanwhile is not there beside what it replaced.
    with closing(SegmentDatabase.open(Path(store))) as database, database.transaction():
        languages = database.manifest().model.languages
        chunks = database.chunks(_EXPORTED_AT_ONCE)
        return write_memory(Path(output), (s for chunk in chunks for _, s in chunk), languages)
