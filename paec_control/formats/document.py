"""What the kinds of file that can be translated have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from paec_control.errors import PaecError
from paec_control.languages import is_language
from paec_control.text.edits import Edit
from paec_control.types import Translation, Unit


class Filled(NamedTuple):
    data: bytes
    translations: Sequence[Translation]
    """As they were given, but failed where the file could not take one."""


class Merged(NamedTuple):
    """What a catalog took from the earlier output that it is to replace."""

    kept: int = 0
    """How many entries have people's translations from there."""
    conflicts: Sequence[int] = ()
    """The lines of those for which the input has another translation."""


class Document(Protocol):
    units: list[Unit]
    """What is still to be translated."""
    lines: list[int]
    """Where each unit is in the file."""
    merged: Merged

    def filled(self, translations: Sequence[Translation]) -> Filled:
        """The file with a translation for each unit that has not failed."""


class Layout(Protocol):
    """Where a text's units are, and how their translations are written into it."""

    units: list[Unit]
    spans: list[list[tuple[int, int]]]
    """For each unit. Only a sentence that spans subtitles has several."""

    def edits(self, translations: Sequence[Translation]) -> tuple[list[Edit], list[Translation]]:
        """In order, with the translations as in `Filled`. One that changes nothing has no edit."""


def require_language(path: Path, declared: Sequence[str | None], languages: Sequence[str]) -> None:
    """Refuse a file that names another source or target language than the store's."""
    for side, role in ((1, "target"), (0, "source")):
        if (code := declared[side]) and not is_language(languages[side], code):
            raise PaecError(
                f"{path}: its {role} language is {code!r:.30}, but the store translates "
                f"{' to '.join(languages)}"
            )
