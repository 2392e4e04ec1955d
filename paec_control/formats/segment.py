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
    context: str | None = None
    """What tells equal sources apart, such as a PO file's msgctxt."""
    plural: int | None = None
    """Which plural form the target is, from 0."""
    date: str | None = None
    """When the target was last changed, in UTC, as 2024-12-31T23:59:59Z."""
