"""The plain records that the layers pass to each other."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

PRECISIONS = ("float32", "bfloat16", "int8")


class Segment(NamedTuple):
    """One source text and its translation."""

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


class Term(NamedTuple):
    source: str
    target: str
    """Equal to `source` for a term that is left untranslated."""


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to load the store's model again."""

    name: str
    """A Hugging Face id, or an absolute path."""
    host: str
    """"transformers" or "fairseq"."""
    source_language: str
    target_language: str
    key_layer: int = -1
    options: dict[str, Any] = field(default_factory=dict)
    """The host's own: a task prefix, or how text is tokenised."""

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_language, self.target_language


class Vote(NamedTuple):
    """A neighbour's part in one step."""

    segment: int
    token: int
    share: float


@dataclass(frozen=True, slots=True)
class TracedStep:
    index: str | None
    """None where nothing was searched."""
    k: int
    mix_weight: float
    surprisal: float
    """The model's own."""
    model_choice: int
    """The token that the model alone ranks first."""
    votes: tuple[Vote, ...]
    """The neighbours with more than a trace of a share, nearest first."""


class TracedSentence(NamedTuple):
    tokens: list[int]
    steps: list[TracedStep]
    """One for each token, and one for the end unless the length limit came first."""
    examples: tuple[int, ...] = ()
    """The segments that a chat model's prompt held, the best match first."""


class Code(NamedTuple):
    """Markup that a file's reader found, at `text[start:end]` of its unit."""

    start: int
    end: int
    opener: int | None = None
    """For a closing code: the place, among the unit's codes, of the one that it closes."""


Numbering = Literal["printf", "braces"]
"""How a format numbers placeholders: as %2$s, or as {1}."""


class Unit(NamedTuple):
    """A text to translate. It may have several lines."""

    text: str
    context: str | None = None
    plural: int | None = None
    codes: tuple[Code, ...] = ()
    """In the order of the text."""
    numbering: Numbering | None = None
    """If the program that formats it is known to take numbered placeholders."""


class Finding(NamedTuple):
    """What a check says is wrong with a translation."""

    kind: str
    """What remedies know it by."""
    reason: str
    """For the user, as a phrase such as "it has no words"."""
    fatal: bool = False
    """If no remedy removes it, the segment fails. Any other that is left calls for review."""


class Confidence(NamedTuple):
    """The log-probability of each token that the model wrote, and of the end mark."""

    own: tuple[float, ...]
    mixed: tuple[float, ...]
    """After retrieval."""
    weakest_word: str
    """The one with the least likely token. Empty if that is the end mark."""


Status = Literal["ok", "review", "failed"]


class Match(NamedTuple):
    """The memory's nearest segment."""

    source: str
    target: str
    percent: int


class Passage(NamedTuple):
    """A span of a unit that was translated on its own."""

    source: str
    text: str
    how: Literal["exact", "adapted", "model", "copied"]
    segment: int | None = None
    """The memory's segment, for an exact or adapted match."""
    traced: TracedSentence | None = None
    """What was done at each token, if the model wrote it and a trace was asked for."""
    pieces: tuple[str, ...] = ()
    """For each of `traced.tokens`, its text as a reader should see it, with the space before it.
    The first token of a mask shows the markup that it stands for, and the others are empty."""
    confidence: Confidence | None = None
    findings: tuple[Finding, ...] = ()
    """Those that no remedy removed."""
    status: Status = "review"
    risk: float = 1.0
    reasons: tuple[str, ...] = ()


class Translation(NamedTuple):
    text: str
    """A line that failed keeps its source."""
    exact: bool = False
    """The memory has the unit as a whole."""
    codes: tuple[tuple[int, int], ...] = ()
    """For each of the unit's codes, its start and end in `text`."""
    passages: tuple[Passage, ...] = ()
    status: Status = "review"
    risk: float = 1.0
    """The estimated chance that it is bad."""
    reasons: tuple[str, ...] = ()
    """Why it is not ok, in words."""
    match: Match | None = None
    features: dict[str, float] | None = None
    """What the risk follows from. None for a person's translation, and for a failure."""
    alternatives: tuple[str, ...] = ()
    """Other translations, if they were asked for."""

    def record(self, source: str) -> dict[str, Any]:
        """As `paec translate --json` prints it."""
        return {
            "source": source,
            "translation": self.text,
            "status": self.status,
            "risk": self.risk,
            "reasons": list(self.reasons),
            "match": self.match and self.match._asdict(),
        }
