"""A memory kept as tab-separated text, written by a script or saved from a spreadsheet."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.header import find_columns
from paec_control.formats.lines import read_lines
from paec_control.formats.segment import Segment
from paec_control.progress import counted

_HEADER_ROWS = 10  # how far down a header may stand, under a title
_CELL_LINES = 100  # how many lines one quoted cell may span
# A quoted cell holds a tab only on one line and beside another cell: else plain rows would merge.
_WITH_TAB = r'"(?:[^"\n]|"")*+"'
_CELL = rf'"(?:[^"\t]|"")*+"|{_WITH_TAB}(?=\t)|(?<=\t){_WITH_TAB}|[^"\t\n]*+'
_CELLS = re.compile(rf"(?:^|(?<=\t))(?:{_CELL})(?=\t|\Z)")
_QUOTED_ROW = re.compile(rf"(?:{_CELL})(?:\t(?:{_CELL}))*+")


def read_tsv(path: Path, languages: tuple[str, str], encoding: str = "utf-8") -> Iterator[Segment]:
    """Two columns, source then target, or any number under a header that names the two."""
    rows = ((line, cells) for line, cells in _rows(path, encoding) if any(map(str.strip, cells)))
    top = list(itertools.islice(rows, _HEADER_ROWS))
    if not top:
        raise PaecError(f"{path} is empty")
    columns = None
    for index, (line, cells) in enumerate(top):
        if columns := find_columns(cells, languages, f"{path}, line {line}"):
            del top[: index + 1]
            break
        if sum(bool(cell.strip()) for cell in cells) > 1 and len(cells) == 2:
            break  # the data has begun
    for line, cells in itertools.chain(top, rows):
        filled = max(index for index, cell in enumerate(cells, 1) if cell.strip())
        if len(cells) < 2 or (not columns and filled > 2):
            raise PaecError(
                f"{path}, line {line}: expected source, a tab and target, but found "
                f"{counted(filled, 'column')}; a wider file needs a header with "
                f"{languages[0]} and {languages[1]}"
            )
        source, target = (cells[i] if i < len(cells) else "" for i in columns or (0, 1))
        yield Segment(source, target, str(path), line)


def _rows(path: Path, encoding: str) -> Iterator[tuple[int, list[str]]]:
    if path.is_fifo():  # telling whether cells are quoted takes a pass of its own
        with tempfile.NamedTemporaryFile(suffix=".tsv") as copy, path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            yield from _rows(Path(copy.name), encoding)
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
            elif not re.search("[,;]", cell):
                needless = True
    return certain or not (bare and needless)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
