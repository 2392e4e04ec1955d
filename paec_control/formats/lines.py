"""Reading lines of text the way people save them: any line ending, a byte-order mark, gzip."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from paec_control.formats import limits
from paec_control.formats.charsets import Text


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file, without their endings."""
    return itertools.chain.from_iterable(read_line_blocks(path, encoding))


def read_line_blocks(path: Path, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of a file in blocks. From a pipe, a block is what has arrived so far."""
    for lines in split_lines(Text(path, encoding)):
        yield [line.rstrip("\r\n").lstrip("\ufeff") for line in lines]  # `cat` leaves marks inside


def split_lines(text: Text) -> Iterator[list[str]]:
    """Blocks of lines, each with its ending.

    Only LF, CRLF, and CR in a file with no LF end a line: the other separators that
    `str.splitlines` knows would misalign a pair of files.
    """
    ending, unfinished, done = "", "", 0
    for block in text:
        unfinished += block
        if not ending:
            ending = "\n" if "\n" in unfinished else "\r" if "\r" in unfinished[:-1] else ""
        *lines, rest = unfinished.split(ending) if ending else [unfinished]
        if len(unfinished) > limits.LINE_CHARACTERS:
            for number, line in enumerate([*lines, rest], done + 1):
                place = f"{text.name}, line {number}"
                limits.require_length(place, "the line", len(line), limits.LINE_CHARACTERS)
        unfinished, done = rest, done + len(lines)
        if lines:
            yield [line + ending for line in lines]
    if unfinished:
        yield [unfinished]
