"""Erasing the keys of removed and replaced segments, and folding the tail into the index."""

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.store import shard as shards
from paec_control.store.index_cache import load_or_build
from paec_control.store.indexes import default_index, layout_for
from paec_control.store.manifest import Manifest, ShardInfo
from paec_control.store.segments import SegmentDatabase
from paec_control.store.shard import BLOCK_ROWS, Shard
from paec_control.store.staging import discard_staged


def compact(
    database: SegmentDatabase,
    memory_budget: float | None = None,
    ends_purge: bool = False,
    let_go: Callable[[], object] = lambda: None,
) -> int:
    """Returns how many entries it erased. Other writers wait; readers go on.

    Args:
        ends_purge: also delete the work of a stopped rebuild, which has a copy of the database.
        let_go: moves the caller's own readers to the new files, before the old ones are deleted.
    """
    folder, left = database.folder, list[Path]()
    try:
        with database.writing():
            before = manifest = database.manifest()
            _sweep(folder, manifest.shard.name)
            if ends_purge:
                discard_staged(folder)
            if memory_budget:
                manifest = dataclasses.replace(manifest, memory_budget=memory_budget)
            tombstoned = database.tombstones()
            if len(tombstoned):
                manifest = dataclasses.replace(
                    manifest, shard=_copy(database, manifest, tombstoned)
                )
                database.change("DELETE FROM tombstones")
                shutil.rmtree(folder / "training", ignore_errors=True)  # it holds sentences
            shard = Shard(folder, manifest.shard, manifest.key_width)
            name = manifest.default_index or default_index(len(shard))
            has_file = layout_for(name, len(shard), shard.key_width) != "Flat"
            if has_file and not manifest.lazy:
                load_or_build(shard, name, manifest.memory_budget, longest_tail=0)
            if manifest != before:
                database.revise(manifest)
        let_go()
    finally:
        with database.transaction("BEGIN IMMEDIATE"):
            if not database.is_replaced():
                left = _sweep(folder, database.manifest().shard.name)
    database.change("VACUUM")
    if left:
        message = (
            f"{left[0]} has old keys, and cannot be deleted while another program has the store "
            "open; close that, and run paec compact"
        )
        if ends_purge:
            raise PaecError(f"the text is erased, but {message}")
        log.warning("%s", message)
    return before.entries - manifest.entries


def _copy(database: SegmentDatabase, manifest: Manifest, tombstoned: np.ndarray) -> ShardInfo:
    """A new shard of the entries that count. Extra pieces that only the others had are blanked."""
    old = Shard(database.folder, manifest.shard, manifest.key_width)
    old.verify_entries()
    old.verify_keys()  # or damage would get a new checksum
    info, used = ShardInfo(f"{int(old.name) + 1:06}"), set[int]()
    for start in range(0, max(len(old), 1), 4 * BLOCK_ROWS):
        block = old.part(start, start + 4 * BLOCK_ROWS)
        kept = ~np.isin(block.entries["segment"], tombstoned)
        info = shards.append(database.folder, info, block.key_bits[kept], block.entries[kept])
        tokens = block.entries["token"][kept]
        used.update(tokens[tokens >= manifest.vocabulary_size].tolist())
    unused = set(database.column("SELECT id FROM extra_pieces")) - used
    database.change_each("UPDATE extra_pieces SET piece = '' WHERE id = ?", zip(unused))
    return info


def _sweep(folder: Path, current: str) -> list[Path]:
    """Delete the keys and caches of every other shard, and what killed processes left. Returns the
    files that Windows keeps, since a reader has them mapped."""
    left = []
    for file in (*folder.glob("shards/[0-9]*.npy"), *folder.glob("indexes/*")):
        if file.is_file() and not file.name.startswith(f"{current}."):
            try:
                file.unlink(missing_ok=True)
            except PermissionError:
                left.append(file)
    return left
