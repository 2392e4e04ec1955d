"""Limits on the output, as a box action space sets them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

_NEAR = 1e-3  # an output this near a bound, relative to the bound's size, counts as on it


class Bounds(NamedTuple):
    """Each has shape (size,) or (batch, size), or is a scalar. Either may be infinite."""

    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, given: Any) -> "Bounds":
        try:
            low, high = (torch.as_tensor(end).double().flatten().clone() for end in given)
            if (low <= high).all():
                return cls(*torch.broadcast_tensors(low, high))
        except (TypeError, ValueError, RuntimeError):
            pass
        raise ValueError(f"bounds must be a pair (low, high) with low <= high, got {given!r}")

    def clip(self, output: Tensor) -> Tensor:
        if self.low.shape[-1] not in (1, output.shape[1]):
            raise ValueError(
                f"bounds must have the output's size, {output.shape[1]}, got {self.low.shape[-1]}"
            )
        return output.clamp(self.low.to(output), self.high.to(output))

    def around(self, output: Tensor) -> "Bounds":
        """Widened to hold `output`: a frozen policy may itself be outside them."""
        clipped, low, high = self.clip(output), self.low.to(output), self.high.to(output)
        return Bounds(low.where(clipped <= output, output), high.where(clipped >= output, output))

    def blocked(self, output: Tensor, move: Tensor) -> Tensor:
        """Where `output` is on a bound, and `move` points out of it."""
        near = _NEAR * (1e-3 + output.abs())
        return torch.where(move > 0, self.high - output < near, output - self.low < near)

    def room(self, output: Tensor, moved: Tensor) -> Tensor:
        """The share of the way to `moved` at which an output first meets a bound; at most 1."""
        clipped, move = self.clip(moved), moved - output
        crossing = (clipped != moved) & ~self.blocked(output, move)
        return torch.where(crossing, (clipped - output) / move, 1.0).nan_to_num(1.0).amin(1)
