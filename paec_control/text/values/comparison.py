"""Whether a translation has its source's values."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paec_control.text.boundaries import LETTERS
from paec_control.text.edits import replaced
from paec_control.text.values.locales import conventions_of
from paec_control.text.values.numerals import HALF, has_numerals, hinted_number
from paec_control.text.values.parser import find_values
from paec_control.text.values.units import Measure, mentions
from paec_control.text.values.value import Value
from paec_control.types import Finding

_NAME_BEFORE = re.compile(r"\b[A-Z][\w+#]+ $")  # a capitalised word, as in "Python 3.8"
_ONE_WORD = re.compile(r" ?(?:[-–]|[^\W\d_]{1,5}) ?")  # what links the ends of a range
_LISTED = re.compile(r"\W{0,3}(?:[^\W\d_]+\W{1,3}){0,3}")  # a few words between two values
_SURE_LETTERS = "gl"  # unlike the s of 1990s, or the B of heading 11 B
_NAMED_REACH = 40  # characters
_LARGEST_WORD = 100  # up to here, a source may have a number in words that are not known

Pair = tuple[Value, Value]


class Alignment(NamedTuple):
    pairs: list[Pair]
    """A value of the source, and an equal one of the translation."""
    missing: list[Value]
    extra: list[Value]
    altered: list[Pair]
    """Those of `pairs` that differ in a unit or a sign, or in how a version is written."""
    exchanged: list[Pair]
    """Neighbours in the source, as in "from 5 to 10", that the translation has in reverse."""

    @property
    def faulty(self) -> list[Value]:
        """Of the source."""
        return [*self.missing, *(a for a, _ in self.altered), *itertools.chain(*self.exchanged)]


def check_values(source: str, output: str, languages: tuple[str, str]) -> list[Finding]:
    """A finding for each value that `output` changes, drops or invents.

    `languages` are the source's and the output's, with a region if it matters ("en-GB", "de-CH").
    """
    found = align(source, output, languages)
    changed = list(found.altered)
    missing, extra = found.missing, found.extra
    if len(missing) == len(extra):
        changed, missing, extra = [*changed, *zip(missing, extra, strict=True)], [], []
    reasons = [
        *(f"“{_shown(a, source)}” became “{_shown(b, output)}”" for a, b in changed),
        *(f"“{_shown(value, source)}” is missing" for value in missing),
        *(f"“{_shown(value, output)}” is not in the source" for value in extra),
        *(f"“{a.text}” and “{b.text}” have changed places" for a, b in found.exchanged),
    ]
    return [Finding("value", reason, fatal=True) for reason in reasons]


def check_dates(source: str, language: str) -> list[Finding]:
    """A doubt for each date whose meaning depends on a region that was not given."""
    return [
        Finding("date", f"“{value.text}” may have the day or the month first")
        for value in find_values(source, language)
        if value.other_date
    ]


def align(source: str, output: str, languages: tuple[str, str]) -> Alignment:
    ours, theirs = find_values(source, languages[0]), find_values(output, languages[1])
    pairs, missing, extra = _paired(ours, theirs)
    if missing or extra:
        more, left, spare = _paired(_apart(missing, extra), _apart(extra, missing))
        pairs = [*pairs, *more]
        missing, extra = _wholes(missing, left), _wholes(extra, spare)
        missing, extra = (
            _unexplained(missing, extra, output, languages[1]),
            _unexplained(extra, missing, source, languages[0], is_extra=True),
        )
    altered = [(a, b) for a, b in pairs if _is_altered(a, b, source, output, languages)]
    return Alignment(pairs, missing, extra, altered, list(_exchanged(pairs, source, output)))


def is_designation(value: Value, source: str, output: str) -> bool:
    """Whether a number is a version or a section: it has no unit, and follows a name that the
    translation has copied."""
    if value.kind != "number" or any(value.measures) or not re.fullmatch(r"\d+\.\d+", value.text):
        return False
    name = _NAME_BEFORE.search(source, max(value.start - _NAMED_REACH, 0), value.start)
    return bool(name and re.search(rf"{re.escape(name[0])}\d", output))


def _paired(
    ours: Sequence[Value], theirs: Sequence[Value]
) -> tuple[list[Pair], list[Value], list[Value]]:
    """The pairs, and what is left of each side. Among equal values, those in digits and with the
    same unit find each other first."""
    pairs, missing, extra = [], list(ours), list(theirs)
    for strictness in (2, 1, 0):
        for value in list(missing):
            if twin := next((other for other in extra if _fits(value, other, strictness)), None):
                pairs.append((value, twin))
                missing.remove(value)
                extra.remove(twin)
    return pairs, missing, extra


def _fits(ours: Value, theirs: Value, strictness: int) -> bool:
    is_copied = ours.text == theirs.text and (ours.kind == "code" or ours.other_date is not None)
    is_compound = ours.kind == "code" and ours.text.islower() and theirs.text.endswith(ours.text)
    if not (is_copied or (is_compound and ours.text[0].isalpha()) or ours.equals(theirs)):
        return False
    if not strictness:
        return True
    a, b = ours.measures.unit, theirs.measures.unit
    same_unit = bool(a.meanings & b.meanings) if a and b else a is b
    if strictness == 2:
        return ours.kind == theirs.kind and same_unit and ours.relation == theirs.relation
    return not (ours.is_word or theirs.is_word)


def _apart(values: list[Value], others: list[Value]) -> list[Value]:
    """With their parts in the place of those that the other side has not kept together."""
    rivals = {other.kind for other in others if other.parts}
    result: list[Value] = []
    for value in values:
        has_rival = value.kind in rivals and not _may_lack_year(value, others)
        is_whole = not value.parts or has_rival or value.kind == "ratio"
        result += [value] if is_whole else value.parts
    return result


def _may_lack_year(value: Value, others: list[Value]) -> bool:
    """As in "from 1 May to 1 June 2004", where a translation may repeat the year."""
    dates = [value, *(other for other in others if other.kind == "date")]
    return value.kind == "date" and any(len(date.parts) == 2 for date in dates)


def _wholes(values: list[Value], left: list[Value]) -> list[Value]:
    return [value for value in values if any(each in left for each in (value, *value.parts))]


def _unexplained(
    values: list[Value], rivals: list[Value], text: str, language: str, is_extra: bool = False
) -> list[Value]:
    """Without those that the other side, `text`, may have put in other words. `rivals` are that
    side's own unpaired values."""
    language = conventions_of(language).language
    hints = [hinted_number(word, language) for word in LETTERS.findall(text)] if values else []
    kinds = {rival.kind for rival in rivals}
    is_contradicted = not is_extra and any(not rival.is_word for rival in rivals)
    result = []
    for value in values:
        number, unit = _plain_number(value), value.measures.unit
        needs_digits = not value.is_word and (is_contradicted or (unit and unit.is_symbol))
        if number is not None and number in hints and not needs_digits:
            hints.remove(number)
        elif value.is_word:
            is_replaced = value.kind in kinds or (value.kind == "word" and "number" in kinds)
            result += [value] * is_replaced
        elif not (is_extra and number and number <= _LARGEST_WORD and not has_numerals(language)):
            result.append(value)
    return result


def _plain_number(value: Value) -> float | None:
    """Of a value that one word could stand for."""
    meaning = value.meanings[0]
    if meaning == ("1", "/", "2"):
        return HALF
    is_whole = isinstance(meaning, str) and meaning.isdecimal() and len(meaning) <= len("1000")
    return int(str(meaning)) if is_whole else None


def _is_altered(
    ours: Value, theirs: Value, source: str, output: str, languages: tuple[str, str]
) -> bool:
    if (ours.kind == theirs.kind == "code") or "time" in (ours.kind, theirs.kind):
        return False
    if ours.kind == "code" or is_designation(ours, source, output):
        return ours.text != theirs.text
    if ours.relation and theirs.relation and ours.relation != theirs.relation:
        return True
    is_multiplied = ours.meanings[0] != theirs.meanings[0]  # 2 million as 2,000,000
    for a, b in list(zip(ours.measures, theirs.measures, strict=True))[is_multiplied:]:
        if a and b:
            if not a.meanings & b.meanings:
                return True
        elif _is_absent(a, theirs, output, languages[1]) or _is_absent(
            b, ours, source, languages[0]
        ):
            return True
    return False


def _is_absent(measure: Measure | None, value: Value, text: str, language: str) -> bool:
    """Whether `text` has nothing that gives `value` that measure, as "5 to 10 mg" does for 5.

    A word may be paraphrased, and a lone letter may be no unit at all.
    """
    if measure is None or not (measure.is_symbol or measure.scale):
        return False
    if len(measure.text) == 1 and measure.text.isalpha() and measure.text not in _SURE_LETTERS:
        return False
    lists: list[list[Value]] = []
    for each in find_values(text, language):
        if lists and _LISTED.fullmatch(
            text, min(lists[-1][-1].span[1], each.span[0]), each.span[0]
        ):
            lists[-1].append(each)
        else:
            lists.append([each])
    others = (each.span for own in lists if not any(map(value.equals, own)) for each in own)
    unclaimed = replaced(text, [(start, end, " ") for start, end in others])
    return not mentions(unclaimed, measure, conventions_of(language))


def _exchanged(pairs: list[Pair], source: str, output: str) -> Iterator[Pair]:
    for (a, their_a), (b, their_b) in itertools.pairwise(sorted(pairs, key=lambda p: p[0].start)):
        if not {a.kind, b.kind} <= {"number", "date", "time"}:
            continue
        units = a.measures.unit, b.measures.unit
        if units[0] and units[1] and not units[0].meanings & units[1].meanings:
            continue  # their units tell them apart
        is_linked = _ONE_WORD.fullmatch(source, min(a.span[1], b.start), b.start)
        if is_linked and their_b.start < their_a.start and not a.equals(b):
            between = output[their_b.span[1] : their_a.start]
            if _ONE_WORD.fullmatch(between) and not _is_repeated(a, b, pairs):
                yield a, b


def _is_repeated(a: Value, b: Value, pairs: list[Pair]) -> bool:
    """Then it is not known which of the translation's is which."""
    return sum(ours.equals(a) or ours.equals(b) for ours, _ in pairs) > 2


def _shown(value: Value, text: str) -> str:
    return value.relation + text[slice(*value.span)]
