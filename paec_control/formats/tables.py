"""The rows of tables: TSV, CSV, Excel workbooks and JSON."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.blocks import suffix_of
from paec_control.formats.cells import ERROR
from paec_control.formats.delimited import csv_rows
from paec_control.formats.header import (
    find_columns,
    find_keyed_columns,
    named_languages,
    rival_column,
)
from paec_control.formats.json_files import json_records
from paec_control.formats.tally import Tally
from paec_control.formats.tsv import tsv_rows
from paec_control.progress import counted, log

_WORKBOOKS, _JSON = ("xlsx", "xlsm"), ("jsonl", "ndjson", "json")
SUFFIXES = ("tsv", "tab", "csv", *_WORKBOOKS, *_JSON)
_HEADER_ROWS = 20  # how far down a header may stand, under a title
_YES = ("yes", "true", "1")
_FLAGS = ("fuzzy", "escaped")  # a record has these only where they say yes
# A name by which a program asks for a text: menu.open, MENU_OPEN, menuOpen, 1042.
_KEY = re.compile(r"\w+(?:[._/:]+[\w-]+)+|[a-z]+[A-Z]\w*|\d+")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?[\w-]*")

Row = tuple[int, list[str]]
Record = tuple[int, dict[str, str]]
"""A line, and its cells that are not empty by their role, such as "source"."""


def read_records(
    path: Path, languages: tuple[str, str], encoding: str, tally: Tally, loose: bool = False
) -> Iterator[Record]:
    """`loose` lets a table with no header have one column, or more than two."""
    for line, cells in _records(path, languages, encoding, tally, loose):
        record = {r: c for r, c in cells.items() if r not in _FLAGS or c.strip().lower() in _YES}
        errors = {role for role, cell in record.items() if ERROR.fullmatch(cell)}
        if "escaped" in record:
            yield line, record
        elif errors & {"source", "target"}:
            tally.skip("with a spreadsheet's error")
        elif "key" in record and _KEY.fullmatch(record["source"].strip()):
            tally.skip("with a key for a source")
        else:
            yield line, {role: cell for role, cell in record.items() if role not in errors}


def _records(
    path: Path, languages: tuple[str, str], encoding: str, tally: Tally, loose: bool
) -> Iterator[Record]:
    suffix = suffix_of(path)
    if suffix in _JSON:
        yield from json_records(path, languages, encoding, tally)
    elif suffix in _WORKBOOKS:
        yield from _from_sheets(path, languages, loose)
    else:
        rows = csv_rows(path, languages, encoding) if suffix == "csv" else tsv_rows(path, encoding)
        table = _Table(rows, languages, f"{path}, line")
        if not table.top:
            raise PaecError(f"{path} is empty")
        if suffix != "csv" and path.is_file() and all(len(cells) < 2 for _, cells in table.top):
            with suppress(PaecError):  # perhaps a spreadsheet saved it with another separator
                other = _Table(csv_rows(path, languages, encoding), languages, f"{path}, line")
                table = other if other.columns else table
        separator = "a separator" if suffix == "csv" else "a tab"
        yield from table.records(f"source, {separator} and target", loose)


def _from_sheets(path: Path, languages: tuple[str, str], loose: bool) -> Iterator[Record]:
    """Every sheet that has a header for the two languages. If none has, the first."""
    from paec_control.formats.xlsx import xlsx_sheets  # openpyxl is slow to import

    def tables() -> Iterator[tuple[str, _Table]]:
        for name, rows in xlsx_sheets(path):
            if (
                table := _Table(rows, languages, f"{path}, sheet {name!r}, row", is_sheet=True)
            ).top:
                yield name, table

    headed = {name: bool(table.columns) for name, table in tables()}
    if not headed:
        raise PaecError(f"{path} is empty")
    chosen = [name for name in headed if headed[name]] or list(headed)[:1]
    for name, table in tables():
        if name in chosen:
            yield from table.records("source and target", loose)
        else:
            log.warning(
                "%s: skipped the sheet %r, with no header for %s and %s", path, name, *languages
            )


class _Table:
    def __init__(
        self, rows: Iterable[Row], languages: tuple[str, str], place: str, is_sheet: bool = False
    ) -> None:
        """The rows of a sheet may be of any length; in a text file, that is a sign of a fault."""
        self._languages, self._place, self._is_sheet = languages, place, is_sheet
        self._rows = self._unfenced(row for row in rows if any(map(str.strip, row[1])))
        self.top = list(itertools.islice(self._rows, _HEADER_ROWS))
        found = ((n, find_columns(cells, languages)) for n, (_, cells) in enumerate(self.top))
        self._header_index, self.columns = next((f for f in found if f[1]), (0, None))

    def records(self, expected: str, loose: bool) -> Iterator[Record]:
        if self.columns:
            return self._under_header(self.columns)
        line, cells = next((row for row in self.top if len(_filled(row[1])) > 1), self.top[0])
        if named := named_languages(cells, self._languages):
            absent = [code for code in self._languages if code.lower() not in named]
            raise PaecError(
                f"{self._place} {line}: the header names {', '.join(named)}, "
                f"but not {' or '.join(absent)}"
            )
        if columns := find_keyed_columns(cells, self._languages):
            self._header_index = self.top.index((line, cells))
            return self._under_header(columns)
        pairs = [row for _, row in self.top if len(_filled(row)) == 2]
        if not loose and pairs and all(_is_key_and_text(*filter(str.strip, row)) for row in pairs):
            raise self._only_keys(line, cells[_filled(cells)[0]])
        return self._bare(expected, loose)

    def _unfenced(self, rows: Iterator[Row]) -> Iterator[Row]:
        """A table that was copied from a chat or a page stands between Markdown's fences."""
        top = list(itertools.islice(rows, _HEADER_ROWS))
        above = list(itertools.takewhile(lambda row: not _is_fence(row[1]), top))
        has_begun = any(find_columns(cells, self._languages) for _, cells in above)
        is_fenced = len(above) < len(top) and not has_begun and not self._is_sheet
        is_inside, outside = not is_fenced, []
        for line, cells in itertools.chain(top, rows):
            if is_fenced and _is_fence(cells):
                is_inside = not is_inside
            elif is_inside:
                yield line, cells
            elif len(_filled(cells)) > 1:
                outside.append(line)
        if outside:
            skipped = counted(len(outside), "row")
            log.warning("%s %d: skipped %s outside the fences", self._place, outside[0], skipped)

    def _only_keys(self, line: int, key: str) -> PaecError:
        return PaecError(
            f"{self._place} {line}: {key!r:.40} is a key, not a source text; a memory needs a "
            f"column of texts under the header {self._languages[0]}"
        )

    def _under_header(self, columns: dict[str, int]) -> Iterator[Record]:
        header_line, header = self.top[self._header_index]
        if any(len(_filled(cells)) > 1 for _, cells in self.top[: self._header_index]):
            log.warning("%s %d is the header; skipped what is above it", self._place, header_line)
        below = self.top[self._header_index + 1 :]
        if (place := columns.get("key")) is not None:  # some programs use the text as its key
            keys = [(line, cells[place].strip()) for line, cells in below if place < len(cells)]
            named = [(line, key) for line, key in keys if _KEY.fullmatch(key) or _is_bare_word(key)]
            if named and 2 * len(named) >= len(keys):
                raise self._only_keys(*named[0])
        rivals = [
            (columns[side], rival)
            for side in ("source", "target")
            if (rival := rival_column(header, self._languages, columns, side)) is not None
        ]
        for line, cells in itertools.chain(below, self._rows):
            if _filled(cells)[-1] >= len(header) and not self._is_sheet:
                raise PaecError(
                    f"{self._place} {line} has {counted(len(cells), 'column')}, but the header "
                    f"has {len(header)}; a cell that holds the separator needs quotation marks"
                )
            if cells == header:  # it comes again where files were joined
                continue
            cells = cells + [""] * (len(header) - len(cells))
            for place, rival in rivals:
                if cells[place].strip() != cells[rival].strip():
                    raise PaecError(
                        f"{self._place} {line}: columns {place + 1} and {rival + 1} differ, and "
                        f"the header calls both {header[place].strip()!r:.40}; rename one of them"
                    )
            yield line, {role: cells[place] for role, place in columns.items() if cells[place]}

    def _bare(self, expected: str, loose: bool) -> Iterator[Record]:
        used = {place for _, cells in self.top for place in _filled(cells)}
        first = min(used) if len(used) > 1 else 0  # a table need not begin in column A
        for line, cells in itertools.chain(self.top, self._rows):
            filled = _filled(cells)
            width = filled[-1] + 1 - min(first, filled[0])
            is_short = len(cells) < 2 and (not self._is_sheet or len(used) < 2)
            if (is_short or width > 2) and not loose:
                raise PaecError(
                    f"{self._place} {line}: expected {expected}, but found "
                    f"{counted(width, 'column')}; any other layout needs a header with "
                    f"{' and '.join(self._languages)}"
                )
            yield line, dict(zip(("source", "target"), cells[first:], strict=False))


def _is_fence(cells: list[str]) -> bool:
    """In a row that has a separator, such signs are a cell's text."""
    return len(cells) == 1 and bool(_FENCE.fullmatch(cells[0].strip()))


def _is_bare_word(cell: str) -> bool:
    return cell.islower() and " " not in cell


def _is_key_and_text(first: str, second: str) -> bool:
    is_key = _KEY.fullmatch(first.strip()) and any(map(str.isalpha, first))
    return bool(is_key) and not _KEY.search(second)


def _filled(cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip()]
