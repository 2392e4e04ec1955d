"""One step's loss as a function of the latent, with its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.func import vjp

from esm_sim.correction import tree
from esm_sim.correction.objective import Objective, products


@dataclass(frozen=True)
class Problem:
    """The objective seen through the decoder, for a batch of proposals.

    Latents keep the model's precision. Results are doubles: the metric's eigenvalues can span more
    than single precision holds.
    """

    decode: Callable[[Tensor, Any], Tensor]
    objective: Objective
    proposal: Tensor  # (batch, width)
    output: Tensor  # (batch, size), decoded from the proposal
    rest: Any
    context: Any

    def select(self, rows: Tensor) -> "Problem":
        """The problem for `rows`, a sorted subset."""
        if len(rows) == len(self.proposal):
            return self
        names = ("proposal", "output", "rest", "context")
        return replace(self, **{name: tree.select(getattr(self, name), rows) for name in names})

    def loss(self, latent: Tensor, output: Tensor) -> Tensor:
        """Shape (batch,), for a latent and the output that it decodes to."""
        objective = self.objective
        loss = _checked("loss", objective.loss(output, self.context), output.shape[:1]).double()
        if objective.output_prior:
            loss = loss + objective.output_prior * (output - self.output).square().sum(1)
        if objective.latent_prior:
            loss = loss + objective.latent_prior * (latent - self.proposal).square().sum(1)
        return loss

    def risk(self) -> Tensor:
        """The objective's risk at the proposal, shape (batch,)."""
        if self.objective.risk is None:
            return self.output.new_zeros(len(self.output), dtype=torch.float64)
        risk = self.objective.risk(self.output, self.context)
        return _checked("risk", risk, self.output.shape[:1]).double()

    def gradient(self, latent: Tensor) -> Tensor:
        """Of the loss by the latent, shape (batch, width)."""
        objective = self.objective
        output, pull = vjp(self._decode, latent)[:2]
        if objective.gradient is None:
            loss, pull_loss = vjp(lambda value: objective.loss(value, self.context), output)[:2]
            slope = pull_loss(torch.ones_like(loss))[0]
        else:
            slope = _checked("gradient", objective.gradient(output, self.context), output.shape)
        slope = slope.to(output) + 2 * objective.output_prior * (output - self.output)
        return (pull(slope)[0] + 2 * objective.latent_prior * (latent - self.proposal)).double()

    def pullback(self, latent: Tensor, output: Tensor, vectors: Tensor) -> Tensor:
        """J^T W J times vectors (batch, count, width), by one batched JVP and one batched VJP."""
        push, pull = products(self._decode, latent)
        moved = push(vectors.to(latent))
        return pull(self._weigh(output, moved) + 2 * self.objective.output_prior * moved).double()

    def _decode(self, latent: Tensor) -> Tensor:
        return self.decode(latent, self.rest)

    def _weigh(self, output: Tensor, vectors: Tensor) -> Tensor:
        if self.objective.weight is None:
            return vectors
        weight = self.objective.weight(output, self.context).to(vectors)
        _checked("weight", weight, (*output.shape, output.shape[1]), output.shape)
        return vectors * weight[:, None] if weight.ndim == 2 else vectors @ weight


def _checked(name: str, value: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    if not isinstance(value, Tensor) or value.shape not in shapes:
        expected = " or ".join(str(tuple(shape)) for shape in shapes)
        got = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise ValueError(f"the objective's {name} must be a tensor of shape {expected}, got {got}")
    return value
