"""Finding the values of a text."""

import dataclasses
import functools
import re
import string
import unicodedata
from collections.abc import Collection, Hashable, Iterator
from decimal import Decimal

from paec_control.text.boundaries import JOINING, LETTERS, is_unspaced, is_wide, may_touch
from paec_control.text.normal_forms import DIRECTION_MARKS, ascii_digits
from paec_control.text.values.locales import Conventions, conventions_of
from paec_control.text.values.numerals import cardinal_pattern, cardinals, roman_number
from paec_control.text.values.units import is_unit_symbol, measures_around
from paec_control.text.values.value import Date, Time, Value

_SPACES = " \xa0\u202f\u2009"
_S = f"[{_SPACES}]"
_MINUS = "-−–"
_DIRECTION = f"[{DIRECTION_MARKS}]?"
_LAST = r"(?![A-Za-zÀ-ɏ\d_])"  # no Latin word or number goes on
# Digits with marks between them, or in groups of three; or a decimal with no digit before it.
_DIGITS = (
    rf"(?:(?:[1-9]\d{{0,2}}(?>(?:[{_SPACES}'’]\d{{3}}(?!\d))+)|\d++)"
    rf"(?>(?:[.,]\d++|(?<=\d[.,]\d{{3}}){_S}000{_LAST})*)"
    r"|(?<![^\s(\[=<>≤≥~±+$€£−-])[.,]\d++)"
)
_NUMBER = rf"{_DIGITS}(?:[eE][-+]?\d++{_LAST}|[⁺⁻]?[⁰¹²³⁴-⁹]++)?"  # with an exponent
_BEFORE_SIGN = f"（「：、，{DIRECTION_MARKS}"
_SIGN = rf"(?:(?<![^\s(\[{{=<>≤≥~:;\"'„“«{_BEFORE_SIGN}])[{_MINUS}][$€£¥]?)?"  # not a hyphen
_LINK = rf"{_S}?[-‐‑–—−/⁄×]{_S}?|:|{_S}?x{_S}?"  # between the numbers of a range or a ratio
_LINKS = {**dict.fromkeys("-‐‑–—−", "-"), "⁄": "/", "x": "×"}
_LINKED = re.compile(rf"(?P<link>^|{_LINK})(?P<number>{_SIGN}{_NUMBER})")
_VULGAR = "[¼-¾⅐-⅞]"
_HOUR_WORD = r"(?i:Uhr|uur|o['’]clock|h|hrs|heures?|horas?)\b"
_ORDINAL = r"(?:st|nd|rd|th|er|º| ?\.)?"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_END = r"(?![.,:/-]?\d)"  # no more of a longer number follows
_RELATION = re.compile(rf"(<=|>=|\+/-|[<>≤≥±≠]){_S}?$")  # just before a number
_RELATIONS = {"<=": "≤", ">=": "≥", "+/-": "±"}
_BEFORE_VERSION = re.compile(r"\b(?:versi\w+|versão):? ?$", re.I)  # in many languages
# A word that makes the next number a section or a version, unless that has a unit.
_BEFORE_SECTION = re.compile(
    r"(?:\b(?:release|build|firmware|sections?|chapter|v\.?)|§):? ?$", re.I
)
_AFTER_VERSION = re.compile(r" (?:or|and) (?:newer|later|older|earlier)\b|\.x\b")
# Full-width letters and signs, but for the comma and the colon, which are only ever punctuation.
_NARROW = {ord(c) + 0xFEE0: c for c in f"{string.ascii_letters}$%+-./<=>"} | {
    0x66A: "%",
    0xFFE5: "¥",
}
_REACH = 16  # characters before a number in which its context is looked for
_LONGEST_NUMBER = 28  # digits: Decimal's precision


@functools.lru_cache(512)
def find_values(text: str, language: str) -> tuple[Value, ...]:
    """In the order of the text, with ASCII digits in their own. Do not change them."""
    conventions = conventions_of(language)
    text, values = text if text.isascii() else _in_ascii(text, conventions), []
    for match in _pattern(conventions).finditer(text) if _has_digits(text) else ():
        values += _read(match, conventions)
    if not conventions.is_latin:
        values = _with_context(_summed(values, text), text, conventions)
    words = [
        word
        for word in _words(text, conventions)
        if not any(value.start < word.end and word.start < value.end for value in values)
    ]
    return tuple(sorted(values + words, key=lambda value: value.start))


def _in_ascii(text: str, conventions: Conventions) -> str:
    """With ASCII for the digits and the signs of other scripts. Each character keeps its place."""
    text = ascii_digits(text).translate(_NARROW)
    return text.replace("٫", conventions.decimal).replace("٬", conventions.group)


def _summed(values: list[Value], text: str) -> list[Value]:
    """With one value for the likes of 3万5000."""
    result: list[Value] = []
    for value in values:
        last = result[-1] if result else None
        if last and (scale := last.measures.scale) and may_touch(scale.text):
            ours, theirs = (
                each.amount and Decimal(str(each.meanings[-1])) for each in (last, value)
            )
            if (
                ours
                and theirs
                and theirs < (scale.scale or 0)
                and not text[scale.end : value.start].strip()
            ):
                start, total = result.pop().start, ours + theirs
                value = dataclasses.replace(
                    value, start=start, text=text[start : value.end], meanings=(f"{total:f}",)
                )
                value.amount = total
        result.append(value)
    return result


def _with_context(values: list[Value], text: str, conventions: Conventions) -> list[Value]:
    """With what a number means beside a word, as in 3月, 下午3点 and "6 вечера"."""
    for value in values:
        time = value.meanings[0]
        if value.kind == "number" and value.text.isdecimal() and len(value.text) <= 2:
            number, month_mark = int(value.text), conventions.date_marks[1:2]
            if 0 < number <= 12 and text[value.end :].lstrip().startswith(month_mark):
                value.kind, value.meanings = "month", (("month", number), *value.meanings)
                continue
            time = Time(number, 0)
        if isinstance(time, Time):
            near = text[max(value.start - _REACH, 0) : value.end + _REACH].lower()
            halves = {
                half
                for name, half in conventions.periods.items()
                if time.hour <= 12 and (len(name) > 2 or is_wide(name)) and name in near
            }
            hours = [time.hour % 12 + 12 * (half == "pm") for half in sorted(halves)]
            value.meanings += tuple(time._replace(hour=hour) for hour in hours or [time.hour])
    return values


def _has_digits(text: str) -> bool:
    return bool(re.search(rf"\d|{_VULGAR}", text))


@functools.cache
def _pattern(conventions: Conventions) -> re.Pattern[str]:
    month, period = _any_of(conventions.months), f"(?i:{_any_of(conventions.periods)})"
    if conventions.language != "en":  # "am" is a German word
        period = rf"(?!am\b){period}"
    of = "(?:de |of )?"
    year, month_mark, day = conventions.date_marks or ("", "", "")
    has_marks = "" if conventions.date_marks else "(?!)"
    # Beside Han or Thai, say, a name needs no space before it.
    start = r"\b" if conventions.is_latin else f"(?<!{JOINING})"
    return re.compile(
        rf"""
          (?P<iso> (?P<iso_year>[12]\d{{3}}) (?P<iso_mark>[-/]) (?P<iso_month>1[0-2]|0?[1-9])
                   (?P=iso_mark) (?P<iso_day>{_DAY}) {_END} )
        | (?P<marked> {has_marks} (?: (?P<marked_year>[12]\d{{3}}) \ ?{year}[ ]? )?
                      (?P<marked_month>1[0-2]|0?[1-9]) \ ?{month_mark}[ ]?
                      (?P<marked_day>{_DAY}) \ ?{day} )
        | (?P<digits> (?P<first>{_DAY}) {_DIRECTION} (?P<mark>[-/.]) \ ? (?P<second>{_DAY})
                      {_DIRECTION} (?P=mark)
                      (?P<year> \ ?[12]\d{{3}} | (?<=\d\d[/.]\d\d[/.])\d\d ) {_END} )
        | (?P<named> (?: (?P<day>{_DAY}) (?-x:{_ORDINAL}{_S}?{of}) (?P<month>{month})
                       | \b(?=[A-Z]) (?P<leading_month>{month}) \.?{_S} (?P<late_day>{_DAY})
                         (?:st|nd|rd|th)?\b {_END} )
                     (?: (?-x:\.?,?{_S}{of}) (?P<named_year>[12]\d{{3}}) {_END} )? )
        | (?P<time> (?P<hour>2[0-4]|[01]?\d)
                    (?: (?: : | {_S}?h{_S}? | \.(?=\d\d{_S}?(?:{period}|Uhr|uur)) )
                        (?P<minute>[0-5]\d) (?: :(?P<seconds>[0-5]\d) )? (?![.,:]?\d)
                      | (?={_S}?(?:{period}|{_HOUR_WORD})) )
                    (?: (?P<hour_word>{_S}{_HOUR_WORD})? {_S}? (?P<period>{period}) )? )
        | (?P<vulgar> (?:\d++{_S}?)? {_VULGAR} )
        | (?P<code> {start}[A-Za-z][A-Za-z_]*+ \d [A-Za-z\d_]*+ (?>(?:\.\d++)*) )
        | (?P<numbers> {_SIGN}{_NUMBER} (?>(?: (?:{_LINK}) {_SIGN}{_NUMBER} )*) )
        """.replace(_S, f"[{re.escape(_SPACES)}]"),
        re.VERBOSE,
    )


def _any_of(words: Collection[str]) -> str:
    """One of them, as a whole word if its script shows where words end."""
    longest_first = sorted(words, key=len, reverse=True)
    choices = f"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"
    return choices + (r"(?![A-Za-z])" if any(map(may_touch, words)) else r"(?![^\W\d])")


def _read(match: re.Match[str], conventions: Conventions) -> list[Value]:
    text, (start, end) = match.string, match.span()
    if match["iso"] or match["marked"] or match["digits"] or match["named"]:
        return [_date(match, conventions)]
    if match["time"] and (match["minute"] or match["period"]):
        return [_time(match, conventions)]
    if match["code"]:
        return _code(match, conventions)
    if match["vulgar"]:
        whole = [_number(text, start, start + len(d), conventions) for d in _runs(match[0][:-1])]
        above, below = unicodedata.normalize("NFKC", match[0][-1]).split("⁄")
        value = Value("ratio", end - 1, end, match[0][-1], ((above, "/", below),))
        return [*whole, _measured(value, text, conventions)]
    if text[start - 1 : start] in ("-", "−") and is_unspaced(text[start - 2 : start - 1]):
        value = _numbers(text, start, end, conventions)  # no space tells a minus from a hyphen
        value.meanings += _number(text, start - 1, end, conventions).meanings
        return [_measured(value, text, conventions)]
    value = _measured(_numbers(text, start, end, conventions), text, conventions)
    if match["time"]:  # "15 Uhr" is a time, and "15 h" may be
        value.meanings += (Time(int(match["hour"]), 0),)
    return [value]


def _runs(text: str) -> list[str]:
    return re.findall(r"\d+", text)


def _numbers(text: str, start: int, end: int, conventions: Conventions) -> Value:
    """One number, or several that are linked."""
    found = list(_LINKED.finditer(text[start:end]))
    parts = tuple(
        _number(text, start + each.start("number"), start + each.end("number"), conventions)
        for each in found
    )
    if len(parts) == 1:
        return parts[0]
    meaning: list[Hashable] = []
    for each, part in zip(found, parts, strict=True):
        link = each["link"].strip()
        meaning += [_LINKS.get(link, link), part.meanings[0]]
    is_range = set(meaning[2::2]) == {"-"}
    meanings = (tuple(meaning[1:]),)
    return Value("range" if is_range else "ratio", start, end, text[start:end], meanings, parts)


def _number(text: str, start: int, end: int, conventions: Conventions) -> Value:
    written = text[start:end]
    sign = "-" if written[0] in _MINUS else ""
    digits = written.lstrip(f"{_MINUS}$€£¥")
    value = Value("number", start, end, written, (sign + digits,))
    if len(digits) > _LONGEST_NUMBER or re.match(r"0\d\d", digits):  # an identifier, as 007 is
        return value
    other_mark = "," if conventions.decimal == "." else "."
    if (amount := _amount(digits, conventions.decimal)) is not None:
        value.amount = Decimal(sign + amount)
        value.meanings = (f"{value.amount:f}",)  # 3.10 is not 3.1, and a price keeps its cents
        if other_mark == "." and "." in digits and conventions.group != ".":
            value.amount, value.meanings = None, (("unclear", sign + digits),)  # 1.500 in French
    elif (amount := _amount(digits, other_mark)) is not None:  # as another language writes it
        value.meanings = (f"{Decimal(sign + amount):f}",)
    else:
        value.kind = "code"
    if (value.kind == "code" and "." not in digits) or any(space in digits for space in _SPACES):
        runs = re.finditer(rf"[^{_SPACES}]+" if value.kind == "number" else r"\d+", written)
        spans = [(start + run.start(), start + run.end()) for run in runs]
        if len(spans) > 1:  # it may be a list: "1,2,3", or "in week 2 100 patients"
            value.parts = tuple(_number(text, *span, conventions) for span in spans)
    return value


def _amount(digits: str, decimal: str) -> str | None:
    """In Python's notation, if `digits` is a number with that decimal mark."""
    whole, mark, fraction = digits.partition(decimal)
    # Plain digits, or groups of three, or the Indian groups of two before the last three.
    is_whole = re.fullmatch(r"\d*|[1-9]\d{0,2}(\D)(?:\d{3}\1|\d\d,)*\d{3}", whole)
    if not is_whole or (mark and not fraction.isdecimal()) or re.search(r"[^\d\s.,'’]", whole):
        return None
    return "".join(_runs(whole)) + "." * bool(mark) + fraction


def _measured(value: Value, text: str, conventions: Conventions) -> Value:
    """`value`, with what its context says of it."""
    signed_currency = len(value.text) > 2 and value.text[1] in "$€£¥"
    start = value.start + 2 * signed_currency
    value.measures = measures_around(text, start, value.end, conventions)
    for part in value.parts:
        part.measures = value.measures if value.kind == "range" else part.measures
    before = text[max(value.start - _REACH, 0) : value.start]
    if relation := _RELATION.search(before):
        value.relation = _RELATIONS.get(relation[1], relation[1])
    if value.amount is not None and (scale := value.measures.scale) and scale.scale:
        value.meanings += (f"{(value.amount * scale.scale).normalize():f}",)
    is_placed = _BEFORE_SECTION.search(before) or _AFTER_VERSION.match(text, value.end)
    is_version = _BEFORE_VERSION.search(before) or (is_placed and not any(value.measures))
    if is_version and value.kind == "number" and "." in value.text:
        value.kind, value.amount, value.meanings = "code", None, (value.text,)
    return value


def _code(match: re.Match[str], conventions: Conventions) -> list[Value]:
    """A name with digits, unless it is a currency or a multiplication sign before a number."""
    text, (start, end) = match.string, match.span()
    letters = re.split(r"\d", match[0])[0]
    if len(letters) == 3 and letters.isupper() and is_unit_symbol(letters):
        number = _number(text, start + 3, start + 3 + len(_runs(match[0])[0]), conventions)
        return [_measured(number, text, conventions)]
    runs = re.finditer(r"\d+(?:\.\d+)*", match[0])
    parts = tuple(_number(text, start + r.start(), start + r.end(), conventions) for r in runs)
    return [Value("code", start, end, match[0], (match[0].lower(),), parts)]


def _date(match: re.Match[str], conventions: Conventions) -> Value:
    text, (start, end), is_open = match.string, match.span(), False
    if match["iso"]:
        fields = "iso_year", "iso_month", "iso_day"
    elif match["marked"]:
        fields = "marked_year", "marked_month", "marked_day"
    elif match["named"]:
        names = ("month", "day") if match["month"] else ("leading_month", "late_day")
        fields = ("named_year", *names)
    else:
        first, second = int(match["first"]), int(match["second"])
        if min(first, second) > 12:
            return Value("code", start, end, match[0], (match[0],))
        may_lead = conventions.month_first and match["mark"] != "."  # 6.7.2026 is never American
        month_leads = second > 12 or (may_lead and first <= 12)
        fields = ("year", "first", "second") if month_leads else ("year", "second", "first")
        is_open = conventions.order_varies and may_lead and max(first, second) <= 12
    year, month, day = (match[field] and match[field].strip() for field in fields)
    number = int(month) if month.isdecimal() else conventions.months[month]
    date = Date(int(year) if year else None, number, int(day))
    parts = [
        Value("number", *match.span(fields[2]), day, (str(date.day),)),
        Value("month", *match.span(fields[1]), month, (("month", date.month),)),
    ]
    parts += [Value("number", *match.span(fields[0]), year, (str(date.year),))] if year else []
    value = Value("date", start, end, text[start:end], (date,), tuple(parts))
    if is_open and date.day != date.month:
        value.other_date = Date(date.year, date.day, date.month)
    return value


def _time(match: re.Match[str], conventions: Conventions) -> Value:
    hour, half = int(match["hour"]), conventions.periods.get((match["period"] or "").lower())
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half == "pm")
    time = Time(hour, int(match["minute"] or 0), int(match["seconds"] or 0))
    return Value("time", *match.span(), match[0], (time,))


def _words(text: str, conventions: Conventions) -> Iterator[Value]:
    numbers = cardinals(conventions.language)
    for match in cardinal_pattern(conventions.language).finditer(text):
        terms = [numbers.get(word.lower(), 0) for word in match.groups() if word]
        total = terms[0] * terms[-1] if len(terms) > 1 and terms[-1] >= 100 else sum(terms)
        if total > 1:  # "one" is also an article and a pronoun
            value = Value("word", *match.span(), match[0], (str(total),))
            value.measures = measures_around(text, *match.span(), conventions)
            yield value
    for match in LETTERS.finditer(text):
        word = match[0]
        if word.isupper() and (number := roman_number(word)):
            yield Value("roman", *match.span(), word, (str(number),))
        elif (hour := conventions.hours.get(word.lower())) is not None:
            yield Value("hour", *match.span(), word, (Time(hour, 0), Time(hour or 24, 0)))
        elif (day := conventions.weekdays.get(word.lower())) is not None:
            yield Value("weekday", *match.span(), word, (("weekday", day),))
        elif (month := conventions.months.get(word)) and word not in numbers:  # the French "sept"
            yield Value("month", *match.span(), word, (("month", month),))
