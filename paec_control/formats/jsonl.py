"""JSON Lines: a row of a table on each line."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

from paec_control.errors import PaecError, require_decoded
from paec_control.formats.header import find_columns
from paec_control.formats.lines import read_lines
from paec_control.formats.tally import Tally

_columns = functools.lru_cache(64)(find_columns)


def jsonl_records(
    path: Path, languages: tuple[str, str], encoding: str, tally: Tally
) -> Iterator[tuple[int, dict[str, str]]]:
    """Keys are read as a table's header. Those inside "translation" count too."""
    for line, text in enumerate(read_lines(path, encoding), 1):
        if not text.strip():
            continue
        try:
            item = json.loads(text)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large")
            raise PaecError(
                f"{tally.place(line)}: not JSON ({reason}); each line must hold one whole object"
            ) from None
        if isinstance(item, list) and len(item) == 2:
            item = {"source": item[0], "target": item[1]}
        if not isinstance(item, dict):
            raise PaecError(f"{tally.place(line)}: expected an object, but found {text!r:.40}")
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
