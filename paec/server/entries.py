"""A segment in the form that clients get it."""

from datetime import UTC, datetime
from typing import Any

from paec_control.text.markup.marks import find_marks
from paec_control.types import Segment


def timestamp(time: datetime | None = None) -> str:
    """As a `Segment` has it. By default, of now."""
    return (time or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def entry(segment: Segment, number: int | None = None) -> dict[str, Any]:
    """`number` is its id, if it is in the memory. `markup` is what an editor should protect."""
    sides = {"source": segment.source, "target": segment.target}
    return {
        "id": number,
        **sides,
        "context": segment.context,
        "plural": segment.plural,
        "origin": segment.origin or None,
        "line": segment.line or None,
        "date": segment.date,
        "markup": {side: [mark.text for mark in find_marks(text)] for side, text in sides.items()},
    }
