"""A test set drawn from the memory itself."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.files import share
from paec_control.progress import counted, log
from paec_control.store.changes import forget_keys, tombstone
from paec_control.store.fitted import share_fitted
from paec_control.store.manifest import MODEL_FILES, ShardInfo
from paec_control.store.segments import SegmentDatabase
from paec_control.store.shard import append
from paec_control.store.store import Store
from paec_control.text.normal_forms import one_line
from paec_control.types import Segment

USUAL_SEGMENTS = 500
_USUAL_SHARE, _LARGEST_SHARE = 0.1, 0.5


@contextmanager
def held_out(store: Store, count: int | None) -> Iterator[tuple[Path, list[Segment]]]:
    """A temporary view of the store without some segments and their duplicates, and those."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        size, view = store.manifest.segments, Path(name)
        count = count or min(USUAL_SEGMENTS, int(size * _USUAL_SHARE))
        if not 0 < count <= size * _LARGEST_SHARE:
            raise PaecError(
                f"{store.path} has {counted(size, 'segment')}, too few to hold out "
                f"{count or 'any'}; give a test set as SRC and REF"
            )
        with closing(SegmentDatabase.create(view)) as database:
            store.segments.copy_to(database)
            test = [segment for _, segment in database.sample(count)]
            hidden = {int(n) for segment in test for n in database.duplicates_of(segment)}
            with database.writing():
                manifest = database.manifest()
                left = manifest.segments - tombstone(database, [*hidden])
                if is_lazy := store.manifest.lazy:  # its jobs must not write to shared files
                    manifest = dataclasses.replace(manifest, shard=_no_keys(database, store))
                database.revise(manifest, segments=left, lazy=is_lazy)
        _share_files(store.path.resolve(), view, with_keys=not is_lazy)
        share_fitted(store.path.resolve(), view, hidden)
        log.info(
            "Holding out %s, and %s with the same source or translation",
            counted(len(test), "segment"),
            f"{len(hidden) - len(test):,} more",
        )
        yield view, [Segment(one_line(s.source), one_line(s.target)) for s in test]


def _no_keys(database: SegmentDatabase, store: Store) -> ShardInfo:
    forget_keys(database)
    nothing = store.shard.part(0, 0)
    return append(database.folder, ShardInfo("000000"), nothing.key_bits, nothing.entries)


def _share_files(store: Path, view: Path, with_keys: bool) -> None:
    """All but the caches that would tell of the hidden sources."""
    for folder in ("controllers", MODEL_FILES):
        if (store / folder).is_dir():
            shutil.copytree(store / folder, view / folder)
    for file in (*store.glob("shards/*.npy"), *store.glob("indexes/*.index")) if with_keys else ():
        link = view / file.relative_to(store)
        link.parent.mkdir(exist_ok=True)
        share(file, link)
