"""Writing files so that a crash leaves the old one or the new one, never half of one."""

import ctypes
import errno
import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from paec_control.errors import PaecError

_WAITS = 0.05, 0.2, 0.75  # seconds, for a program such as a virus scanner to close a file


def is_stream(path: Path) -> bool:
    """A pipe or a device. /dev/stdout counts even when the shell has pointed it at a file."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` when the block ends without an error."""
    if path.is_dir():
        raise PaecError(f"cannot write {path}: it is a folder")
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise PaecError(f"cannot write {path}: {error.strerror}") from error
    try:
        with file:
            yield file
            sync_file(file)
        if target.exists():
            shutil.copymode(target, draft)
        _move_over(draft, target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename is None:
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _move_over(draft: Path, target: Path) -> None:
    """Windows refuses while any program has either of them open."""
    for wait in _WAITS:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(wait)
    try:
        draft.replace(target)
    except PermissionError as error:
        raise PaecError(
            f"cannot replace {target}: it is protected, or another program has it open"
        ) from error


def share(file: Path, link: Path) -> None:
    """Make `link` a way to read `file`. Windows allows few users a symbolic link, and no system
    allows a hard one across disks."""
    for make in (link.symlink_to, link.hardlink_to):
        with suppress(OSError):
            make(file)
            return
    shutil.copyfile(file, link)


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system cannot: only Linux can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here, swap = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    return rename is not None and rename(here, bytes(first), here, bytes(second), swap) == 0


def sync_file(file: BinaryIO) -> None:
    """Make what was written last through a loss of power."""
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
        import fcntl

        with suppress(OSError):  # a network disk lacks it
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def sync_folder(path: Path) -> None:
    """Make the names in it last through a loss of power."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")
