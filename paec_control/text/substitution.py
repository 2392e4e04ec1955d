"""Stored translations for sources that differ from the memory's only in numbers and names."""

import re
from collections import Counter
from typing import NamedTuple

_RUN = re.compile(r"\d+|[^\W\d_]+")
_VALUE = re.compile(r"\d+(?:[.,]\d+|\s\d{3}(?!\d))*|[^\W\d_]+")
_MOST_NAMES = 2
_FEWEST_KEPT_WORDS = 2  # or a short title would count as a name


class Adapted(NamedTuple):
    text: str
    names: dict[str, str]
    """Each old name that was replaced, and its new one."""
    segment: int | None = None

    def fits(self, translation: str) -> bool:
        """Whether that has each new name as it is."""
        return all(holds(translation, name) for name in self.names.values())


def adapt(source: str, old_source: str, old_target: str) -> Adapted | None:
    """`old_target` with the values of `source`; None unless each has one sure place in it."""
    if template_of(source) != template_of(old_source):
        return None
    pairs = list(zip(_values(old_source), _values(source), strict=True))
    changed = {old: new for old, new in pairs if old != new}
    names = {old[0]: new[0] for old, new in changed.items() if not _is_number(old)}
    kept = sum(old == new and not _is_number(old) for old, new in pairs)
    if len(names) > _MOST_NAMES or (names and kept < _FEWEST_KEPT_WORDS):
        return None
    olds, placed = Counter(old for old, _ in pairs), Counter(_values(old_target))
    if (
        # Nothing says which of two equal values is which: "5 mg for 5 days", or 5.5.2020.
        any(changed.get(old, new) != new for old, new in pairs)
        or any(len(old) > 2 and len(set(old)) < len(set(new)) for old, new in changed.items())
        or any(placed[old] != olds[old] for old in changed)
        # A number of the translation's own, such as a converted unit, may depend on the others.
        or any(_is_number(value) and value not in olds for value in placed)
    ):
        return None

    def replace(match: re.Match[str]) -> str:
        old = _runs(match[0])
        runs = iter(changed.get(old, old))
        return _RUN.sub(lambda _: next(runs), match[0])  # the separators stay the translation's

    return Adapted(_VALUE.sub(replace, old_target), names)


def holds(text: str, word: str) -> bool:
    return word in _RUN.findall(text)


def _runs(value: str) -> tuple[str, ...]:
    return tuple(_RUN.findall(value))


def _values(text: str) -> list[tuple[str, ...]]:
    """Each word, and each number as its runs of digits."""
    return [_runs(value) for value in _VALUE.findall(text)]


def _is_number(value: tuple[str, ...]) -> bool:
    return value[0].isdecimal()


def template_of(text: str) -> str:
    """Three digits after a separator may be thousands, so they have a shape of their own."""

    def blank(match: re.Match[str]) -> str:
        if match[0][0].isdecimal():
            return _RUN.sub(
                lambda run: "000" if run.start() and len(run[0]) == 3 else "0", match[0]
            )
        return "A" if match[0][0].isupper() else match[0]

    return _VALUE.sub(blank, text)
