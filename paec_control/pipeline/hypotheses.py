"""A text on its way through the loop, with its translation so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from paec_control.text.markup.masking import Masked
from paec_control.text.model_input import ModelInput
from paec_control.text.substitution import Adapted
from paec_control.types import Confidence, Finding, Segment, Term, TracedSentence, Unit


class Shown(NamedTuple):
    """A match or a term in a chat model's prompt, with masks."""

    source: str
    target: str
    segment: int | None = None


@dataclass
class Budget:
    """How many more source pieces may be decoded for a span and all its retries."""

    pieces: int
    shared: "Budget | None" = None
    """That of the span's whole unit, for retries alone."""


@dataclass(eq=False)
class Hypothesis:
    unit: Unit
    source: str
    """As the model reads it, with masks."""
    text: str
    """The translation, with the same masks."""
    how: Literal["exact", "adapted", "model", "copied"] = "copied"
    segment: int | None = None
    """The memory's segment, for an exact or adapted match."""
    pieces: list[str] | None = None
    """Of the source, if the model is to translate it."""
    uses_memory: bool = False
    """Whether it is decoded with retrieval."""
    beam: int = 1
    """It is decoded with this beam, or with the user's if that is wider."""
    terms: frozenset[Term] = frozenset()
    """The glossary's terms that it must honour."""
    adapted: Adapted | None = None
    """A stored translation that fits, if the model agrees that its new names stay as they are."""
    fuzzy_match: tuple[int, Segment] | None = None
    """The id of a segment with nearly this source, and that segment."""
    confidence: Confidence | None = None
    """Of the model, if it wrote the text."""
    traced: TracedSentence | None = None
    sentences: list["Hypothesis"] = field(default_factory=list)
    """If it was translated again, one sentence or clause at a time."""
    masks: frozenset[str] = frozenset()
    """Those of markup and of terms, in the source or made up by the model."""
    model_input: ModelInput | None = None
    """What `pieces` are the pieces of."""
    follows_memory: bool = False
    """Whether `text` was decoded with retrieval, which a retry may not have been."""
    stored_sources: Sequence[str] = ()
    """Those that the memory translates with `text`, if that was retrieved."""
    is_cut_off: bool = False
    """Whether `text` reached the length limit."""
    shown: Sequence[Shown] = ()
    """What the prompt held when `text` was written."""
    shows_nearest: bool = False
    """Whether the prompt is to hold the nearest matches, whatever words they add."""
    answer: str = ""
    """What a chat model wrote, before its punctuation was made to fit the source."""
    chatter: str = ""
    """Why that is no translation."""
    findings: list[Finding] = field(default_factory=list)
    """What the checks say of `text`."""
    budget: Budget | None = None

    @property
    def is_decoded(self) -> bool:
        """Whether the model had a part in `text`, as a whole and not sentence by sentence."""
        return self.pieces is not None and self.how != "copied" and not self.sentences

    @property
    def surprise(self) -> float:
        """The negative log-probability of `text`, with retrieval mixed in."""
        return -sum(self.confidence.mixed) if self.confidence else 0.0

    @property
    def has_failed(self) -> bool:
        return any(finding.fatal for finding in self.findings)

    def adopt(self, other: "Hypothesis") -> None:
        """Take the translation of a retry."""
        self.text, self.how, self.segment = other.text, other.how, other.segment
        self.traced, self.sentences = other.traced, other.sentences
        self.confidence = other.confidence
        self.follows_memory, self.is_cut_off = other.follows_memory, other.is_cut_off
        self.stored_sources = other.stored_sources
        self.shown, self.answer, self.chatter = other.shown, other.answer, other.chatter

    def adopt_stored(self, text: str, segment: int | None) -> None:
        """Take a stored translation, with the parts that differ replaced."""
        self.adopt(Hypothesis(self.unit, self.source, text, "adapted", segment))


@dataclass(eq=False, kw_only=True)
class Span(Hypothesis):
    """A part of a unit that is translated on its own, with its markup."""

    masked: Masked
    is_hint: bool = False
    """It only shows where a pair of tags goes, so faults in its masks do no harm."""
    unmasked: str | None = None
    """The translation with tokens for its markup, once that is settled."""
    clauses: list[Hypothesis] = field(default_factory=list)
    """If `unmasked` was put together from parts, and not made from `text`."""

    def settle(self, unmasked: str, clauses: Sequence[Hypothesis]) -> None:
        self.unmasked, self.clauses = unmasked, list(clauses)
        self.pieces, self.traced, self.sentences, self.terms = None, None, [], frozenset()
