"""What adding segments did, or would do."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from paec_control.progress import counted, log, quoted

COUNTS = (
    "added",
    "replaced",
    "unchanged",
    "outdated",
    "removed_before",
    "conflicts",
    "refused",
    "left",
    "pruned",
)


class Row(NamedTuple):
    """A row that a person may want to look at."""

    outcome: Literal["added", "conflict", "refused", "faulty", "left", "pruned"]
    """`added` is listed only by a dry run. `faulty` was taken in spite of its `reason`."""
    source: str
    target: str
    context: str | None
    plural: int | None
    origin: str
    line: int
    stored: str | None = None
    """The translation that the store had instead."""
    reason: str | None = None

    def __str__(self) -> str:
        stored = "" if self.stored is None else quoted(self.stored)
        words = {
            "added": f"replaces {stored}" if stored else "new",
            "conflict": f"conflict; the store keeps {stored}",
            "refused": f"refused, as {self.reason}",
            "faulty": f"taken, though {self.reason}",
            "left": "no longer in the file",
            "pruned": "removed, as no longer in the file",
        }
        pair = f"{quoted(self.source)} → {quoted(self.target)}"
        return f"{self.origin}, line {self.line}: {pair}: {words[self.outcome]}"


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    """Of segments, by the names in `COUNTS`."""
    rows: list[Row] = field(default_factory=list)
    change: int | None = None
    """None if nothing changed."""
    terms: list[dict[str, Any]] = field(default_factory=list)
    """The learned terms that came into use, gained confidence in use, or went out of use."""

    def warn_of(self, *outcomes: str, most: int | None = None) -> None:
        rows = [row for row in self.rows if row.outcome in outcomes]
        for row in rows[:most]:
            log.warning("%s", row)
        if most is not None and len(rows) > most:
            log.warning("… and %s like those", counted(len(rows) - most, "more row"))

    def as_dict(self) -> dict[str, Any]:
        counts = {name: self.counts[name] for name in COUNTS}
        rows = [row._asdict() for row in self.rows]
        return {**counts, "change": self.change, "rows": rows, "terms": self.terms}
