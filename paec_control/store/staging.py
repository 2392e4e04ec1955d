"""Making a folder appear all at once, so that a killed build leaves nothing that looks whole."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from paec_control.errors import PaecError
from paec_control.files import exchange, sync_folder, write_text
from paec_control.progress import log
from paec_control.store.database import Database
from paec_control.store.input_files import require_outside_stores
from paec_control.store.manifest import BUILT, DATABASE, KEPT, UNFINISHED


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
def staged_store(path: Path, overwrite: bool) -> Iterator[StagingArea]:
    """The area's `work` becomes `path` when the block ends without an error. Meanwhile the writers
    of a store at `path` wait, as what they added would be lost."""
    target = path.resolve()
    require_outside_stores(path)
    _check_replaceable(path, overwrite)
    folder = _folder_beside(target)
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
            with _no_writer(target) as writers:
                yield staging
                _check_replaceable(path, overwrite)
                _finish(staging, target, writers)
        finally:
            _recover(staging.old, target)
            if staging.has_keys():
                shutil.rmtree(staging.intake, ignore_errors=True)
                log.info("The keys so far are in %s; the same command goes on from there", folder)
            else:
                shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()  # on Windows, the lock's file has kept it until now


def discard_staged(store: Path) -> None:
    """For the store's writer: delete what a stopped rebuild has left."""
    with suppress(FileNotFoundError):
        shutil.rmtree(_folder_beside(store.resolve()))


def _folder_beside(store: Path) -> Path:
    return store.with_name(f".{store.name}.partial")


@contextmanager
def _no_writer(store: Path) -> Iterator[ExitStack]:
    """Closing the stack lets them go on."""
    with ExitStack() as stack:
        with suppress(PaecError):  # there is none, or it is damaged
            database = stack.enter_context(closing(Database.open(store)))
            stack.enter_context(database.transaction("BEGIN IMMEDIATE"))
        yield stack


def _finish(staging: StagingArea, target: Path, writers: ExitStack) -> None:
    """Windows renames no folder that holds an open file. So there the old store's database is
    closed first, and the rename itself fails if a writer or a reader has it open."""
    marker = staging.work / UNFINISHED
    digest = marker.read_text("utf-8")
    marker.unlink()
    try:
        with suppress(PermissionError):
            _swap(staging, target)
            return
        _recover(staging.old, target)
        writers.close()
        _swap(staging, target)
    except PermissionError as error:
        write_text(marker, digest)
        raise PaecError(
            f"cannot replace {target}: it is protected, or another program has it open"
        ) from error


def _swap(staging: StagingArea, target: Path) -> None:
    if not (target.exists() and any(target.iterdir())):
        with suppress(FileNotFoundError):
            target.rmdir()  # Windows renames nothing onto a folder
        staging.work.replace(target)
    elif not exchange(staging.work, target):
        target.rename(staging.old)
        staging.work.replace(target)
    else:
        staging.work.rename(staging.old)
    sync_folder(target.parent)


def _recover(old: Path, target: Path) -> None:
    """Undo a replacement that stopped between its two renames."""
    if old.exists() and not target.exists():
        old.rename(target)


def _is_lazy(store: Path) -> bool:
    with suppress(PaecError), closing(Database.open(store)) as database:
        return database.manifest().lazy
    return False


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
        finish = "; paec build with no INPUT finishes it" * _is_lazy(path)
        raise PaecError(f"{path} already holds a store; pass --overwrite to replace it{finish}")
    own = {file for pattern in (*BUILT, *KEPT) for file in path.glob(pattern)}
    if foreign := sorted(file for file in path.rglob("*") if not file.is_dir() and file not in own):
        raise PaecError(f"replacing {path} would delete {foreign[0]}; move that away first")
