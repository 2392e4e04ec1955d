"""A table's rows as JSON: one on each line, or all in an array."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paec_control.errors import PaecError, require_decoded
from paec_control.formats.charsets import Text
from paec_control.formats.header import find_columns
from paec_control.formats.lines import split_lines
from paec_control.formats.tally import Tally

_columns = functools.lru_cache(64)(find_columns)
# How an array of rows begins, unlike a line that is a pair of strings.
_ARRAY = re.compile(r"\s*\[\s*[\[{\]]")
# White space, and the comma or bracket after it.
_PUNCTUATION = re.compile(r"\s*([\[,\]]?)\s*")


def json_records(
    path: Path, languages: tuple[str, str], encoding: str, tally: Tally
) -> Iterator[tuple[int, dict[str, str]]]:
    """Keys are read as a table's header. Those inside "translation" count too."""
    text = Text(path, encoding)
    is_array = _ARRAY.match(text.beginning())
    for line, item in _array_items(text, tally) if is_array else _line_items(text, tally):
        if isinstance(item, list) and len(item) == 2:
            item = {"source": item[0], "target": item[1]}
        if not isinstance(item, dict):
            raise PaecError(f"{tally.place(line)}: expected an object, but found {item!r:.40}")
        if isinstance(item.get("translation"), dict):
            item = item.pop("translation") | item
        if not (columns := _columns(tuple(item), languages)):
            tally.skip_languages(list(item))
            continue
        entries, record = list(item.items()), {}
        for role, place in columns.items():
            key, value = entries[place]
            if isinstance(value, list | dict):
                if role in ("source", "target"):
                    raise PaecError(f"{tally.place(line)}: {key!r} must be a string")
            elif value is not None:
                record[role] = str(value)
                require_decoded(tally.place(line), record[role])
        yield line, record


def holds_rows(path: Path, languages: tuple[str, str], encoding: str) -> bool:
    """Unlike a resource file, which is one object whose keys name no column."""
    text = Text(path, encoding)
    if not text.beginning().lstrip("\ufeff \t\r\n").startswith("{"):
        return True
    lines = filter(str.strip, (line for block in split_lines(text) for line in block))
    try:
        item = json.loads(next(lines).lstrip("\ufeff"))
    except (ValueError, RecursionError, PaecError):  # the last, if it is too long for a row
        return False
    keys = (*item, *item["translation"]) if isinstance(item.get("translation"), dict) else item
    return bool(next(lines, "") or _columns(tuple(keys), languages))


def _line_items(text: Text, tally: Tally) -> Iterator[tuple[int, Any]]:
    for line, written in enumerate((line for block in split_lines(text) for line in block), 1):
        if written := written.lstrip("\ufeff").strip():
            try:
                yield line, json.loads(written)
            except (ValueError, RecursionError) as error:
                raise _not_json(tally.place(line), error) from None


def _array_items(text: Text, tally: Tally) -> Iterator[tuple[int, Any]]:
    whole, decoder = text.whole(), json.JSONDecoder()
    line, counted, end = 1, 0, 0
    try:
        while (before := _PUNCTUATION.match(whole, end)) and before[1] == ("," if end else "["):
            start = end = before.end()
            if whole.startswith("]", start):
                continue
            line, counted = line + whole.count("\n", counted, start), start
            item, end = decoder.raw_decode(whole, start)
            yield line, item
        if whole[end:].strip() != "]":
            raise json.JSONDecodeError("Expecting a comma, or the array's end", whole, end)
    except (ValueError, RecursionError) as error:
        raise _not_json(tally.place(getattr(error, "lineno", line)), error) from None


def _not_json(place: str, error: Exception) -> PaecError:
    return PaecError(
        f"{place}: not JSON ({getattr(error, 'msg', 'too large')}); "
        "the file must be an array of objects, or hold one whole object on each line"
    )
