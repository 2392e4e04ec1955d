"""The one loop: decode, run the checks, and try the next remedy for what they find."""

from collections.abc import Sequence

from paec_control.pipeline.checks import CHECKS, Job
from paec_control.pipeline.decoder import Decoder, Progress
from paec_control.pipeline.hypotheses import Budget, Hypothesis, Span
from paec_control.pipeline.lookup import NO_MARKUP, MemoryLookup
from paec_control.pipeline.remedies import REMEDIES
from paec_control.pipeline.word_index import WordIndex
from paec_control.text.markup.masking import Masked
from paec_control.types import Unit

_FUZZY_PERCENT = 60
MOST_PASSES = 12
"""No remedy starts once a span's retries have decoded this many times its length."""


class Loop:
    def __init__(self, job: Job, memory: MemoryLookup, index: WordIndex, decoder: Decoder) -> None:
        self._index = index
        self.job, self.memory, self.decoder = job, memory, decoder

    def run(self, hypotheses: Sequence[Hypothesis], progress: Progress | None = None) -> None:
        """Translate them. Each is left with the `findings` that no remedy could help."""
        self.decoder.decode(hypotheses, progress)
        self._check(hypotheses)
        for remedy in REMEDIES:
            failing = [
                hypothesis
                for hypothesis in hypotheses
                if any(finding.kind in remedy.treats for finding in hypothesis.findings)
                and (hypothesis.budget is None or hypothesis.budget.pieces > 0)
            ]
            if failing:
                remedy.apply(failing, self)
                self._check(failing)

    def span(self, unit: Unit, masked: Masked, is_hint: bool = False) -> Span:
        """A span to `run`, unless it is `unmasked` already."""
        span = Span(unit, masked.text, masked.text, masked=masked, is_hint=is_hint)
        if masked.masks and not any(map(str.isalpha, masked.bare)):  # nothing but masks
            span.unmasked = masked.source
        else:
            self._prepare(span, uses_memory=self.decoder.uses_memory, look_up=True)
            span.terms = self.job.glossary.terms_in(span.source)
            span.budget = Budget(MOST_PASSES * len(span.pieces or span.source))
        return span

    def retry(
        self, parent: Hypothesis, source: str, *, alone: bool = False, look_up: bool = False
    ) -> Hypothesis:
        """Another try at `parent`, or at a part of it, which counts against its budget.

        Args:
            alone: it is decoded without retrieval.
            look_up: a match in the memory is used if there is one.
        """
        hypothesis = Hypothesis(parent.unit, source, source, budget=parent.budget)
        self._prepare(hypothesis, uses_memory=parent.uses_memory and not alone, look_up=look_up)
        return hypothesis

    def _prepare(self, hypothesis: Hypothesis, *, uses_memory: bool, look_up: bool) -> None:
        """Give it a stored translation, or else the pieces for the model."""
        unit, source = hypothesis.unit, hypothesis.source
        hypothesis.uses_memory = uses_memory
        if look_up and (stored := self.memory.exact(unit, NO_MARKUP, source)):
            hypothesis.text, hypothesis.how, hypothesis.segment = stored
            return
        adapted = self.memory.adapted(unit, source) if look_up and source else None
        if adapted and not adapted.names:
            hypothesis.adopt_stored(adapted.text, adapted.segment)
        else:
            hypothesis.pieces, hypothesis.adapted = self.decoder.pieces_of(source), adapted
        if uses_memory and hypothesis.pieces:
            nearest = self._index.nearest(source)
            if nearest and nearest.percent >= _FUZZY_PERCENT:
                hypothesis.fuzzy_match = nearest.id, nearest.segment

    def _check(self, hypotheses: Sequence[Hypothesis]) -> None:
        for hypothesis in hypotheses:
            findings = (check(hypothesis, self.job) for check in CHECKS)
            hypothesis.findings = [finding for finding in findings if finding]
