"""Other translations of a unit: the memory's own, or the decoder's next best.

While a source is decoded, each token that nearly won is noted as a *fork*. An alternative is forced
along a fork, and decoded freely from there. Its *regret* is how much less likely its tokens were
than the best ones, as a log-probability, and the forks with the least go first. Unlike a beam's
n best, these differ where the decoder was least sure, however early that was, and any host can
make them.
"""

import math
from collections.abc import Callable, Sequence

from torch import Tensor

from paec_control.models.host import Attended, Sequences, Step
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.segments import SegmentDatabase
from paec_control.text.markup.marked import Marked
from paec_control.text.normal_forms import skeleton
from paec_control.types import Translation, Unit

_MOST_REGRET = 3.0
_RUNNERS_UP = 3
_BARRED = -1e4  # finite, as the search itself may bar the token that is forced
_SPARE_ROUNDS = 2  # for forks that repeat a translation, or fail the checks

Tokens = tuple[int, ...]


def with_alternatives(
    pipeline: TextPipeline,
    memory: SegmentDatabase,
    units: Sequence[Unit],
    translate: Callable[[], list[Translation]],
    count: int,
) -> list[Translation]:
    """What `translate`, which uses `pipeline`, gives for `units`. Each has up to `count`
    alternatives, in which the checks find nothing that they do not find in it.
    """
    trees: dict[Tokens, _Tree] = {}

    def steer(step: Step, sources: Sequences, beam: int) -> Step:
        own = [trees.setdefault(tuple(source), _Tree()) for source in sources]
        return _Steered(step, [tree for tree in own for _ in range(beam)])

    pipeline.decoder.steer = steer
    try:
        translations = translate()
        found = [_Distinct(each.text, count) for each in translations]
        for unit, translation, distinct in zip(units, translations, found, strict=True):
            for text in _stored(memory, unit) if translation.exact else ():
                distinct.offer(text)
        decoded = [p for p, each in enumerate(translations) if _is_decoded(each)]
        for _ in range(count + _SPARE_ROUNDS):
            places = [place for place in decoded if len(found[place].texts) < count]
            if not (places and sum(tree.turn() for tree in trees.values())):
                break
            others = pipeline.unassessed(units)  # all, or a lazy store would choose other segments
            for place, other in ((place, others[place]) for place in places):
                if _faults(other) <= _faults(translations[place]) and not _has_failed(other):
                    found[place].offer(other.text)
    finally:
        pipeline.decoder.steer = None
    return [
        translation._replace(alternatives=tuple(distinct.texts))
        for translation, distinct in zip(translations, found, strict=True)
    ]


class _Distinct:
    """Texts that differ from `first` and each other in more than case and punctuation."""

    def __init__(self, first: str, most: int) -> None:
        self.texts: list[str] = []
        self._seen, self._most = {skeleton(first)}, most

    def offer(self, text: str) -> None:
        if skeleton(text) not in self._seen and len(self.texts) < self._most:
            self._seen.add(skeleton(text))
            self.texts.append(text)


class _Tree:
    """What is known of the translations of one source."""

    def __init__(self) -> None:
        self.forced: Tokens = ()
        self._regrets: dict[Tokens, float] = {(): 0}
        self._forks: set[Tokens] = set()

    def note(self, written: Tokens, scores: list[float], tokens: list[int]) -> None:
        """The likeliest `tokens` after `written`, in order."""
        for rank, (score, token) in enumerate(zip(scores, tokens, strict=True)):
            regret, path = (
                self._regrets.get(written, math.inf) + scores[0] - score,
                (*written, token),
            )
            if regret <= _MOST_REGRET and path not in self._regrets:
                self._regrets[path] = regret
                self._forks.update([path] if rank else [])

    def turn(self) -> bool:
        """Go on to the next fork. False if there is none."""
        self.forced = min(self._forks, key=lambda fork: (self._regrets[fork], fork), default=())
        self._forks.discard(self.forced)
        return bool(self.forced)


class _Steered:
    """A step that keeps each row on its tree's fork, and notes the forks that follow."""

    def __init__(self, step: Step, trees: list[_Tree]) -> None:
        self._step, self._trees = step, trees
        self.uses_memory, self.extra_pieces = step.uses_memory, step.extra_pieces
        self.needs_attention = step.needs_attention

    def mix(
        self, tokens: Tensor, keys: Tensor, log_probs: Tensor, attended: Attended | None = None
    ) -> Tensor:
        mixed, position = self._step.mix(tokens, keys, log_probs, attended), tokens.shape[1]
        scores, best = (part.tolist() for part in mixed.topk(1 + _RUNNERS_UP))
        steered = mixed.clone()  # the step keeps its own
        for row, (tree, written) in enumerate(zip(self._trees, tokens.tolist(), strict=True)):
            if position >= len(tree.forced):
                tree.note(tuple(written), scores[row], best[row])
            elif (token := tree.forced[position]) < mixed.shape[1]:  # a retry may lack the memory's
                steered[row] = _BARRED
                steered[row, token] = 0
        return steered

    def draft(self, tokens: Tensor) -> list[int]:
        return self._step.draft(tokens)

    def reorder(self, order: Tensor) -> None:
        self._trees = [self._trees[row] for row in order.tolist()]
        self._step.reorder(order)


def _stored(memory: SegmentDatabase, unit: Unit) -> list[str]:
    """People's translations of it that have its markup, the newest first."""
    marked, source = Marked.of(unit), unit.text.strip()
    segments = (segment for _, segment in sorted(memory.with_source(source), reverse=True))
    return [
        unit.text.replace(source, segment.target.strip(), 1)
        for segment in segments
        if marked.adopt(marked.text, segment.target) is not None and segment.plural is None
    ]


def _is_decoded(translation: Translation) -> bool:
    return any(passage.how == "model" for passage in translation.passages)


def _faults(translation: Translation) -> set[str]:
    return {finding.kind for passage in translation.passages for finding in passage.findings}


def _has_failed(translation: Translation) -> bool:
    return any(finding.fatal for passage in translation.passages for finding in passage.findings)
