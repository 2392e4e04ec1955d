"""Writing files so that a crash leaves the old one or the new one, never half of one."""

import ctypes
import errno
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from paec_control.errors import PaecError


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
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename is None:
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system cannot: only Linux can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here, swap = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    return rename is not None and rename(here, bytes(first), here, bytes(second), swap) == 0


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
