"""The units, currencies and scales ("million") that stand beside a number."""

import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from babel.numbers import format_compact_decimal, get_currency_name, get_currency_symbol
from babel.units import format_unit
from rapidfuzz.fuzz import partial_ratio

from paec_control.text.boundaries import LETTERS, TOUCHING, is_alphabetic, is_mark, may_touch
from paec_control.text.normal_forms import DIRECTION_MARKS
from paec_control.text.values.locales import Conventions

# CLDR's units, each with its international symbols.
_UNITS = {
    "concentr-percent": "%", "concentr-permille": "‰",
    "digital-bit": "", "digital-byte": "B", "digital-kilobyte": "kB KB", "digital-megabyte": "MB",
    "digital-gigabyte": "GB", "digital-terabyte": "TB", "digital-petabyte": "PB",
    "duration-millisecond": "ms", "duration-second": "s", "duration-minute": "min",
    "duration-hour": "h", "duration-day": "", "duration-week": "", "duration-month": "",
    "duration-year": "", "electric-volt": "V", "frequency-hertz": "Hz", "graphics-pixel": "px",
    "length-millimeter": "mm", "length-centimeter": "cm", "length-meter": "m",
    "length-kilometer": "km", "length-inch": "", "length-foot": "ft", "length-mile": "",
    "mass-microgram": "µg μg mcg", "mass-milligram": "mg", "mass-gram": "g", "mass-kilogram": "kg",
    "mass-tonne": "t", "mass-ounce": "oz", "mass-pound": "lb lbs", "power-watt": "W",
    "power-kilowatt": "kW", "temperature-celsius": "°C ºC ℃", "temperature-fahrenheit": "°F ºF ℉",
    "volume-milliliter": "ml mL", "volume-deciliter": "dl dL", "volume-liter": "l L",
    "volume-gallon": "gal",
}  # fmt: skip
_PREFIXES = "p", "n", "µ", "μ", "m", "c", "k", "M", "G"
_BASES = "g", "l", "L", "m", "s", "mol", "Hz", "W", "Wh", "V", "A", "Ah", "Pa", "J", "bit", "bps"
_CURRENCIES = "EUR USD GBP JPY CHF CNY INR CAD AUD RUB PLN RON SEK DKK NOK CZK HUF BRL KRW TRY"
_MILLIONS = 10**6, 10**9, 10**12
_SCALES = 10**4, 10**8, *_MILLIONS  # East Asia counts in ten thousands
_COUNTS = 1, 2, 5  # between them they take the plural forms of most languages
_ALIKE = 80  # percent
_LONGEST_NAME = 16  # characters, where no space ends it
_SHORTEST_NAME, _LONGEST_ENDING = 3, 2
# A word or a sign, with a space allowed after "°" and "µ".
_NAME = rf"[°º] ?[CF](?![A-Za-z\d_])|(?:[µμ] )?[^\W\d_{TOUCHING}]+|[^\W\d_]|[^\w\s]"
# "de" as in "20 de zile".
_NEXT = re.compile(rf"[{DIRECTION_MARKS}]?[ \xa0\u202f-]?(?:(?:de|of) |d['’])?({_NAME})")
_PER = re.compile(r" ?/ ?")
_PREVIOUS = re.compile(r"((?<![A-Za-z\d_])[A-Z]{3}|[^\w\s])[ \xa0]?$")  # a currency's code or sign
_ANY_NAME = re.compile(_NAME)


class Measure(NamedTuple):
    """A unit, a currency or a scale."""

    start: int
    end: int
    text: str
    meanings: frozenset[str]
    """Several for "pound" or "$"."""
    is_symbol: bool
    """It is written alike in most languages, unlike a word."""

    @property
    def scale(self) -> int | None:
        return next((int(meaning) for meaning in self.meanings if meaning.isdigit()), None)


class Measures(NamedTuple):
    """As in "€5 million/year"."""

    scale: Measure | None = None
    unit: Measure | None = None
    per: Measure | None = None


def measures_around(text: str, start: int, end: int, conventions: Conventions) -> Measures:
    """Of the number at `text[start:end]`."""
    scale, unit = None, _following(text, end, conventions)
    if unit and unit.scale:
        scale, unit = unit, _following(text, unit.end + text.startswith(".", unit.end), conventions)
    slash = _PER.match(text, max([end, *(each.end for each in (scale, unit) if each)]))
    per = _following(text, slash.end(), conventions) if slash else None
    before = _PREVIOUS.search(text, max(start - 4, 0), start)
    if before and _symbols().get(before[1], frozenset()) & set(_CURRENCIES.split()):
        is_taken = text[: before.start()].rstrip()[-1:].isdigit()  # as in "5 € 6 €"
        unit = unit if is_taken else _measure(before, conventions)
    return Measures(scale, unit, per)


def mentions(text: str, measure: Measure, conventions: Conventions) -> bool:
    """Whether `text` has that measure anywhere, as a symbol, a word or the start of a compound."""
    found = (_measure(match, conventions, group=0) for match in _ANY_NAME.finditer(text))
    if any(each and each.meanings & measure.meanings for each in found):
        return True
    names = (name for name, meanings in _names(conventions).items() if meanings & measure.meanings)
    text = text.lower()
    if conventions.is_latin:
        return any(name in text for name in names)
    # A name that is borrowed from another script has several spellings.
    return any(
        partial_ratio(name, text) >= _ALIKE if len(name) > _SHORTEST_NAME + 1 else name in text
        for name in names
        if len(name) >= _SHORTEST_NAME or may_touch(name)
    )


def is_unit_symbol(word: str) -> bool:
    return word in _symbols()


def _following(text: str, position: int, conventions: Conventions) -> Measure | None:
    found = _NEXT.match(text, position)
    if not found or (found[1].isalpha() and text[found.end() : found.end() + 1] in ("'", "’")):
        return None  # an elided word, such as the French l'
    return _measure(found, conventions)


def _measure(match: re.Match[str], conventions: Conventions, group: int = 1) -> Measure | None:
    name = match[group].replace(" ", "")
    meanings = _symbols().get(name)
    if not meanings and len(name) == 1 and unicodedata.category(name) == "Sc":
        meanings = frozenset([name])
    if meanings:
        return Measure(*match.span(group), match[group], meanings, is_symbol=True)
    text, (start, end), names = match.string, match.span(group), _names(conventions)
    if may_touch(name):  # no space ends it, so the longest name counts
        ends = range(min(start + _LONGEST_NAME, len(text)), start, -1)
        end = next(
            (at for at in ends if text[start:at] in names and not is_mark(text[at : at + 1])), start
        )
        name = text[start:end]
    elif name.isalpha() and is_mark(text[end : end + 1]):
        end = next(LETTERS.finditer(text, end - 1)).end()
        name = text[start:end]
    for cut in range(_LONGEST_ENDING + 1):
        stem = name.lower()[: len(name) - cut]
        if (meanings := names.get(stem)) and (
            not cut or len(stem) >= _SHORTEST_NAME or stem.isascii()
        ):
            return Measure(start, end, text[start:end], meanings, is_symbol=False)
    return None


@functools.cache
def _symbols() -> dict[str, frozenset[str]]:
    symbols = {
        prefix + base: {prefix.replace("μ", "µ") + base.replace("L", "l")}
        for prefix in _PREFIXES
        for base in _BASES
    }
    symbols |= {f"{prefix}i{byte}": {f"{prefix}iB"} for prefix in "KMGTPE" for byte in "Bo"}
    del symbols["Mio"]  # German for million, too
    symbols |= {symbol: {unit} for unit, own in _UNITS.items() for symbol in own.split()}
    for code in _CURRENCIES.split():
        symbols[code] = {code}
        if not (sign := get_currency_symbol(code, "en")[-1]).isalpha():
            symbols.setdefault(sign, set()).add(code)
    return {symbol: frozenset(meanings) for symbol, meanings in symbols.items()}


@functools.cache
def _names(conventions: Conventions) -> dict[str, frozenset[str]]:
    """A language's own words and abbreviations, in lower case."""
    names = defaultdict[str, set[str]](set)
    for meaning, written in _written_names(conventions):
        words = LETTERS.findall(written := written.lower())
        whole = [] if conventions.is_latin else re.split(r"[\d\s.]", written)
        for word in {*words, *filter(is_alphabetic, whole)}:
            if conventions.is_latin or word.isascii():
                is_digital = meaning.startswith("digital") and len(word) > 1  # the French Mo
                is_name = len(word) >= _SHORTEST_NAME or is_digital
            else:  # but for one character of a longer name
                is_name = len(word) > 1 or word in whole
            if is_name:
                names[word].add(meaning)
    return {name: frozenset(meanings) for name, meanings in names.items()}


def _written_names(conventions: Conventions) -> Iterator[tuple[str, str]]:
    for locale, count in itertools.product({conventions.locale, conventions.world}, _COUNTS):
        for length in ("long", "short"):
            for unit in _UNITS:
                yield unit, format_unit(count, unit, length, locale=locale).replace(unit, "")
            for scale in _SCALES:
                written = format_compact_decimal(count * scale, format_type=length, locale=locale)
                if re.match(rf"{count}\D", written) and (
                    scale in _MILLIONS or may_touch(written[-1])
                ):
                    yield str(scale), written
        for code in _CURRENCIES.split():
            yield code, get_currency_name(code, count, locale)
