"""Stored translations for sources that differ from the memory's only in values and names."""

import re
from collections import Counter
from typing import NamedTuple

from paec_control.text.boundaries import LETTERS
from paec_control.text.edits import replaced
from paec_control.text.normal_forms import match_form
from paec_control.text.values.parser import find_values
from paec_control.text.values.repair import transfer_values

# What may be one value: digits with the marks between them, after a sign or a decimal point.
_DIGITS = re.compile(r"(?:(?<!\S)[-−.,])?\d(?>(?:\d|[-–.,٫٬:/\s]\d)*)")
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


def template_of(text: str) -> str:
    """The text without its digits and capitalised words. Only texts that share one are adapted."""
    text = _DIGITS.sub("0", text if text.isascii() else match_form(text))
    return LETTERS.sub(lambda word: "A" if word[0][0].isupper() else word[0], text)


def adapt(
    source: str, old_source: str, old_target: str, languages: tuple[str, str]
) -> Adapted | None:
    """`old_target` with the values and names of `source`; None unless each has one sure place."""
    source, old_source = match_form(source), match_form(old_source)
    old_frame, frame = (_without_values(text, languages[0]) for text in (old_source, source))
    if _signs(old_frame) != _signs(frame) or template_of(old_frame) != template_of(frame):
        return None
    pairs = list(zip(LETTERS.findall(old_frame), LETTERS.findall(frame), strict=True))
    names = {old: new for old, new in pairs if old != new}
    kept = sum(old == new for old, new in pairs)
    if len(names) > _MOST_NAMES or (names and kept < _FEWEST_KEPT_WORDS):
        return None
    olds, placed = Counter(old for old, _ in pairs), Counter(LETTERS.findall(old_target))
    if any(
        names.get(old, new) != new or (old in names and placed[old] != olds[old])
        for old, new in pairs
    ):
        return None
    text = transfer_values(source, old_source, old_target, languages)
    if text is None:
        return None
    return Adapted(LETTERS.sub(lambda word: names.get(word[0], word[0]), text), names)


def holds(text: str, word: str) -> bool:
    return word in LETTERS.findall(text)


def _signs(text: str) -> str:
    return LETTERS.sub(lambda word: "", text)


def _without_values(text: str, language: str) -> str:
    values = (value for value in find_values(text, language) if not value.is_word)
    return replaced(text, [(value.start, value.end, "\0") for value in values])
