"""The rows of tab-separated text, written by a script or saved from a spreadsheet."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from paec_control.formats.lines import read_lines

_CELL_LINES = 100  # how many lines one quoted cell may span
# A quoted cell holds a tab only on one line and beside another cell: else plain rows would merge.
_WITH_TAB = r'"(?>(?:[^"\n]|"")*)"'
# A cell in quotation marks, or one that has none.
_CELL = rf'"(?>(?:[^"\t]|"")*)"|{_WITH_TAB}(?=\t)|(?<=\t){_WITH_TAB}|[^"\t\n]*+'
# Each cell of a row.
_CELLS = re.compile(rf"(?:^|(?<=\t))(?:{_CELL})(?=\t|\Z)")
# A whole row that follows a spreadsheet's rules of quoting.
_QUOTED_ROW = re.compile(rf"(?:{_CELL})(?>(?:\t(?:{_CELL}))*)")


def tsv_rows(path: Path, encoding: str) -> Iterator[tuple[int, list[str]]]:
    if path.is_fifo():  # telling whether cells are quoted takes a pass of its own
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "piped.tsv")
            with path.open("rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            yield from tsv_rows(copy, encoding)
    elif _is_quoted(read_lines(path, encoding)):
        for line, row in _quoted_rows(read_lines(path, encoding)):
            yield line, [_unquoted(cell) for cell in _CELLS.findall(row)]
    else:
        for line, row in enumerate(read_lines(path, encoding), 1):
            yield line, row.split("\t")


def _quoted_rows(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Join the lines that a quoted cell spans."""
    numbered = enumerate(lines, 1)
    for line, row in numbered:
        if row.count('"') % 2:
            for _, more in itertools.islice(numbered, _CELL_LINES):
                row += "\n" + more
                if more.count('"') % 2:
                    break
        yield line, row


def _is_quoted(lines: Iterable[str]) -> bool:
    """Whether quotation marks are a spreadsheet's wrapping, rather than part of the text.

    They are if all of them follow its rules, and it had a reason to write each: it wraps either
    every cell, or those with a quotation mark, a line break or a separator.
    """
    bare = needless = certain = False
    for _, row in _quoted_rows(lines):
        if not _QUOTED_ROW.fullmatch(row):
            return False
        for cell in filter(None, _CELLS.findall(row)):
            if not cell.startswith('"'):
                bare = True
            elif '""' in cell[1:-1] or "\n" in cell or "\t" in cell:
                certain = True
            elif "," not in cell and ";" not in cell:
                needless = True
    return certain or not (bare and needless)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
