"""A value as it stands in a text."""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from paec_control.text.values.units import Measures

Kind = Literal[
    "number", "range", "ratio", "date", "time", "code", "word", "roman", "month", "weekday", "hour"
]
_WORDS = "word", "roman", "month", "weekday", "hour"


class Date(NamedTuple):
    year: int | None
    month: int
    day: int


class Time(NamedTuple):
    hour: int
    minute: int
    second: int = 0
    kind: str = "time"
    """Keeps it from being equal to a `Date`."""


@dataclass(eq=False)
class Value:
    """A ratio is numbers joined by "/", ":" or "×". A code is a version or a name with digits."""

    kind: Kind
    start: int
    end: int
    text: str
    meanings: tuple[Hashable, ...]
    """What it can mean, the likeliest first. Two values are equal if they share one."""
    parts: tuple["Value", ...] = ()
    """The values that it is made of, which another text may have apart: 2-5 as "2 to 5"."""
    amount: Decimal | None = None
    """Of a number that is written as its locale writes them."""
    measures: Measures = Measures()  # noqa: RUF009 (it is immutable)
    relation: str = ""
    """A sign before it, such as "≤" or "±"."""
    other_date: Date | None = None
    """What it means with day and month exchanged, where the locale leaves that open."""

    @property
    def is_word(self) -> bool:
        """A translation is free to put it another way, so only a different one is a fault."""
        return self.kind in _WORDS

    @property
    def span(self) -> tuple[int, int]:
        """With its measures."""
        present = list(filter(None, self.measures))
        edges = [self.start, self.end, *(m.start for m in present), *(m.end for m in present)]
        return min(edges), max(edges)

    def equals(self, other: "Value") -> bool:
        return any(meaning in other.meanings for meaning in self.meanings)
