"""What a rebuild takes over from the store that it replaces: all that people put there.

The new database starts as a copy of the old one, less the tables that follow from the model. Of the
files, it takes those that `manifest.KEPT` names.
"""

import shutil
import uuid
from contextlib import closing
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.languages import match_pair
from paec_control.progress import log
from paec_control.store.changes import forget_keys
from paec_control.store.manifest import DATABASE, KEPT, DamagedStore
from paec_control.store.schema import TABLES
from paec_control.store.segments import SegmentDatabase
from paec_control.store.tensor_files import UNREADABLE, load

_FILLED_BY_BUILDS = "manifest", "segments", "deliveries", "files", "inputs", "changes", "history"


def begin_rebuild(store: Path, database: SegmentDatabase, languages: tuple[str, str]) -> bool:
    """Copy into the new `database` what there is at `store`. False if nothing carries over."""
    if not (store / DATABASE).is_file():
        return True
    try:
        with closing(SegmentDatabase.open(store)) as old:
            old.verify()
            own = old.manifest().model.languages
            if own == languages or match_pair(languages, own) == (0, 1):
                carry_database(old, database)
                return True
            if _holds_work(old):
                raise PaecError(
                    f"{store} holds work for {own[0]} to {own[1]}, which a store for "
                    f"{languages[0]} to {languages[1]} cannot keep; choose another folder, "
                    "or pass --fresh to discard it"
                )
            return False
    except DamagedStore:
        place = store.resolve()
        saved = place.with_name(f"{place.name}.damaged-{uuid.uuid4().hex[:8]}.sqlite")
        shutil.copy2(store / DATABASE, saved)
        log.warning(
            "The old database is damaged, so its corrections and history cannot be carried over. "
            "It is saved as %s",
            saved,
        )
        return True


def carry_database(old: SegmentDatabase, new: SegmentDatabase) -> None:
    old.copy_to(new)
    with new.writing():
        forget_keys(new)
        for name in ("segments", "history"):
            new.change(
                f"""UPDATE {name} SET source_pieces = NULL, target_pieces = NULL
                WHERE source_pieces IS NOT NULL"""
            )


def carry_files(old: Path, new: Path) -> None:
    """Where the build has made a file of the same name, the new one counts. An old controller that
    had learned from a dev set is then kept beside it."""
    for file in _kept_files(old):
        copy = new / file.relative_to(old)
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            shutil.copy2(file, copy)
        elif _learned_from_dev(file):
            shutil.copy2(file, kept := copy.with_suffix(".old.safetensors"))
            log.warning("%s is new; the one trained with --dev is kept as %s", file.name, kept.name)


def _kept_files(store: Path) -> list[Path]:
    """A controller comes before its `.old` one, whose place it may take."""
    return sorted((file for pattern in KEPT for file in store.glob(pattern)), reverse=True)


def _learned_from_dev(file: Path) -> bool:
    try:
        return bool(load(file).facts.get("dev")) and ".old." not in file.name
    except (*UNREADABLE, PaecError):
        return False


def _holds_work(old: SegmentDatabase) -> bool:
    """Whether it has anything that building again from the same files would not make."""
    queries = [
        "SELECT 1 FROM changes WHERE kind != 'build' AND time IS NOT NULL",
        "SELECT 1 FROM changes WHERE kind = 'correction'",
        "SELECT 1 FROM files WHERE NOT built",
    ]
    others = (t.name for t in TABLES if not t.follows_model and t.name not in _FILLED_BY_BUILDS)
    queries += (f"SELECT 1 FROM {name}" for name in others)
    return any(old.rows(f"{query} LIMIT 1") for query in queries) or any(
        file.name != "auto.safetensors" or _learned_from_dev(file)
        for file in _kept_files(old.folder)
    )
