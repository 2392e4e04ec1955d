"""The one loop: decode, run the checks, and try the next remedy for what they find."""

import itertools
from collections.abc import Sequence
from functools import partial

from paec_control.pipeline.checks import Job, findings_of
from paec_control.pipeline.decoder import Decoder, Progress
from paec_control.pipeline.hypotheses import Budget, Hypothesis, Span
from paec_control.pipeline.lookup import NO_MARKUP, MemoryLookup
from paec_control.pipeline.remedies import REMEDIES
from paec_control.pipeline.word_index import WordIndex
from paec_control.text.markup.masking import Masked
from paec_control.text.model_input import ModelInput
from paec_control.text.punctuation import with_source_punctuation
from paec_control.text.values.repair import localised, repair_values
from paec_control.text.verbatim import is_foreign, is_verbatim
from paec_control.text.word_masks import hidden, masks_of, shown
from paec_control.types import Unit

MOST_PASSES = 12
"""No remedy starts once a span's retries have decoded this many times its length."""
_SPARE_PIECES = 200  # a unit's retries may decode these, and its own words once more
_PIECES_A_MASK = 4  # about twice its length, since masks make each pass dearer


class Loop:
    def __init__(self, job: Job, memory: MemoryLookup, index: WordIndex, decoder: Decoder) -> None:
        self._index = index
        self.job, self.memory, self.decoder = job, memory, decoder

    def run_each(
        self, groups: Sequence[Sequence[Hypothesis]], progress: Progress | None = None
    ) -> None:
        """`run` each group as a task, so that its retries share batches with the other groups'."""
        sizes = [[len(each.pieces or ()) for each in group] for group in groups]
        done, total, shares = 0.0, sum(map(sum, sizes)), [0.0] * len(groups)

        def report(place: int, share: float) -> None:
            nonlocal done
            done, shares[place] = done + (share - shares[place]) * sum(sizes[place]), share
            if progress and total:
                progress(min(done / total, 1))

        order = sorted((p for p, own in enumerate(sizes) if own), key=lambda p: -max(sizes[p]))
        self.decoder.together([partial(self.run, groups[p], partial(report, p)) for p in order])

    def run(self, hypotheses: Sequence[Hypothesis], progress: Progress | None = None) -> None:
        """Translate them. Each is left with the `findings` that no remedy could help."""
        self.decode(hypotheses, progress)
        self.check(hypotheses)
        for remedy in REMEDIES:
            is_required = "glossary" in remedy.treats
            failing = [
                hypothesis
                for hypothesis in hypotheses
                if any(finding.kind in remedy.treats for finding in hypothesis.findings)
                and _may_retry(hypothesis, is_required)
            ]
            if failing:
                left = [each.budget.pieces if each.budget else None for each in failing]
                remedy.apply(failing, self)
                for hypothesis, before in zip(failing, left, strict=True):
                    _refund_if_unused(hypothesis, before, is_required)
                self.check(failing)

    def decode(self, hypotheses: Sequence[Hypothesis], progress: Progress | None = None) -> None:
        """One pass of the model, with nothing checked."""
        inputs = [(each, each.model_input) for each in hypotheses if each.model_input]
        phrases = [
            [self.retry(hypothesis, phrase, alone=True) for phrase in model_input.phrases]
            for hypothesis, model_input in inputs
        ]
        self.decoder.decode([*hypotheses, *itertools.chain(*phrases)], progress)
        for (hypothesis, model_input), own in zip(inputs, phrases, strict=True):
            if hypothesis.how == "model":
                translations = {phrase.source: phrase.text for phrase in own}
                hypothesis.text = model_input.restored(hypothesis.text, translations)
                hypothesis.follows_memory = hypothesis.uses_memory

    def check(self, hypotheses: Sequence[Hypothesis]) -> None:
        """Correct in place what needs no model, and note what is still wrong."""
        for hypothesis in hypotheses:
            if hypothesis.is_decoded and hypothesis.how == "model":
                hypothesis.text = self._corrected(hypothesis)
            hypothesis.findings = findings_of(hypothesis, self.job)

    def span(self, unit: Unit, masked: Masked, is_hint: bool = False) -> Span:
        """A span to `run`, unless it is `unmasked` already."""
        span = Span(unit, masked.text, masked.text, masked=masked, is_hint=is_hint)
        if masked.masks and not any(map(str.isalpha, masked.bare)):  # nothing but masks
            span.unmasked = masked.source
        else:
            span.masks = masks_of(masked)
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
        hypothesis = Hypothesis(
            parent.unit, source, source, masks=parent.masks, budget=parent.budget
        )
        self._prepare(hypothesis, uses_memory=parent.uses_memory and not alone, look_up=look_up)
        return hypothesis

    def _prepare(self, hypothesis: Hypothesis, *, uses_memory: bool, look_up: bool) -> None:
        """Give it a stored translation, or else the pieces for the model, unless it is copied."""
        unit, source = hypothesis.unit, hypothesis.source
        hypothesis.uses_memory = uses_memory
        if look_up and (stored := self.memory.exact(unit, NO_MARKUP, source)):
            hypothesis.text, hypothesis.how, hypothesis.segment = stored
            return
        adapted = self.memory.adapted(unit, source) if look_up and source else None
        if adapted and not adapted.names:
            hypothesis.adopt_stored(adapted.text, adapted.segment)
            return
        if is_verbatim(source, self.job.languages):
            if not is_foreign(source, self.job.languages):
                hypothesis.text = shown(
                    localised(hidden(source, hypothesis.masks), self.job.languages)
                )
            return
        if uses_memory and (nearest := self._index.nearest(source)):
            hypothesis.fuzzy_match = nearest.id, nearest.segment
        match = hypothesis.fuzzy_match[1].source if hypothesis.fuzzy_match else ""
        model_input = ModelInput(source, self.job.languages, match)
        may_look_up = look_up and model_input.is_in_capitals
        if may_look_up and (stored := self.memory.exact(unit, NO_MARKUP, model_input.text)):
            hypothesis.adopt_stored(model_input.restored(stored.text, {}), stored.segment)
            return
        hypothesis.model_input, hypothesis.adapted = model_input, adapted
        hypothesis.pieces = self.decoder.pieces_of(model_input.text)

    def _corrected(self, hypothesis: Hypothesis) -> str:
        source, text = (hidden(t, hypothesis.masks) for t in (hypothesis.source, hypothesis.text))
        text = shown(repair_values(source, text, self.job.languages))
        return with_source_punctuation(hypothesis.source, text, self.job.languages)


def share_budget(spans: Sequence[Span]) -> None:
    """Bound the retries of one unit's spans together, so that a long text costs a small multiple
    of one pass however the model fares."""
    shared = Budget(_SPARE_PIECES)
    for span in spans:
        if span.budget:
            span.budget.shared = shared
        if not span.is_hint:
            shared.pieces += max(len(span.pieces or ()) - _PIECES_A_MASK * len(span.masks), 0)


def _may_retry(hypothesis: Hypothesis, is_required: bool) -> bool:
    """If so, its unit is charged. What the user requires does not depend on the unit's budget."""
    if (budget := hypothesis.budget) is None:
        return True
    if budget.pieces <= 0:
        return False
    if budget.shared is None or is_required:
        return True
    may_retry = budget.shared.pieces > 0
    budget.shared.pieces -= len(hypothesis.pieces or ())
    return may_retry


def _refund_if_unused(hypothesis: Hypothesis, before: int | None, is_required: bool) -> None:
    """Most remedies suit only some texts, and decode nothing for the others."""
    budget = hypothesis.budget
    if budget and budget.shared and budget.pieces == before and not is_required:
        budget.shared.pieces += len(hypothesis.pieces or ())
