"""Indexes on disk. They are caches: one that is missing, stale or damaged is made again."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.store import index_files
from paec_control.store.approximate import FaissIndex
from paec_control.store.indexes import (
    INDEX_NAMES,
    LONGEST_TAIL,
    Index,
    is_over_budget,
    layout_for,
)
from paec_control.store.shard import Shard
from paec_control.store.tuning import tune

_OUTGROWN = 4  # times the entries that it was trained on


def load_or_build(
    shard: Shard, name: str, memory_budget: float | None = None, longest_tail: int = LONGEST_TAIL
) -> Index:
    """An index of all but at most `longest_tail` entries. With 0, all of its file is checked."""
    layout = layout_for(name, len(shard), shard.key_width, memory_budget)
    if layout == "Flat":
        from paec_control.store.exact import Scan  # the others need no PyTorch

        return Scan(shard)  # a copy of the keys, so not worth a file
    index = _load(shard, name, memory_budget, longest_tail)
    if index and len(shard) - index.rows <= longest_tail:
        return index
    if index:
        index.extend(shard)
    else:
        log.info("Making the %s index of %s entries", name, f"{len(shard):,}")
        if is_over_budget(len(shard), memory_budget):
            log.warning("Even the smallest index takes over half of --memory-budget")
        index = FaissIndex.build(layout, shard)
        tune(index, shard)
    try:
        index_files.write(_path(shard, name), index, shard.signature(index.rows))
    except (OSError, PaecError) as error:
        log.warning("The %s index could not be saved, and will be made again: %s", name, error)
        return index
    return _load(shard, name, memory_budget, LONGEST_TAIL) or index


def cached_indexes(shard: Shard) -> dict[str, dict[str, Any]]:
    """The settings of each index that is on disk."""
    found = {}
    for name in INDEX_NAMES:
        with suppress(*index_files.UNREADABLE), _path(shard, name).open("rb") as file:
            facts = index_files.facts_of(file)
            if facts["signature"] == shard.signature(facts["rows"]):
                found[name] = {key: facts[key] for key in index_files.SETTINGS}
    return found


def _path(shard: Shard, name: str) -> Path:
    return shard.store / "indexes" / f"{shard.name}.{name}.index"


def _load(shard: Shard, name: str, budget: float | None, longest_tail: int) -> FaissIndex | None:
    """Memory-mapped, unless it is about to be extended."""
    with suppress(*index_files.UNREADABLE), _path(shard, name).open("rb") as file:
        facts = index_files.facts_of(file)
        rows, trained_on = min(facts["rows"], len(shard)), facts["trained_on"]
        if (
            # A writer may have extended it past what this reader knows.
            (facts["rows"] > rows or facts["signature"] == shard.signature(rows))
            and trained_on <= len(shard) <= _OUTGROWN * trained_on
            and facts["layout"] == layout_for(name, trained_on, shard.key_width, budget)
        ):
            mapped = 0 < longest_tail >= len(shard) - rows
            return index_files.read(file, {**facts, "rows": rows}, mapped)
    return None
