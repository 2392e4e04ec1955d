"""Grouping sequences of similar length, so that little of a batch is padding."""

import sys
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor


def length_sorted_batches(
    lengths: Sequence[int], max_size: int = sys.maxsize, max_tokens: int = sys.maxsize
) -> Iterator[list[int]]:
    """Batches of indices, longest first. `max_tokens` counts padding; one sequence always fits."""
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    start = 0
    while start < len(order):
        size = max(min(max_size, max_tokens // max(lengths[order[start]], 1)), 1)
        yield order[start : start + size]
        start += size


def padded(sequences: Sequence[Sequence[int]], padding: int) -> tuple[Tensor, Tensor]:
    """Tokens [batch, length], padded on the right, and a mask that is true on the real ones."""
    lengths = [len(sequence) for sequence in sequences]
    width = max(lengths)
    tokens = torch.tensor([[*row, *[padding] * (width - len(row))] for row in sequences])
    return tokens, torch.arange(width) < torch.tensor(lengths)[:, None]
