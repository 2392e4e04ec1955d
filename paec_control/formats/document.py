"""What the kinds of file that can be translated have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from paec_control.errors import PaecError
from paec_control.languages import is_language
from paec_control.types import Translation, Unit

NOTE_AUTHOR = "paec"


class Filled(NamedTuple):
    data: bytes
    refused: Sequence[int] = ()
    """The units whose translation could not be used."""


class Document(Protocol):
    units: list[Unit]
    """What is still to be translated."""

    def filled(self, translations: Sequence[Translation], notes: Sequence[str]) -> Filled:
        """The file with a translation for each unit, and a note on it for the reviewer."""


def require_language(path: Path, declared: Sequence[str | None], languages: Sequence[str]) -> None:
    """Refuse a file that names another source or target language than the store's."""
    for side, role in ((1, "target"), (0, "source")):
        if (code := declared[side]) and not is_language(languages[side], code):
            raise PaecError(
                f"{path}: its {role} language is {code!r:.30}, but the store translates "
                f"{' to '.join(languages)}"
            )
