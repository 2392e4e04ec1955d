"""What the networks that weigh neighbours are trained for."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

SHARPNESS, LIKELIHOOD = 4, 0.1
_BATCH = 512
_EPOCHS = 12


def mixed_probs(shares: Tensor, candidates: Tensor, probs: Tensor) -> Tensor:
    """Of the candidates, after mixing. Only one of them can then come first.

    Args:
        shares: [rows, k].
        candidates: [rows, k + 1], the neighbours' tokens and the model's own choice.
        probs: [rows, k + 1], the model's, of the candidates.
    """
    holds = (candidates[:, :, None] == candidates[:, None, :-1]).float()
    return _kept(shares) * probs + (holds * shares[:, None]).sum(2)


def first_place_loss(
    shares: Tensor, candidates: Tensor, probs: Tensor, truth: Tensor, credit: Tensor | float = 0.0
) -> Tensor:
    """How surely the true token does not come first after mixing, with a little of its likelihood.

    Likelihood alone favours shares too low to change what a search picks. `credit` is what each
    of the other candidates is worth, where the truth is worth 1.
    """
    mixed = (mixed_probs(shares, candidates, probs) + 1e-9).log()
    repeats = (candidates[:, :, None] == candidates[:, None, :]).sum(2)
    correct = candidates == truth[:, None]
    worth = torch.where(correct, 1.0, credit)
    first = (torch.softmax(SHARPNESS * mixed - repeats.log(), 1) * worth).sum(1)
    likelihood = (mixed * correct / repeats).sum(1).where(correct.any(1), _kept(shares)[:, 0].log())
    return -(first + LIKELIHOOD * likelihood).mean()


def _kept(shares: Tensor) -> Tensor:
    return (1 - shares.sum(1, keepdim=True)).clamp(min=1e-6)


def minimise(
    loss: Callable[[Tensor], Tensor],
    network: nn.Module,
    rows: int,
    rate: float = 0.01,
    epochs: int = _EPOCHS,
) -> None:
    """`loss` takes the numbers of a batch's rows."""
    steps = max(epochs * rows // _BATCH, 200)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(torch.randint(rows, (_BATCH,))).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
