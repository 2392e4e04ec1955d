"""How a language writes numbers and dates, from CLDR."""

import datetime
import functools
import re
from dataclasses import dataclass

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.dates import format_date, get_day_names, get_month_names, get_period_names
from babel.numbers import get_decimal_symbol, get_group_symbol

from paec_control.languages import base_language, language_tag, region_of, script_of

_WORLD = "001"  # CLDR's region for a language as it is written internationally
_MARKED_DATE = re.compile(r"2026(\w) ?6(\w) ?7(\w)")
_HOURS = {"noon": 12, "midnight": 0}
_PERIODS = {"am": "am", "morning": "am", "pm": "pm", "afternoon": "pm", "evening": "pm"}


@dataclass(frozen=True, eq=False)
class Conventions:
    language: str
    locale: Locale
    decimal: str
    group: str
    month_first: bool
    """In a date of digits, such as 06/07/2026."""
    order_varies: bool
    """No region was given, and the language's regions differ in that order, as with English."""
    world: Locale
    """The language as it is written internationally, with "litre" for "liter"."""
    months: dict[str, int]
    """Names and abbreviations, with no full stop. The English "may" is not among them."""
    weekdays: dict[str, int]
    hours: dict[str, int]
    """The words for noon and midnight."""
    periods: dict[str, str]
    """From "p.m." or "nachmittags" to "am" or "pm"."""
    date_marks: tuple[str, ...]
    """What follows the year, the month and the day where all are numbers, as in 2026年6月7日."""
    is_latin: bool
    """Its script has the international symbols. Another has abbreviations of its own: мг, ม."""


@functools.cache
def conventions_of(code: str) -> Conventions:
    """A language that CLDR lacks gets its neutral conventions."""
    language = base_language(code)
    locale = _locale(language_tag(code)) or _locale(language) or Locale("root")
    world = _locale(f"{language}-{_WORLD}") or locale
    months = {
        form.rstrip("."): number
        for width in ("abbreviated", "wide")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, locale).items()
        if not any(map(str.isdigit, name))
        for form in (name, name.capitalize(), name.upper())
    }
    periods = {
        name.lower(): half
        for width in ("abbreviated", "wide")
        for period, name in get_period_names(width, "format", locale).items()
        if (half := _PERIODS.get(period.rstrip("12")))
    }
    names = get_period_names("wide", "format", locale)
    marks = _MARKED_DATE.fullmatch(format_date(datetime.date(2026, 6, 7), "long", locale))
    return Conventions(
        language=language,
        locale=locale,
        decimal=get_decimal_symbol(locale),
        group=get_group_symbol(locale),
        month_first=_is_month_first(locale),
        order_varies=not region_of(code) and _is_month_first(world) != _is_month_first(locale),
        world=world,
        months=months,
        weekdays={name.lower(): day for day, name in get_day_names(locale=locale).items()},
        hours={names[period].lower(): hour for period, hour in _HOURS.items() if period in names},
        periods=periods | {"am": "am", "a.m.": "am", "pm": "pm", "p.m.": "pm"},
        date_marks=marks.groups() if marks else (),
        is_latin=script_of(code) in ("Latn", None),
    )


def regional_readings(code: str) -> list[str]:
    """The language, or else a region of it for each order of day and month that it has."""
    conventions = conventions_of(code)
    if not conventions.order_varies:
        return [code]
    home = get_global("likely_subtags")[conventions.language].replace("_", "-")
    return [home, f"{conventions.language}-{_WORLD}"]


def _locale(tag: str) -> Locale | None:
    try:
        return Locale.parse(tag, sep="-")
    except (UnknownLocaleError, ValueError):
        return None


def _is_month_first(locale: Locale) -> bool:
    return locale.date_formats["short"].pattern.startswith("M")
