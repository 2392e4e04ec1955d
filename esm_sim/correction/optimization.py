"""What the training of small networks shares. It runs on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from this seed, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@torch.enable_grad()
def minimise(
    loss: Callable[[Tensor], Tensor], optimizer: torch.optim.Optimizer, batches: Tensor
) -> None:
    """One update for each of `batches`, the rows that `loss` takes, at a cosine rate."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for rows in batches:
        loss(rows).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
