"""What the text layer has done so far."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from paec_control.text.term_masks import count_terms
from paec_control.text.terms import Glossary
from paec_control.types import Translation, Unit

if TYPE_CHECKING:
    from paec_control.decoding.step import SearchCounts


@dataclass
class Totals:
    """What can be counted with no model."""

    sentences: int = 0
    exact_matches: int = 0
    adapted_matches: int = 0
    glossary_terms: int = 0
    """Each counts once in a passage."""
    glossary_honoured: int = 0
    tokens: int = 0
    decode_seconds: float = 0.0

    def count(
        self, units: Sequence[Unit], translations: Sequence[Translation], glossary: Glossary
    ) -> None:
        for text in (unit.text for unit in units):
            self.sentences += 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
        for passage in (passage for each in translations for passage in each.passages):
            self.exact_matches += passage.how == "exact"
            self.adapted_matches += passage.how == "adapted"
            met, honoured = count_terms(glossary, passage.source, passage.text)
            self.glossary_terms += met
            self.glossary_honoured += honoured

    def add(self, other: "Totals") -> None:
        for name, total in other._totals().items():
            setattr(self, name, getattr(self, name) + total)

    def as_dict(self) -> dict[str, float]:
        return self._totals() | {"retrieval_rate": 0.0, "overload_rate": 0.0}

    def _totals(self) -> dict[str, float]:
        return {field.name: getattr(self, field.name) for field in fields(Totals)}


@dataclass(kw_only=True)
class Statistics(Totals):
    searches: "SearchCounts"
    _calls: int = 0
    _since: float = 0.0

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Adds to `decode_seconds`. Calls that overlap count their time once."""
        self._since = self._since if self._calls else time.perf_counter()
        self._calls += 1
        try:
            yield
        finally:
            now, self._calls = time.perf_counter(), self._calls - 1
            self.decode_seconds, self._since = self.decode_seconds + now - self._since, now

    def as_dict(self) -> dict[str, float]:
        steps = max(self.searches.steps, 1)
        return self._totals() | {
            "retrieval_rate": self.searches.searched / steps,
            "overload_rate": self.searches.overloaded / steps,
        }
