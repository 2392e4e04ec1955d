"""Estimating the two costly sensors from how far the output has got."""

import torch
from torch import Tensor, nn

CUES = 5


def cues(position: int, lengths: Tensor, entities: Tensor, missing: Tensor) -> Tensor:
    """[rows, CUES], from the sources' lengths, and how many of their pieces belong to names and
    numbers in all (`entities`) and have not been written yet (`missing`)."""
    progress = (position / lengths).clamp_(max=3)
    early = torch.full_like(lengths, 1 / (1 + position))
    share = missing / entities.clamp(min=1)
    return torch.stack([progress, early, lengths.log() / 4, entities.log1p(), share], 1)


class Estimator(nn.Sequential):
    """Cues to drift and the share of uncovered entities."""

    def __init__(self) -> None:
        super().__init__(nn.Linear(CUES, 32), nn.SiLU(), nn.Linear(32, 2), nn.Sigmoid())

    def fit(self, inputs: Tensor, truth: Tensor, steps: int = 600) -> None:
        optimiser = torch.optim.Adam(self.parameters(), 0.02)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            rows = torch.randint(len(inputs), (512,))
            optimiser.zero_grad()
            nn.functional.mse_loss(self(inputs[rows]), truth[rows]).backward()
            optimiser.step()
            schedule.step()
