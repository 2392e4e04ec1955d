"""A place in a text where the vocabulary has no piece."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from paec_control.text.boundaries import is_mark
from paec_control.text.oov.splitter import STAND_IN

Join = Callable[[Sequence[str]], str]
_CONTEXT_PIECES = 5
_CONTEXT_CHARACTERS = 6
_FAMILIES = [set(marks) for marks in ("\"'`´‘’‚‛“”„‟«»‹›「」『』", "-‐‑‒–—―", "….", "¿?", "¡!")]


class Unknown(NamedTuple):
    position: int
    piece: str
    """`STAND_IN` where a model wrote `<unk>`."""
    text: str
    before: str
    after: str

    @property
    def attachment(self) -> tuple[bool, bool]:
        """Whether a letter or digit touches it on the left, and on the right."""
        return self.before[-1:].isalnum(), self.after[:1].isalnum()

    @property
    def letters_around(self) -> tuple[str, str]:
        """The rest of its word, as far as the context reaches."""
        return _letters(self.before[::-1])[::-1], _letters(self.after)

    @property
    def is_inside_word(self) -> bool:
        return (self.text.isalpha() or is_mark(self.text)) and any(self.letters_around)


def unknown_at(pieces: Sequence[str], position: int, join: Join) -> Unknown:
    text = join(pieces[position : position + 1])
    before = join(pieces[max(position - _CONTEXT_PIECES, 0) : position + 1]).removesuffix(text)
    after = join(pieces[position : position + 1 + _CONTEXT_PIECES]).removeprefix(text)
    return Unknown(
        position,
        pieces[position],
        text or STAND_IN,
        before[-_CONTEXT_CHARACTERS:],
        after[:_CONTEXT_CHARACTERS],
    )


def same_family(first: str, second: str) -> bool:
    """Whether both are quotation marks, say, which each language writes its own way."""
    return any(first in family and second in family for family in _FAMILIES)


def shared_context(first: tuple[str, str], second: tuple[str, str]) -> int:
    """How many characters two (before, after) contexts share next to the piece, spaces aside."""
    before = _common_start(first[0][::-1], second[0][::-1])
    return before + _common_start(first[1], second[1])


def _letters(text: str) -> str:
    """Those that it begins with, and their marks."""
    return "".join(takewhile(lambda c: (c.isalnum() and not c.isdecimal()) or is_mark(c), text))


def _common_start(first: str, second: str) -> int:
    pairs = zip(first.replace(" ", "").casefold(), second.replace(" ", "").casefold(), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
