"""Sentence pairs to learn from: the memory's own, or a dev set. None may retrieve itself."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paec_control.decoding.batching import length_sorted_batches
from paec_control.decoding.host import Host
from paec_control.formats.segment import Segment
from paec_control.store.keying import tokenise
from paec_control.store.store import Store

_BATCH_TOKENS = 1024  # each brings a whole distribution with it


class Lesson(NamedTuple):
    source: list[int]
    target: list[int]
    hidden: np.ndarray
    """The segments with its source or its target, case and punctuation aside."""


def lessons_from(
    store: Store, host: Host, dev: Sequence[Segment] | None, most: int
) -> Iterator[Lesson]:
    """Up to `most`, in a random order that is the same every time."""
    if dev is None:
        segments = [segment for _, segment in store.segments.sample(most)]
    else:
        usable = [pair for pair in dev if pair.source.strip() and pair.target.strip()]
        segments = random.Random(0).sample(usable, min(most, len(usable)))
    for segment in segments:
        if lesson := lesson_of(segment, host, store.segments.duplicates_of(segment)):
            yield lesson


def lesson_of(segment: Segment, host: Host, hidden: np.ndarray) -> Lesson | None:
    """None if it is longer than the model can take."""
    pair = tokenise(segment, host)
    return pair and Lesson(
        pair.source, host.tokenizer.target_vocabulary.ids(pair.target_pieces), hidden
    )


def first_tokens(lessons: Iterable[Lesson], tokens: int) -> list[Lesson]:
    """Lessons until their targets have this many tokens. An iterator keeps the rest."""
    taken = []
    for lesson in lessons:
        taken.append(lesson)
        tokens -= len(lesson.target) + 1
        if tokens <= 0:
            break
    return taken


class ForcedBatch(NamedTuple):
    """A batch of lessons, teacher-forced. A row is a target token or an end mark."""

    lessons: list[Lesson]
    keys: Tensor
    log_probs: Tensor
    truth: Tensor
    hidden: list[np.ndarray]


def teacher_forced(host: Host, lessons: Sequence[Lesson]) -> Iterator[ForcedBatch]:
    eos = host.tokenizer.target_vocabulary.eos
    lengths = [max(len(lesson.source), len(lesson.target)) + 1 for lesson in lessons]
    for places in length_sorted_batches(lengths, max_tokens=_BATCH_TOKENS):
        batch = [lessons[place] for place in places]
        sources, targets, _ = zip(*batch, strict=True)
        keys, log_probs = host.teacher_force(sources, targets, score=True)
        assert log_probs is not None
        truth = torch.tensor([token for target in targets for token in (*target, eos)])
        hidden = [lesson.hidden for lesson in batch for _ in range(len(lesson.target) + 1)]
        yield ForcedBatch(batch, keys, log_probs, truth, hidden)
