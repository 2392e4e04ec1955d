"""Reading lines of text the way people save them: any line ending, a byte-order mark, gzip."""

import codecs
import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from paec_control.errors import PaecError, first_line

STANDARD_INPUT = Path("-")
_BLOCK_BYTES = 1 << 18
_MARKS = {  # UTF-32 first: its little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file, without their endings."""
    return itertools.chain.from_iterable(read_line_blocks(path, encoding))


def read_line_blocks(path: Path, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of a file in blocks. From a pipe, a block is what has arrived so far.

    A byte-order mark overrides `encoding`. Only LF, CRLF, and CR in a file with no LF end a
    line: the other separators that `str.splitlines` knows would misalign a pair of files.
    """
    name = "standard input" if path == STANDARD_INPUT else str(path)
    ending, unfinished = "", ""
    for text in _decode(_read_blocks(path, name), name, encoding):
        unfinished += text
        if not ending:
            ending = "\n" if "\n" in unfinished else "\r" if "\r" in unfinished[:-1] else ""
        if ending and ending in unfinished:
            *lines, unfinished = unfinished.split(ending)
            yield [_trimmed(line) for line in lines]
    if unfinished.lstrip("\ufeff"):
        yield [_trimmed(unfinished)]


def _trimmed(line: str) -> str:
    return line.rstrip("\r").lstrip("\ufeff")  # files joined with `cat` have marks inside


def _read_blocks(path: Path, name: str) -> Iterator[bytes]:
    try:
        with ExitStack() as stack:
            file = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
            stream: io.BufferedIOBase = file  # type: ignore[assignment]
            if isinstance(file, io.BufferedReader) and file.peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(gzip.GzipFile(fileobj=file))
            while block := stream.read1(_BLOCK_BYTES):
                yield block
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise PaecError(f"cannot read {name}: {reason}") from error


def _decode(blocks: Iterator[bytes], name: str, encoding: str) -> Iterator[str]:
    first = next(blocks, b"")
    encoding = next((known for mark, known in _MARKS.items() if first.startswith(mark)), encoding)
    try:
        b"\n".decode(encoding, "ignore")  # refuses codecs that are not for text, such as hex
    except LookupError:
        raise PaecError(f"unknown encoding {encoding!r}; try cp1252 or utf-16") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for block in itertools.chain([first], blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise PaecError(
                f"{name}, line {line}: not valid {encoding.upper()}; "
                "save the file as UTF-8, or name its encoding, as in --encoding cp1252"
            ) from None
        if "\0" in text:
            line += text[: text.index("\0")].count("\n")
            raise PaecError(
                f"{name}, line {line}: a NUL byte, so this is not {encoding.upper()} text; "
                "if it is UTF-16, pass --encoding utf-16-le"
            )
        line += text.count("\n")
        yield text
