"""The gate: a small classifier that turns diagnostics into a budget (equations 3 and 5)."""

import torch
from torch import Tensor, nn

from esm_sim.correction.repair import FEATURES, Situation

_HIDDEN = 64


class Gate(nn.Module):
    """Chooses each step's number of microsteps. Take one from a checkpoint.

    Attributes:
        quantile: τ of equation 5. Raising it can only keep or raise a budget.
        most_microsteps: K_max.
    """

    unit: Tensor
    mean: Tensor
    scale: Tensor
    temperature: Tensor

    def __init__(self, most_microsteps: int = 3, quantile: float = 0.7) -> None:
        super().__init__()
        self.most_microsteps, self.quantile = most_microsteps, quantile
        self.register_buffer("unit", torch.ones(len(FEATURES)))
        self.register_buffer("mean", torch.zeros(len(FEATURES)))
        self.register_buffer("scale", torch.ones(len(FEATURES)))
        self.register_buffer("temperature", torch.ones(()))
        self.layers = nn.Sequential(
            nn.Linear(len(FEATURES), _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, most_microsteps + 1)
        )

    @property
    def quantile(self) -> float:
        return self._quantile

    @quantile.setter
    def quantile(self, value: float) -> None:
        if not 0 <= value <= 1:
            raise ValueError(f"quantile must be from 0 to 1, got {value!r}")
        self._quantile = value

    def _logits(self, features: Tensor) -> Tensor:
        compressed = (features.to(self.unit) / self.unit).asinh()  # they span many decades
        return self.layers((compressed - self.mean) / self.scale) / self.temperature

    def _budget(self, features: Tensor) -> Tensor:
        """The least budget whose cumulative probability reaches the quantile; 0 after a NaN."""
        cumulative = self._logits(features).softmax(1).cumsum(1)[:, :-1]
        return (cumulative < self.quantile).sum(1).to(features.device)

    def forward(self, situation: Situation) -> Tensor:
        return self._budget(situation.features())
