"""Dates as files write them, in the one form that a store compares."""

import functools
import re
from datetime import UTC, datetime
from typing import Literal

from babel import UnknownLocaleError
from babel.dates import get_month_names

from paec_control.languages import base_language
from paec_control.text.boundaries import is_alphabetic

Order = Literal["day first", "month first"]

# That of a month or a weekday. In many scripts it has marks, which \w does not match.
_NAME = r"[^\d\s.,/:-]+"
# A day with the year first: 2024-12-31, 2024/12/31.
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)(?!\d)")
# A day with the year last: 31.12.2024, 12/31/24, 31-Dec-24, "Tuesday, December 31st, 2024".
_YEAR_LAST = re.compile(
    rf"(?:{_NAME}\.?, )?(\d\d?|{_NAME})(?:st|nd|rd|th)?([./, -]+)"
    rf"(\d\d?|{_NAME})(?:st|nd|rd|th)?[./, -]+(\d{{4}}|\d\d)(?![\d:])"
)
# A time after a day: the hour, the rest of the clock, AM or PM, and the zone.
_TIME = re.compile(r"(?:,?\s+|T)(\d\d?)(:[\d:.]+)\s?([AP]M)?\s?(?:UTC|GMT)?(.*)", re.IGNORECASE)


def utc_date(text: str, languages: tuple[str, ...] = ()) -> str | None:
    """None unless the text has one meaning."""
    dates = set(readings(text, languages).values())
    return dates.pop() if len(dates) == 1 else None


def readings(text: str, languages: tuple[str, ...] = ()) -> dict[Order | None, str]:
    """What a date may mean, by the order of day and month where that is open. No zone means UTC.

    Months may have their names in English or in one of `languages`.
    """
    text = text.strip()
    days: dict[Order | None, str] = {None: text}
    if day := _YEAR_FIRST.match(text):
        days = {None: _iso(day[1], day[2], day[3], text[day.end() :])}
    elif day := _YEAR_LAST.match(text):
        first, separator, second, year = day.groups()
        months, time = _months(languages), text[day.end() :]
        year = year if len(year) == 4 else str(datetime.strptime(year, "%y").year)
        if first.casefold() in months:
            days = {None: _iso(year, months[first.casefold()], second, time)}
        elif second.casefold() in months or separator[0] == ".":
            days = {None: _iso(year, months.get(second.casefold(), second), first, time)}
        else:
            days = {
                "day first": _iso(year, second, first, time),
                "month first": _iso(year, first, second, time),
            }
    return {order: date for order, written in days.items() if (date := _in_utc(written))}


def _iso(year: str, month: str, day: str, time: str) -> str:
    if clock := _TIME.fullmatch(time):
        hour = int(clock[1]) % 12 + 12 * (clock[3].upper() == "PM") if clock[3] else int(clock[1])
        time = f"T{hour:02}{clock[2]}{clock[4]}"
    return f"{year}-{month:0>2}-{day:0>2}{time}"


def _in_utc(written: str) -> str | None:
    try:
        moment = datetime.fromisoformat(written)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


@functools.lru_cache(4)
def _months(languages: tuple[str, ...]) -> dict[str, str]:
    """Each month's number by its names."""
    months: dict[str, str] = {}
    for language in (*map(base_language, languages), "en"):
        try:
            names = [
                *get_month_names("wide", locale=language).items(),
                *get_month_names("abbreviated", locale=language).items(),
                *get_month_names("abbreviated", "stand-alone", language).items(),
            ]
        except (UnknownLocaleError, ValueError):
            continue
        months |= {name.casefold().rstrip("."): str(number) for number, name in names}
    return {name: number for name, number in months.items() if is_alphabetic(name)}
