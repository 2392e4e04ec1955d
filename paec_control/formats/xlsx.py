"""The rows of an Excel workbook."""

import itertools
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import openpyxl

from paec_control.errors import PaecError, first_line
from paec_control.formats import limits
from paec_control.formats.blocks import read_blocks

_EXCEL_ROWS = 1 << 20
# How a workbook escapes one, such as _x000D_.
_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")


def xlsx_sheets(path: Path) -> Iterator[tuple[str, Iterator[tuple[int, list[str]]]]]:
    """The name and the rows of each visible sheet. A formula gives the value that was saved."""
    with tempfile.TemporaryFile() as copy:  # a workbook must be seekable, which gzip is not
        copy.writelines(read_blocks(path))
        size = path.stat().st_size or copy.tell()
        with _named_errors(path), warnings.catch_warnings(action="ignore"):
            # zipfile never unpacks more than a member declares.
            unpacked = sum(member.file_size for member in zipfile.ZipFile(copy).infolist())
            limits.require_plausible_size(path, size, unpacked)
            book = openpyxl.load_workbook(copy, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    yield sheet.title, _rows(sheet, path)


def _rows(sheet: Any, path: Path) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # many programs declare them wrongly
    rows = enumerate(itertools.islice(sheet.iter_rows(), _EXCEL_ROWS), 1)
    while True:
        with _named_errors(path), warnings.catch_warnings(action="ignore"):
            batch = [(n, [_text(cell) for cell in row]) for n, row in itertools.islice(rows, 100)]
        if not batch:
            return
        yield from batch


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return "#N/A"  # stands for any error
    text = _CONTROL_CHARACTER.sub(lambda found: chr(int(found[1], 16)), str(cell.value))
    return text.replace("\r\n", "\n")


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PaecError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged workbook causes
        raise PaecError(f"cannot read {path} as an Excel workbook: {first_line(error)}") from error
