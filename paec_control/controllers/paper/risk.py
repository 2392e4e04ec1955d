"""An energy that follows quality: the chance that the translation will turn out bad.

V is the same for a right word and a fluent wrong one. This is fitted on the chrF of real outputs.
"""

import torch
from torch import Tensor, nn

from paec_control.controllers.paper.sensors.state import PREDICTED
from paec_control.pipeline.risk.labels import BAD_CHRF

_SOFTNESS, _STIFFNESS = 10.0, 1e-3  # the first is in points of chrF


class RiskEnergy(nn.Linear):
    """A logistic regression on the scaled state and the clues."""

    def __init__(self, clues: int) -> None:
        super().__init__(len(PREDICTED) + clues, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def of(self, states: Tensor, clues: Tensor) -> Tensor:
        """[rows, count], for `states` of [rows, count, 11]."""
        clues = clues[:, None].expand(-1, states.shape[1], -1)
        return self(torch.cat([states[..., PREDICTED], clues], 2))[..., 0].sigmoid()

    def fit(self, states: Tensor, clues: Tensor, chrf: Tensor) -> None:
        """On every step, with the chrF of its whole sentence."""
        labels = ((BAD_CHRF - chrf) / _SOFTNESS).sigmoid()
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            value = nn.functional.binary_cross_entropy(
                self.of(states[:, None], clues)[:, 0], labels
            )
            value = value + _STIFFNESS * self.weight.square().sum()
            value.backward()
            return value

        optimiser.step(loss)
