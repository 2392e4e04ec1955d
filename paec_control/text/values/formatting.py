"""Writing a source's value as the target language does."""

import re

from babel.numbers import format_decimal

from paec_control.text.normal_forms import in_digits_of
from paec_control.text.values.locales import Conventions
from paec_control.text.values.value import Date, Time, Value

_FIELD = re.compile(r"d+|M+|y+")  # of CLDR's date patterns
_ERA = re.compile(r" ?\bG+")
_ARABIC_SEPARATORS = str.maketrans(".,", "٫٬")
_GROUPED = re.compile(r"\d\D\d{3}")


def write_value(value: Value, source: Conventions, target: Conventions) -> str:
    """Without its measures. What has no one sure meaning is written as it stands."""
    meaning = value.meanings[0]
    if value.kind in ("range", "ratio") and value.parts:
        text = value.text
        for part in reversed(value.parts):
            start, end = part.start - value.start, part.end - value.start
            text = text[:start] + write_value(part, source, target) + text[end:]
        return text
    if isinstance(meaning, Date) and not value.other_date:
        return _date(value, meaning, target)
    if isinstance(meaning, Time) and any(map(str.isalpha, value.text)):
        seconds = f":{meaning.second:02}" if meaning.second else ""
        return f"{meaning.hour}:{meaning.minute:02}{seconds}"
    if value.amount is None or value.text.lstrip("-−–").isdecimal():
        return value.text
    whole, _, fraction = f"{abs(value.amount):f}".partition(".")
    if _GROUPED.search(value.text.partition(source.decimal)[0]):
        whole = format_decimal(int(whole), locale=target.locale)
    sign = value.text.removesuffix(value.text.lstrip("-−–$€£¥"))
    return sign + whole + target.decimal * bool(fraction) + fraction


def write_like(date: Date, model: Value, target: Conventions) -> str | None:
    """`date` in the form of another; None if that form would not say the same."""
    if (date.year is None) != (len(model.parts) == 2):
        return None
    text = model.text
    is_padded = all(len(part.text) == 2 for part in model.parts[:2])
    is_padded &= not any(map(str.isalpha, text))
    fields = zip(model.parts, (date.day, date.month, date.year or 0), strict=False)
    for part, number in sorted(fields, key=lambda field: -field[0].start):
        start, end = part.start - model.start, part.end - model.start
        if part.text.isdecimal():
            written = f"{number:02}" if is_padded else str(number)
            end += len(re.match(r"(?:st|nd|rd|th|er)?", text[end:])[0])  # type: ignore[index]
        else:
            written = _month(number, target)
            written = written.upper() if part.text.isupper() else written
            end += text.startswith(".", end)
        text = text[:start] + written + text[end:]
    return text


def in_script_of(model: str, text: str) -> str:
    """`text`, with the digits of `model`, and with its separators if those are Arabic's."""
    text = in_digits_of(model, text)
    return text.translate(_ARABIC_SEPARATORS) if "٫" in model or "٬" in model else text


def _date(value: Value, date: Date, target: Conventions) -> str:
    in_digits = not any(map(str.isalpha, value.text))
    if in_digits and value.parts[-1].start == value.start:  # ISO 8601 is read everywhere
        return value.text
    if in_digits:
        pattern = target.locale.date_formats["short"].pattern
        fields = {"d": f"{date.day:02}", "M": f"{date.month:02}", "y": f"{date.year:02}"}
    else:
        pattern = target.locale.datetime_skeletons["MMMMd"].pattern
        pattern = target.locale.date_formats["long"].pattern if date.year else pattern
        month = _month(date.month, target) if "MMM" in pattern else str(date.month)
        fields = {"d": str(date.day), "M": month, "y": str(date.year)}
    parts = _ERA.sub("", pattern).split("'")  # what is quoted is literal
    parts[::2] = (_FIELD.sub(lambda field: fields[field[0][0]], part) for part in parts[::2])
    return "".join(parts)


def _month(number: int, target: Conventions) -> str:
    return target.locale.months["format"]["wide"][number]
