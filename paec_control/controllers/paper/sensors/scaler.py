"""The hybrid standardisation Ψ (Definition A.8)."""

import torch
from torch import Tensor, nn

from paec_control.controllers.paper.sensors.state import SIZE, State

_BY_QUANTILE = ("uncovered", "latency", "memory", "throughput", "focus")
_SEGMENTS = 16
_NARROWEST = 5e-3  # closer quantiles count as a tie, which bounds the slope
_LOWEST, _HIGHEST = -1.0, 3.0  # beyond any state, and any prediction of one worth keeping


class Scaler(nn.Module):
    """Each component goes through a rising polyline: straight for those that are standardised,
    through the normal scores of its quantiles for the others. Both directions are differentiable.
    """

    raw: Tensor
    scaled: Tensor

    def __init__(self) -> None:
        super().__init__()
        corners = torch.linspace(_LOWEST, _HIGHEST, _SEGMENTS + 3).repeat(SIZE, 1)
        self.register_buffer("raw", corners)
        self.register_buffer("scaled", corners.clone())

    def fit(self, states: Tensor) -> None:
        for place, name in enumerate(State._fields):
            values = states[:, place]
            if name in _BY_QUANTILE:
                self.raw[place], self.scaled[place] = _quantile_corners(values)
            else:
                deviation = values.std(correction=0).clamp(min=_NARROWEST)
                self.scaled[place] = (self.raw[place] - values.mean()) / deviation

    def forward(self, states: Tensor) -> Tensor:
        return _along(states, self.raw, self.scaled)

    def inverse(self, scaled: Tensor) -> Tensor:
        """Of whole states, or of their first components."""
        width = scaled.shape[-1]
        return _along(scaled, self.scaled[:width], self.raw[:width])

    def lipschitz_constant(self) -> float:
        return float((self.scaled.diff() / self.raw.diff()).max())


def _along(values: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    covered = ((values[..., None] - inputs[:, :-1]) / inputs.diff()).clamp(0, 1)
    return outputs[:, 0] + (covered * outputs.diff()).sum(-1)


def _quantile_corners(values: Tensor) -> tuple[Tensor, Tensor]:
    """Tied values get the normal score of their middle rank. Past the data the slope is 1."""
    ordered = values.sort().values
    quantiles = ordered[torch.linspace(0, len(ordered) - 1, _SEGMENTS + 1).long()].tolist()
    kept = quantiles[:1]
    for quantile in quantiles:
        if quantile - kept[-1] >= _NARROWEST:
            kept.append(quantile)
    raw = torch.tensor(kept)
    ranks = torch.searchsorted(ordered, raw) + torch.searchsorted(ordered, raw, right=True)
    scaled = torch.special.ndtri(ranks / (2 * len(ordered)))
    above = torch.linspace(kept[-1], _HIGHEST, _SEGMENTS + 3 - len(kept))[1:]
    below = torch.tensor([_LOWEST])
    return (
        torch.cat([below, raw, above]),
        torch.cat([scaled[0] + below - raw[0], scaled, scaled[-1] + above - raw[-1]]),
    )
