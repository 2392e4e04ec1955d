"""What goes into the text layer, and what comes out."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # it needs torch, and the readers of files do not
    from paec_control.decoding.trace import TracedSentence


class Code(NamedTuple):
    """Markup that a file's reader found, at `text[start:end]` of its unit."""

    start: int
    end: int
    opener: int | None = None
    """For a closing code: the place, among the unit's codes, of the one that it closes."""


class Unit(NamedTuple):
    """A text to translate. It may have several lines."""

    text: str
    context: str | None = None
    plural: int | None = None
    codes: tuple[Code, ...] = ()
    """In the order of the text."""


class Passage(NamedTuple):
    """A stretch of a unit that was translated on its own."""

    source: str
    text: str
    how: Literal["exact", "adapted", "model", "copied"]
    segment: int | None = None
    """The memory's segment, for an exact or adapted match."""
    traced: "TracedSentence | None" = None
    """What was done at each token, if the model wrote it and a trace was asked for."""
    pieces: tuple[str, ...] = ()
    """For each of `traced.tokens`, its text as a reader should see it, with the space before it.
    The first token of a mask shows the markup that it stands for, and the others are empty."""


class Translation(NamedTuple):
    text: str
    exact: bool = False
    """The memory has the unit as a whole."""
    codes: tuple[tuple[int, int], ...] = ()
    """For each of the unit's codes, its start and end in `text`."""
    passages: tuple[Passage, ...] = ()
