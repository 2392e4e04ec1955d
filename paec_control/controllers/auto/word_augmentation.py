"""Memory sentences with one ordinary word of the source put in, left out or replaced.

They have no reference, so the model tells where the stored translation stops being right: at the
first token that it turns away from only because of the change.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from paec_control.controllers.auto.steps import StepCollector, TrainingSteps
from paec_control.controllers.examples import ForcedBatch, example_of, teacher_forced
from paec_control.models.host import Host
from paec_control.store.store import Store
from paec_control.text.boundaries import is_alphabetic, join_words, split_words
from paec_control.types import Segment

_MOST_SEGMENTS = 8000
_FEWEST_WORDS, _MOST_WORDS = 3, 24
_LOST_NATS = 2.0
_TURN_SHARE, _MOST_REPEATS = 0.016, 8  # of all steps


def augmented_steps(
    store: Store, host: Host, collector: StepCollector, tokens: int, others: int, bare_share: float
) -> list[TrainingSteps]:
    """Of sentences with so many `tokens`. Each ends with its turn, repeated so as to count among so
    many `others`."""
    plain = [s for _, s in store.segments.sample(_MOST_SEGMENTS) if s.source_pieces is None]
    originals, examples = {}, []
    for pair in _reworded(plain):
        original, example = (example_of(segment, host, np.empty(0, np.int64)) for segment in pair)
        if original and example:
            originals[tuple(example.source)] = original.source
            examples.append(example)
            if (tokens := tokens - len(example.target) - 1) <= 0:
                break
    found = []
    for batch in teacher_forced(host, examples):
        sources = [originals[tuple(example.source)] for example in batch.examples]
        if (turned := _up_to_turns(host, batch, sources)).examples:
            found += collector.in_domain(turned, bare_share)
    found = [each._replace(credit=torch.zeros_like(each.credit)) for each in found]  # no reference
    repeats = min(int(_TURN_SHARE * others / max(len(found), 1)), _MOST_REPEATS)
    return [each.take(torch.tensor([*range(len(each.truth)), *[-1] * repeats])) for each in found]


def _reworded(segments: Sequence[Segment]) -> Iterator[tuple[Segment, Segment]]:
    """Pairs of a segment and its changed copy. A new word is one that the memory has after the
    word before it, so that the source still reads well."""
    generator, successors = random.Random(0), defaultdict(set)
    for segment in segments:
        for before, word in itertools.pairwise(split_words(segment.source)):
            if is_alphabetic(word):
                successors[before].add(word)
    for segment in segments:
        words = split_words(segment.source)
        places = [place for place, word in enumerate(words) if place and is_alphabetic(word)]
        if not (places and _FEWEST_WORDS <= len(words) <= _MOST_WORDS):
            continue
        place = generator.choice(places)
        others = sorted(successors[words[place - 1]] - {words[place]})
        new = [generator.choice(others)] if others else []
        words[place : place + 1] = generator.choice(
            [new, [*new, words[place]], []] if new else [[]]
        )
        yield segment, segment._replace(source=join_words(words))


def _up_to_turns(host: Host, batch: ForcedBatch, originals: Sequence[list[int]]) -> ForcedBatch:
    """The examples that have a turn, cut after it. `originals` are their unchanged sources."""
    targets = [example.target for example in batch.examples]
    before = host.teacher_force(originals, targets, score=True).log_probs
    assert before is not None
    every, choices = torch.arange(len(batch.truth)), batch.log_probs.argmax(1)
    lost = before[every, batch.truth] - batch.log_probs[every, batch.truth]
    turns = (lost > _LOST_NATS) & (choices != batch.truth) & (choices != before.argmax(1))
    examples, rows = [], []
    for example, own in zip(
        batch.examples, every.split([len(t) + 1 for t in targets]), strict=True
    ):
        if turns[own].any():
            place = int(turns[own].int().argmax())
            examples.append(example._replace(target=example.target[:place]))
            rows += own[: place + 1].tolist()
    truth, hidden = choices.where(turns, batch.truth)[rows], [batch.hidden[row] for row in rows]
    return ForcedBatch(examples, batch.keys[rows], batch.log_probs[rows], truth, hidden)
