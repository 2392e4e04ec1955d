"""The rows of a CSV file, whichever separator the spreadsheet chose."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.formats.header import find_columns, named_languages
from paec_control.formats.lines import read_lines

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SAMPLE_LINES = 200
# The first line with which a file tells Excel its separator.
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\W*')


def csv_rows(
    path: Path, languages: tuple[str, str], encoding: str
) -> Iterator[tuple[int, list[str]]]:
    lines = (f"{line}\n" for line in read_lines(path, encoding))
    top = list(itertools.islice(lines, _SAMPLE_LINES))
    if top and (hint := _SEPARATOR_HINT.fullmatch(top[0])):
        separator, top[0] = hint[1], "\n"
    else:
        separator = _separator(top, languages, path)
    later = [cell for row in _sample(top, separator) for cell in row[1:] if cell]
    is_spaced = sum(cell.startswith(" ") for cell in later) > len(later) / 2
    reader = csv.reader(
        itertools.chain(top, lines), delimiter=separator, skipinitialspace=is_spaced, strict=True
    )
    line, width = 1, 2
    try:
        for cells in reader:
            if reader.line_num == line:
                width = max(len(cells), 2)
            elif _holds_rows(cells, separator + " " * is_spaced, width):
                raise PaecError(
                    f"{path}, line {line}: a quotation mark here and one on line {reader.line_num} "
                    'make one cell of what looks like several rows; write each as "" in a quoted '
                    "cell, or save the table as xlsx"
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        reason = (
            f"a cell is longer than the limit of {limits.SEGMENT_CHARACTERS:,} characters, or "
            if "limit" in str(error)
            else ""
        )
        raise PaecError(
            f"{path}, line {line}: {reason}a quoted cell does not end where it should; "
            'a quotation mark inside one is written ""'
        ) from None


def _holds_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether one cell has all the line breaks, and each line would be a row without its quotes."""
    if sum("\n" in cell for cell in cells) != 1:
        return False
    lines = filter(str.strip, separator.join(cells).split("\n"))
    # In prose, a space follows a comma or a semicolon.
    return all(line.count(separator) - line.count(f"{separator} ") >= width - 1 for line in lines)


def _separator(lines: list[str], languages: tuple[str, str], path: Path) -> str:
    """The one that reveals a header; else the one that most often gives two cells."""
    samples = {separator: _sample(lines, separator) for separator in _SEPARATORS}
    for recognise, depth in ((find_columns, 20), (named_languages, 1)):
        for separator, rows in samples.items():
            if any(recognise(cells, languages) for cells in rows[:depth]):
                return separator
    scores = {
        separator: (
            sum(sum(map(bool, cells)) == 2 for cells in rows),
            sum(len(cells) > 1 for cells in rows),
        )
        for separator, rows in samples.items()
    }
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and any(scores[best[0]]):
        raise PaecError(
            f"{path}: its columns could be separated by {_SEPARATORS[best[0]]} or by "
            f"{_SEPARATORS[best[1]]}; add a header such as {best[0].join(languages)}"
        )
    return best[0]


def _sample(lines: Iterable[str], separator: str) -> list[list[str]]:
    """The rows that are not blank, up to the first that breaks the rules of quoting."""
    rows = []
    try:
        for cells in csv.reader(lines, delimiter=separator, strict=True):
            if any(map(str.strip, cells)):
                rows.append(cells)
    except csv.Error:
        pass
    return rows
