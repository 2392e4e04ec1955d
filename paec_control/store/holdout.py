"""A test set drawn from the memory itself."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.progress import counted, log
from paec_control.store.changes import tombstone
from paec_control.store.manifest import MODEL_FILES
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store
from paec_control.text.normal_forms import one_line
from paec_control.types import Segment

USUAL_SEGMENTS = 500
_USUAL_SHARE, _LARGEST_SHARE = 0.1, 0.5


@contextmanager
def held_out(store: Store, count: int | None) -> Iterator[tuple[Path, list[Segment]]]:
    """A temporary view of the store without some segments and their duplicates, and those."""
    with tempfile.TemporaryDirectory() as name:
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
                database.revise(
                    manifest, segments=manifest.segments - tombstone(database, [*hidden])
                )
        _share_files(store.path.resolve(), view)
        log.info(
            "Holding out %s, and %s with the same source or translation",
            counted(len(test), "segment"),
            f"{len(hidden) - len(test):,} more",
        )
        yield view, [Segment(one_line(s.source), one_line(s.target)) for s in test]


def _share_files(store: Path, view: Path) -> None:
    """All but the caches that would tell of the hidden sources."""
    for folder in ("controllers", MODEL_FILES):
        if (store / folder).is_dir():
            shutil.copytree(store / folder, view / folder)
    for file in (*store.glob("shards/*.npy"), *store.glob("indexes/*.index")):
        link = view / file.relative_to(store)
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(file)
