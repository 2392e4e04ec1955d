"""The gate: a small classifier that turns diagnostics into a budget (equations 3 and 5)."""

import torch
from torch import Tensor, nn

from esm_sim.correction.subproblem import FEATURES, Subproblem

_HIDDEN = 64


def _compress(features: Tensor, unit: Tensor) -> Tensor:
    """The diagnostics span many decades: this is linear below `unit` and logarithmic above."""
    return (features.to(unit) / unit).asinh()


def standardise(gate: "Gate", features: Tensor) -> None:
    """Fit the gate's input scaling to a sample of diagnostics."""
    positive = features.where(features > 0, torch.nan)
    gate.unit.copy_(0.1 * positive.nanmedian(0).values.nan_to_num(1.0).clamp(min=1e-6))
    compressed = _compress(features, gate.unit)
    gate.mean.copy_(compressed.mean(0))
    gate.scale.copy_(compressed.std(0, correction=0).clamp(min=0.1))


class Gate(nn.Module):
    """Chooses each step's number of microsteps. Take one from a checkpoint.

    Attributes:
        quantile: τ of equation 5. Raising it can only keep or raise a budget.
        most_microsteps: K_max. Lowering it caps the budgets.
        gradients: whether it reads the gradient's norms, which cost a backward pass on every step.
    """

    unit: Tensor
    mean: Tensor
    scale: Tensor
    temperature: Tensor

    def __init__(
        self, most_microsteps: int = 3, quantile: float = 0.7, gradients: bool = True
    ) -> None:
        super().__init__()
        self.most_microsteps, self.quantile, self.gradients = most_microsteps, quantile, gradients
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

    def logits(self, features: Tensor) -> Tensor:
        """Map diagnostics (batch, features) to a logit for each budget from 0."""
        return self.layers((_compress(features, self.unit) - self.mean) / self.scale)

    def budget(self, features: Tensor) -> Tensor:
        """The least budget whose cumulative probability reaches the quantile; 0 after a NaN."""
        cumulative = (self.logits(features) / self.temperature).softmax(1).cumsum(1)[:, :-1]
        return (cumulative[:, : self.most_microsteps] < self.quantile).sum(1).to(features.device)

    def forward(self, subproblem: Subproblem) -> Tensor:
        return self.budget(subproblem.features(self.gradients))
