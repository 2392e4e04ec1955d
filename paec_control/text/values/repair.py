"""Putting a source's values into a translation, where their places are certain."""

import re
from collections.abc import Iterable

from rapidfuzz.fuzz import ratio

from paec_control.text.boundaries import LETTERS
from paec_control.text.edits import Edit, replaced
from paec_control.text.values.comparison import Alignment, align, is_designation
from paec_control.text.values.formatting import in_script_of, write_like, write_value
from paec_control.text.values.locales import Conventions, conventions_of, regional_readings
from paec_control.text.values.parser import find_values
from paec_control.text.values.value import Date, Value

_SPACE_IN_NUMBER = re.compile(r"\s")  # a translation that groups digits so keeps to it
_CURRENCY = re.compile("[$€£¥]")  # between a minus sign and its digits
_ALIKE = 60  # percent of the digits of a value and of its damaged copy


def repair_values(source: str, output: str, languages: tuple[str, str]) -> str:
    """`output`, with the values that it has miscopied written anew, and with the target language's
    decimal mark in its quantities. If a fault would be left, it is returned as it is."""
    found = align(source, output, languages)
    ours, theirs = map(conventions_of, languages)
    edits = [
        (b.start, b.end, write_value(a, ours, theirs))
        for a, b in found.pairs
        if ours.decimal in a.text and _is_quantity(a)
        if a.text == b.text or (b.kind == "number" and b.amount is None)
    ]
    if not found.faulty and not found.extra:
        return _edited(output, edits)
    edits = []
    for a, b in [*_miscopied(found), *found.altered]:
        text = a.text if is_designation(a, source, output) else _rewritten(a, b, ours, theirs)
        has_loose_sign = text[0] == "-" and output.endswith("- ", 0, b.start)
        edits += [(b.start - len("- ") * has_loose_sign, b.end, text), *_symbols(a, b, source)]
    repaired = _edited(output, set(edits))
    left = align(source, repaired, languages)
    return output if left.faulty or left.extra else repaired


def localised(text: str, languages: tuple[str, str]) -> str:
    """A text with no words to translate, such as "2.5 mg", as the target language writes it."""
    ours, theirs = map(conventions_of, languages)
    edits = [
        (value.start, value.end, write_value(value, ours, theirs))
        for value in find_values(text, languages[0])
        if _is_quantity(value)
        or value.kind == "time"
        or value.text != text[value.start : value.end]  # in the digits of the source's script
        or align(value.text, value.text, languages).faulty
    ]
    return replaced(text, edits)


def _edited(translation: str, edits: Iterable[Edit]) -> str:
    """Each new value gets the digits of the one that it replaces."""
    own = [(a, b, in_script_of(translation[a:b], text)) for a, b, text in sorted(edits)]
    return replaced(translation, own)


def _is_quantity(value: Value) -> bool:
    """A lone capital may be a label's, as in "heading 11.06 B"."""
    unit = value.measures.unit
    return bool(unit and value.kind != "code" and not (len(unit.text) == 1 and unit.text.isupper()))


def _miscopied(found: Alignment) -> list[tuple[Value, Value]]:
    """Each missing value, with the one extra value that can only be meant for it."""
    pairs = [(a, b) for a in found.missing for b in found.extra if _resembles(a, b)]
    is_clear = len({a for a, _ in pairs}) == len({b for _, b in pairs}) == len(pairs)
    return pairs if is_clear else []


def _resembles(ours: Value, theirs: Value) -> bool:
    if ours.is_word or theirs.is_word:
        return False
    if ours.kind in ("date", "time") and ours.kind == theirs.kind:
        return True
    a, b = ours.measures.unit, theirs.measures.unit
    if a and b:
        return bool(a.meanings & b.meanings)
    digits = [re.sub(r"\D", "", value.text) for value in (ours, theirs)]
    has_letters = [any(map(str.isalpha, value.text)) for value in (ours, theirs)]
    is_same_sort = has_letters[0] == has_letters[1] or ours.kind == "time"
    return is_same_sort and ratio(*digits) >= _ALIKE


def _rewritten(ours: Value, theirs: Value, source: Conventions, target: Conventions) -> str:
    date = ours.meanings[0]
    if isinstance(date, Date) and theirs.kind == "date" and not ours.other_date:
        return write_like(date, theirs, target) or write_value(ours, source, target)
    written = write_value(ours, source, target)
    if theirs.measures.unit and not _CURRENCY.search(theirs.text):  # -$5 as -5 $
        written = _CURRENCY.sub("", written)
    space = _SPACE_IN_NUMBER.search(theirs.text)
    is_plain = ours.amount is not None and theirs.amount is not None
    return written.replace(target.group, space[0]) if space and is_plain else written


def _symbols(ours: Value, theirs: Value, source: str) -> list[Edit]:
    """A wrong symbol gives way to the source's, unless it may be meant for another value. A wrong
    word is left for another remedy."""
    return [
        (b.start, b.end, a.text)
        for a, b in zip(ours.measures, theirs.measures, strict=True)
        if a and b and a.is_symbol and b.is_symbol and not a.meanings & b.meanings
        if b.text not in (LETTERS.findall(source) if b.text.isalpha() else set(source))
    ]


def transfer_values(
    source: str, old_source: str, old_target: str, languages: tuple[str, str]
) -> str | None:
    """`old_target`, with the values of `source` for those of `old_source`, one for one.

    None unless each that differs has one sure place. Where the locale leaves the order of day and
    month open, the old pair must show it.
    """
    results = {
        _transferred(source, old_source, old_target, (reading, languages[1]))
        for reading in regional_readings(languages[0])
    } - {None}
    return results.pop() if len(results) == 1 else None


def _transferred(
    source: str, old_source: str, old_target: str, languages: tuple[str, str]
) -> str | None:
    olds, news = (
        [value for value in find_values(text, languages[0]) if not value.is_word]
        for text in (old_source, source)
    )
    found = align(old_source, old_target, languages)
    # A number of the translation's own, such as a converted unit, may depend on the others.
    if len(olds) != len(news) or found.extra or found.missing:
        return None
    places, edits = dict(found.pairs), []
    ours, theirs = map(conventions_of, languages)
    for old, new in zip(olds, news, strict=True):
        if old.text == new.text:
            continue
        place = places.get(old)
        # Nothing says which of two equal values is which: "5 mg for 5 days".
        twins = (n for o, n in zip(olds, news, strict=True) if o.equals(old))
        if not place or place.is_word or any(twin.text != new.text for twin in twins):
            return None
        if old.kind != new.kind and {old.kind, new.kind} & {"date", "time"}:
            return None
        if old.text == place.text and is_designation(old, old_source, old_target):
            edits.append((place.start, place.end, new.text))
        else:
            edits.append((place.start, place.end, _rewritten(new, place, ours, theirs)))
    return _edited(old_target, edits)
