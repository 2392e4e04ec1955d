"""From a path to blocks of text: gzip, byte-order marks and encodings."""

import codecs
import gzip
import io
import itertools
import re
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
_MARKS = {  # UTF-32 first: its little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def suffix_of(path: Path) -> str:
    """In lower case, without its dot, and looking through .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.lstrip(".")


class Text:
    """A file's text, read once, in blocks. A byte-order mark stays at its start.

    That mark decides the encoding; else what `declaration` finds in the file; else `encoding`.
    """

    def __init__(
        self, path: Path, encoding: str = "utf-8", declaration: re.Pattern[bytes] | None = None
    ) -> None:
        self.name = _name(path)
        blocks = read_blocks(path)
        first = next(blocks, b"")
        while declaration and len(first) < _BLOCK_BYTES and (more := next(blocks, b"")):
            first += more
        self._blocks = itertools.chain([first], blocks, [b""])
        marked = next((known for mark, known in _MARKS.items() if first.startswith(mark)), None)
        found = declaration and declaration.search(first)
        declared = found[1].decode() if found else ""
        # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        self._declared = not marked and _is_encoding(declared) and _extends_ascii(declared)
        self.encoding = marked or (declared if self._declared else encoding)
        if not _is_encoding(self.encoding):
            raise PaecError(f"unknown encoding {encoding!r}; try cp1252 or utf-16")
        if self._declared and codecs.lookup(declared).name == "iso8859-1":
            is_windows = re.search(b"[\x80-\x9f]", first)  # its dashes and quotation marks
            self.encoding = "cp1252" if is_windows else declared

    def __iter__(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line, label = 1, self.encoding.upper()
        for block in self._blocks:
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(self.encoding, "ignore").count("\n")
                fix = (
                    "the file declares that encoding, so save it that way or declare the right one"
                    if self._declared
                    else "save the file as UTF-8, or name its encoding, as in --encoding cp1252"
                )
                raise PaecError(f"{self.name}, line {line}: not valid {label}; {fix}") from None
            if "\0" in text:
                line += text[: text.index("\0")].count("\n")
                raise PaecError(
                    f"{self.name}, line {line}: a NUL byte, so this is not {label} text; "
                    "if it is UTF-16, pass --encoding utf-16-le"
                )
            line += text.count("\n")
            yield text

    def whole(self) -> str:
        parts, length, tags = [], 0, 0
        for part in self:
            parts.append(part)
            length, tags = length + len(part), tags + part.count("<")
            limits.require_holdable(self.name, "the file", length, tags)
        return "".join(parts)


def read_blocks(path: Path) -> Iterator[bytes]:
    """A file's bytes, unpacked if they are gzipped. From a pipe, a block is what has arrived."""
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
            while block := stream.read1(_BLOCK_BYTES):
                unpacked += len(block)
                if packed:
                    limits.require_plausible_size(_name(path), packed.count, unpacked)
                yield block
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise PaecError(f"cannot read {_name(path)}: {reason}") from error


class _Counting(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.count = file, 0

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self.count += len(data)
        return data


def _name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _is_encoding(name: str) -> bool:
    try:
        b"\n".decode(name, "ignore")  # refuses codecs that are not for text, such as hex
    except (LookupError, ValueError):
        return False
    return True


def _extends_ascii(encoding: str) -> bool:
    return rb"<a \u0041+-".decode(encoding, "ignore") == r"<a \u0041+-"
