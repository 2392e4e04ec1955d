"""Users' text on a terminal."""

import unicodedata
from collections.abc import Iterator

_JOINERS = "\u200c\u200d"  # invisible, but part of Persian words and of emoji


def visible(text: str) -> str:
    """What a terminal would obey, or what would reorder its line, is written as an escape."""
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") and c not in _JOINERS
        else c
        for c in text
    )


def aligned(rows: list[list[str]]) -> Iterator[str]:
    """The lines of a table, with its cells `visible`."""
    rows = [list(map(visible, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (w - _width(cell)) for cell, w in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()


def _width(text: str) -> int:
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
