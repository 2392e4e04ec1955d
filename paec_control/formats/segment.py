"""One source text and its translation."""

from typing import NamedTuple


class Segment(NamedTuple):
    source: str
    target: str
    origin: str = ""
    """The file it came from."""
    line: int = 0
    source_pieces: str | None = None
    """Space-separated pieces, for a segment that came tokenised. Keys are made from these."""
    target_pieces: str | None = None
