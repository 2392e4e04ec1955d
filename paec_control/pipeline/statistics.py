"""What the text layer has done so far."""

from dataclasses import dataclass, field

from paec_control.decoding.step import SearchCounts


@dataclass
class Statistics:
    sentences: int = 0
    exact_matches: int = 0
    adapted_matches: int = 0
    glossary_terms: int = 0
    """Each counts once in a passage."""
    glossary_honoured: int = 0
    tokens: int = 0
    decode_seconds: float = 0.0
    searches: SearchCounts = field(default_factory=SearchCounts)

    def as_dict(self) -> dict[str, float]:
        steps = max(self.searches.steps, 1)
        return {name: count for name, count in vars(self).items() if name != "searches"} | {
            "retrieval_rate": self.searches.searched / steps,
            "overload_rate": self.searches.overloaded / steps,
        }
