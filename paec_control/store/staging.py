"""Making a folder appear all at once, so that a killed build leaves nothing that looks whole."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from paec_control.errors import PaecError
from paec_control.files import exchange, sync_folder, write_text
from paec_control.progress import log
from paec_control.store.database import Database
from paec_control.store.manifest import CONTENTS, DATABASE, UNFINISHED
from paec_control.store.tensor_files import UNREADABLE, load


class StagingArea:
    """A hidden folder beside the store. A build reads its input into `intake`, and goes on in
    `work`, which outlives it if it is stopped."""

    def __init__(self, folder: Path) -> None:
        self.intake, self.work, self.old = folder / "intake", folder / "new", folder / "old"

    def resume(self, digest: str) -> bool:
        """Go on with the earlier work if that had the same digest; else with the intake."""
        marker = self.work / UNFINISHED
        if resumed := marker.is_file() and marker.read_bytes() == digest.encode():
            shutil.rmtree(self.intake)
        else:
            shutil.rmtree(self.work, ignore_errors=True)
            write_text(self.intake / UNFINISHED, digest)
            self.intake.rename(self.work)
        return resumed

    def has_keys(self) -> bool:
        try:
            with closing(Database.open(self.work)) as database:
                return database.manifest().entries > 0
        except PaecError:
            return False


@contextmanager
def staged_store(path: Path, overwrite: bool, is_locked: bool = False) -> Iterator[StagingArea]:
    """The staging's `work` becomes `path` when the block ends without an error.

    Args:
        is_locked: the caller is the writer of the store at `path`.
    """
    target = path.resolve()
    _check_replaceable(path, overwrite)
    folder = target.with_name(f".{target.name}.partial")
    staging = StagingArea(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise PaecError(f"another build is writing {path}") from None
    except OSError as error:
        raise PaecError(f"cannot create {path}: {error.strerror}") from error
    with lock:
        try:
            _recover(staging.old, target)
            _check_replaceable(path, overwrite)
            for leftover in (staging.intake, staging.old):
                shutil.rmtree(leftover, ignore_errors=True)
            staging.intake.mkdir()
            yield staging
            _check_replaceable(path, overwrite)
            _carry_controllers(target, staging.work)
            with nullcontext() if is_locked else _no_writer(target):
                (staging.work / UNFINISHED).unlink()
                _swap(staging, target)
        finally:
            _recover(staging.old, target)
            if staging.has_keys():
                shutil.rmtree(staging.intake, ignore_errors=True)
                log.info("The keys so far are in %s; the same command goes on from there", folder)
            else:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _no_writer(store: Path) -> Iterator[None]:
    """One that was at work would write the old store's rows into the new one's files."""
    with ExitStack() as stack:
        with suppress(PaecError):  # there is none, or it is damaged
            database = stack.enter_context(closing(Database.open(store)))
            stack.enter_context(database.transaction("BEGIN IMMEDIATE"))
        yield


def _swap(staging: StagingArea, target: Path) -> None:
    if not (target.exists() and any(target.iterdir())):
        staging.work.replace(target)
    elif not exchange(staging.work, target):
        target.rename(staging.old)
        staging.work.replace(target)
    else:
        staging.work.rename(staging.old)
    sync_folder(target.parent)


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
