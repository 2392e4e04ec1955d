"""Continuous batching: a sentence takes the place of one that has ended, at the next step."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from paec_control.decoding.confidence import TokenScores
from paec_control.decoding.retrieval import Retrieval
from paec_control.models.host import ContinuousHost, Goal

T = TypeVar("T")


class Entrant(NamedTuple, Generic[T]):
    owner: T
    source: Sequence[int]
    beam: int
    uses_memory: bool


class ContinuousBatch(Generic[T]):
    """Its sentences may differ in their beams, and in whether they use the memory. Once the last
    has ended, it is over."""

    def __init__(self, host: ContinuousHost, retrieval: Retrieval) -> None:
        self.scores = TokenScores(host.tokenizer.target_vocabulary)
        self.step = retrieval.step([], scores=self.scores)
        self._batch = host.batch(self.step)
        self.owners: dict[int, T] = {}
        """By the sentences' numbers, which are used again."""

    def add(self, entrants: Sequence[Entrant[T]]) -> None:
        free = (number for number in itertools.count() if number not in self.owners)
        goals = [
            Goal(number, each.beam, is_patient=each.uses_memory and self.step.uses_memory)
            for each, number in zip(entrants, free, strict=False)
        ]
        pairs = list(zip(goals, entrants, strict=True))
        self.owners |= {goal.number: each.owner for goal, each in pairs}
        sources = [each.source for each in entrants]
        self.step.join(sources, goals, {g.number for g, each in pairs if not each.uses_memory})
        self._batch.add(sources, goals)

    def advance(self) -> Iterator[tuple[T, int, list[int]]]:
        """One step. Yields the owner, the number and the translation of each that it finished.
        What `scores` and `step` know of that number holds until the next `add`."""
        for number, tokens in self._batch.advance().items():
            yield self.owners[number], number, tokens
            del self.owners[number]
