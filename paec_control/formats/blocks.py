"""A file's bytes in blocks, from a path or standard input, gzipped or not."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from paec_control.errors import PaecError, first_line
from paec_control.formats import limits

STANDARD_INPUT = Path("-")
_BLOCK_BYTES = 1 << 18


def suffix_of(path: Path) -> str:
    """In lower case, without its dot, and looking through .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.lstrip(".")


def display_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_blocks(path: Path, eager: bool = True) -> Iterator[bytes]:
    """A file's bytes, unpacked if they are gzipped. An `eager` block is what has arrived so far."""
    try:
        with ExitStack() as stack:
            file = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
            stream: io.BufferedIOBase = file  # type: ignore[assignment]
            packed, unpacked = None, 0
            if isinstance(file, io.BufferedReader) and file.peek(2)[:2] == b"\x1f\x8b":
                packed = _Counting(file)
                stream = stack.enter_context(gzip.GzipFile(fileobj=packed, mode="rb"))
            read = stream.read1 if eager else stream.read
            while block := read(_BLOCK_BYTES):
                unpacked += len(block)
                if packed:
                    limits.require_plausible_size(display_name(path), packed.count, unpacked)
                yield block
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise PaecError(f"cannot read {display_name(path)}: {reason}") from error


class _Counting(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.count = file, 0

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self.count += len(data)
        return data
