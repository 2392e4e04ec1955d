"""How much a file may hold. Each limit lies far above real use, and stops a file made to harm."""

from collections.abc import Iterator
from contextlib import contextmanager

from paec_control.errors import PaecError

LINE_CHARACTERS = 1_000_000
SEGMENT_CHARACTERS = 100_000
"""Of a source or a target."""
UNIT_CHARACTERS = 10_000_000
"""Of one entry of a PO or XML file, with its markup and all its languages."""
DOCUMENT_CHARACTERS, DOCUMENT_TAGS = 200_000_000, 5_000_000
"""Of what is held in memory at once, such as a file to translate."""
COMPRESSION_RATIO = 200
_UNSUSPECTED_BYTES = 4_000_000


def require_length(place: str, what: str, characters: int, limit: int) -> None:
    if characters > limit:
        raise PaecError(f"{place}: {what} is longer than the limit of {limit:,} characters")


def require_holdable(place: str, what: str, characters: int, tags: int) -> None:
    require_length(place, what, characters, DOCUMENT_CHARACTERS)
    if tags > DOCUMENT_TAGS:
        raise PaecError(f"{place}: {what} has more than the limit of {DOCUMENT_TAGS:,} tags")


def require_segment(name: object, line: int, text: str) -> None:
    if len(text) > SEGMENT_CHARACTERS:
        require_length(f"{name}, line {line}", "a segment", len(text), SEGMENT_CHARACTERS)


@contextmanager
def nesting_named(name: object) -> Iterator[None]:
    """Around a reader that descends into a file's markup by recursion."""
    try:
        yield
    except RecursionError:
        raise PaecError(f"{name}: its markup is nested too deep") from None


def require_plausible_size(name: object, packed: int, unpacked: int) -> None:
    if unpacked > max(_UNSUSPECTED_BYTES, COMPRESSION_RATIO * packed):
        raise PaecError(
            f"{name} unpacks to more than {COMPRESSION_RATIO} times its size, which is the limit"
        )
