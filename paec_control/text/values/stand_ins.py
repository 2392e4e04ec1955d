"""Showing a model values that are easy to copy, in the place of those that it gets wrong."""

import datetime
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from babel.dates import format_date

from paec_control.text.edits import replaced
from paec_control.text.values.formatting import write_value
from paec_control.text.values.locales import conventions_of
from paec_control.text.values.parser import find_values
from paec_control.text.values.value import Value

_NUMBERS = 37, 48, 53, 64, 29, 71, 86, 92, 43, 58, 67, 74  # none can be a day's hour
_DATES = [datetime.date(2003 + n, 3 + n, 17 + n) for n in range(6)]


class StandIn(NamedTuple):
    value: Value
    shown: str
    written: str
    """The value as the target language writes it."""


def stand_ins(source: str, faulty: Iterable[Value], languages: tuple[str, str]) -> list[StandIn]:
    """A plain number for each faulty one, and a plain date for each date, in the source's order."""
    ours, theirs = map(conventions_of, languages)
    numbers = (str(number) for number in _NUMBERS if str(number) not in source)
    dates = (format_date(d, "long", ours.locale) for d in _DATES if str(d.year) not in source)
    wrong, result = list(faulty), []
    for value in find_values(source, languages[0]):
        is_faulty = any(each in wrong for each in (value, *value.parts)) and not value.is_word
        if is_faulty and (shown := next(dates if value.kind == "date" else numbers, None)):
            result.append(StandIn(value, shown, write_value(value, ours, theirs)))
    return result


def with_stand_ins(source: str, chosen: Sequence[StandIn]) -> str:
    return replaced(source, [(each.value.start, each.value.end, each.shown) for each in chosen])


def without_stand_ins(output: str, chosen: Sequence[StandIn], languages: tuple[str, str]) -> str:
    """The real values, for the stand-ins that the translation has."""
    meant = [(find_values(each.shown, languages[0])[0], each.written) for each in chosen]
    found = (
        part
        for value in find_values(output, languages[1])
        for part in (value.parts if value.kind in ("range", "ratio") else (value,))
    )
    edits = [(v.start, v.end, written) for v in found for own, written in meant if own.equals(v)]
    return replaced(output, edits)


def written_with_symbols(
    value: Value, source: str, languages: tuple[str, str]
) -> tuple[int, int, str]:
    """The span of a value and of the symbols around it, and how the target language writes that."""
    symbols = [each for each in value.measures if each and each.is_symbol]
    if value.measures.scale or (value.measures.unit and not value.measures.unit.is_symbol):
        symbols = []
    start = min([value.start, *(each.start for each in symbols)])
    end = max([value.end, *(each.end for each in symbols)])
    written = write_value(value, *map(conventions_of, languages))
    return start, end, source[start : value.start] + written + source[value.end : end]
