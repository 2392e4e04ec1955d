"""Giving a translation the source's spacing, which masking and normalising lose."""

import itertools
import re
from collections.abc import Iterable

from paec_control.text.markup.marks import Mark
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.patterns import HARD_SPACE, TOKEN

# What masking may have set apart: a word, or the token of a piece of markup.
_WORD = re.compile(rf"[^\W_]+|{TOKEN.pattern}")
# A number, a word or a sign.
_NEIGHBOUR = re.compile(r"\d+|[^\W\d]+|\S")
_REACH = 40  # characters of a neighbour
_WINDOW = 1000  # characters on either side of the place that a space has in the source


def glued(masked: Masked, text: str) -> str:
    """Without the spaces that masking put in: beside the same neighbour, as in "%dx%d", and
    between a lone tag and the words that it opens or closes."""
    words = list(_WORD.finditer(masked.bare)) if masked.masks else []
    for left, right in itertools.pairwise(words):
        if left.end() != right.start():
            continue
        pair = [re.escape(left[0]), re.escape(right[0])]
        for side, word in enumerate((left[0], right[0])):
            if TOKEN.match(word) and _is_tag(masked.marked.mark(word)):
                pair[1 - side] = r"\w"
                pair[side] = rf"{word}(?!\w)" if side else rf"(?<!\w){word}"
        # The space between the two.
        text = re.sub(f"({pair[0]}) (?={pair[1]})", r"\1", text, count=1)
    return text


def with_hard_spaces(text: str, source: str) -> str:
    """Beside a number or a sign that has one in `source`, as in "10 GB"."""
    for found in re.finditer(f"[{HARD_SPACE}\u202f]", source):
        if (place := _space_like(text, source, found.start())) is not None:
            text = text[:place] + found[0] + text[place + 1 :]
    return text


def with_entities_for_spaces(text: str, source: str, tokens: Iterable[str]) -> str:
    """Each of the `tokens` of "&nbsp;" takes the place of a space, while there are any."""
    for token in tokens:
        at = source.index(token)
        place = _space_like(text, source, at)
        if not any(map(str.isalnum, source[:at])):
            text = token + text
        elif not any(map(str.isalnum, source[at:])) or (place is None and " " not in text):
            text += token
        else:
            if place is None:
                expected = len(text) * at / len(source)
                place = min(_spaces(text), key=lambda space: abs(space - expected))
            text = text[:place] + token + text[place + 1 :]
    return text


def _is_tag(mark: Mark) -> bool:
    return mark.is_code or mark.text.startswith(("<", "{%"))


def _spaces(text: str) -> list[int]:
    return [place for place, character in enumerate(text) if character == " "]


def _space_like(text: str, source: str, at: int) -> int | None:
    """The space of `text` that has most of the neighbours of `source[at]`, if one has any."""
    before = _NEIGHBOUR.findall(source[max(at - _REACH, 0) : at])[-1:]
    after = _NEIGHBOUR.findall(source[at + 1 : at + _REACH])[:1]
    left = "".join(rf"(?<!\w){re.escape(word)}" for word in before) or "(?!)"
    right = "".join(rf"(?={re.escape(word)}(?!\w))" for word in after) or "(?!)"
    expected = len(text) * at // len(source)
    for pattern in (f"{left} {right}", f"{left} ", f" {right}"):
        # A space between both neighbours, or else beside one.
        if found := re.compile(pattern).search(text, expected - _WINDOW, expected + _WINDOW):
            return found.end() - 1
    return None
