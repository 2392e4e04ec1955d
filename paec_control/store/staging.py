"""Making a folder appear all at once, so that a killed build leaves nothing that looks whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.store.manifest import CONTENTS, DATABASE
from paec_control.store.tensor_files import UNREADABLE, load


@contextmanager
def staged_store(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder that becomes `path` when the block ends without an error."""
    target = path.resolve()
    _check_replaceable(path, overwrite)
    workshop = target.with_name(f".{target.name}.partial")
    new, old = workshop / "new", workshop / "old"
    try:
        workshop.mkdir(parents=True, exist_ok=True)
        lock = FileLock(workshop / "lock").acquire(timeout=0)
    except Timeout:
        raise PaecError(f"another build is writing {path}") from None
    except OSError as error:
        raise PaecError(f"cannot create {path}: {error.strerror}") from error
    with lock:
        try:
            _recover(old, target)
            _check_replaceable(path, overwrite)
            for leftover in (new, old):
                shutil.rmtree(leftover, ignore_errors=True)
            new.mkdir()
            yield new
            _check_replaceable(path, overwrite)
            _carry_controllers(target, new)
            if target.exists() and any(target.iterdir()):
                target.rename(old)
            new.replace(target)
        finally:
            _recover(old, target)
            shutil.rmtree(workshop, ignore_errors=True)


def _carry_controllers(old: Path, new: Path) -> None:
    """Trained controllers are the user's, and outlive a rebuild. Where the build has fitted one of
    the same name, an old one that had learned from a dev set is kept beside it."""
    for file in sorted(old.glob("controllers/*.safetensors"), reverse=True):
        if not (copy := new / "controllers" / file.name).exists():
            shutil.copy2(file, copy)
        elif _learned_from_dev(file):
            shutil.copy2(file, kept := copy.with_suffix(".old.safetensors"))
            log.warning("%s is new; the one trained with --dev is kept as %s", file.name, kept.name)


def _learned_from_dev(file: Path) -> bool:
    try:
        return bool(load(file).facts.get("dev")) and ".old." not in file.name
    except (*UNREADABLE, PaecError):
        return False


def _recover(old: Path, target: Path) -> None:
    """Undo a replacement that stopped between its two renames."""
    if old.exists() and not target.exists():
        old.rename(target)


def _check_replaceable(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise PaecError(f"{path} is a file; the first argument is the folder for the new store")
    names = {entry.name for entry in path.iterdir()} - {".DS_Store"}
    if not names:
        return
    if not names & {DATABASE, "shards"}:
        raise PaecError(f"{path} is not empty and is not a store; choose another folder")
    if not overwrite:
        raise PaecError(f"{path} already holds a store; pass --overwrite to replace it")
    own = {file for pattern in CONTENTS for file in path.glob(pattern)}
    if foreign := sorted(file for file in path.rglob("*") if not file.is_dir() and file not in own):
        raise PaecError(f"replacing {path} would delete {foreign[0]}; move that away first")
