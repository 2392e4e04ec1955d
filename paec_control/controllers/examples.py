"""Sentence pairs to learn from: the memory's own, or a dev set. None may retrieve itself."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paec_control.models.batches import length_sorted_batches
from paec_control.models.host import Host
from paec_control.store.keys import tokenise
from paec_control.store.store import Store
from paec_control.types import Segment

_BATCH_TOKENS = 1024  # each brings a whole distribution with it


class Example(NamedTuple):
    source: list[int]
    target: list[int]
    hidden: np.ndarray
    """The segments with its source or its target, case and punctuation aside."""


def examples_from(
    store: Store, host: Host, dev: Sequence[Segment] | None, most: int
) -> Iterator[Example]:
    """Up to `most`, in a random order that is the same every time."""
    if dev is None:
        segments = [segment for _, segment in store.segments.sample(most)]
    else:
        usable = [pair for pair in dev if pair.source.strip() and pair.target.strip()]
        segments = random.Random(0).sample(usable, min(most, len(usable)))
    for segment in segments:
        if example := example_of(segment, host, store.segments.duplicates_of(segment)):
            yield example


def example_of(segment: Segment, host: Host, hidden: np.ndarray) -> Example | None:
    """None if it is longer than the model can take."""
    pair = tokenise(segment, host)
    return pair and Example(
        pair.source, host.tokenizer.target_vocabulary.ids(pair.target_pieces), hidden
    )


def first_tokens(examples: Iterable[Example], tokens: int) -> list[Example]:
    """Examples until their targets have this many tokens. An iterator keeps the rest."""
    taken = []
    for example in examples:
        taken.append(example)
        tokens -= len(example.target) + 1
        if tokens <= 0:
            break
    return taken


class ForcedBatch(NamedTuple):
    """A batch of examples, teacher-forced. A row is a target token or an end mark."""

    examples: list[Example]
    keys: Tensor
    log_probs: Tensor
    truth: Tensor
    hidden: list[np.ndarray]


def teacher_forced(host: Host, examples: Sequence[Example]) -> Iterator[ForcedBatch]:
    eos = host.tokenizer.target_vocabulary.eos
    lengths = [max(len(example.source), len(example.target)) + 1 for example in examples]
    for places in length_sorted_batches(lengths, max_tokens=_BATCH_TOKENS):
        batch = [examples[place] for place in places]
        sources, targets, _ = zip(*batch, strict=True)
        keys, log_probs = host.teacher_force(sources, targets, score=True)
        assert log_probs is not None
        truth = torch.tensor([token for target in targets for token in (*target, eos)])
        hidden = [example.hidden for example in batch for _ in range(len(example.target) + 1)]
        yield ForcedBatch(batch, keys, log_probs, truth, hidden)
