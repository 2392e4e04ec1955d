"""One step's loss as a function of the latent, with its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.func import vjp

from esm_sim.correction import tree
from esm_sim.correction.bounds import Bounds
from esm_sim.correction.metric import Metric
from esm_sim.correction.objective import Objective, jacobian_of, products


@dataclass(frozen=True)
class Problem:
    """The objective seen through the decoder, for a batch of proposals.

    Latents keep the model's precision. Results are doubles: the metric's eigenvalues can span more
    than single precision holds. What is computed at the proposal is computed once.
    """

    decode: Callable[[Tensor, Any], Tensor]
    objective: Objective
    proposal: Tensor  # (batch, width)
    output: Tensor  # (batch, size), decoded from the proposal
    rest: Any
    context: Any
    bounds: Bounds | None = field(default=None, kw_only=True)  # which the microsteps keep
    known: dict[str, Tensor] = field(default_factory=dict, kw_only=True)

    def select(self, rows: Tensor | None) -> Self:
        """The problem for `rows`, a sorted subset or None for all. What it learns stays its own."""
        if rows is None or len(rows) == len(self.proposal):
            return replace(self, known=self.known.copy())
        return replace(self, **{name: tree.select(part, rows) for name, part in vars(self).items()})

    def start(self) -> tuple[Tensor, Tensor, Tensor]:
        """The proposal, its output and its loss."""
        return self.proposal, self.output, self.loss(self.proposal, self.output)

    def loss(self, latent: Tensor, output: Tensor) -> Tensor:
        """Shape (batch,), for a latent and the output that it decodes to."""
        return self._once("loss", latent is self.proposal, lambda: self._loss(latent, output))

    def risk(self) -> Tensor:
        """The objective's risk at the proposal, shape (batch,)."""
        if self.objective.risk is None:
            return self.output.new_zeros(len(self.output), dtype=torch.float64)
        risk = self.objective.risk(self.output, self.context)
        return _checked("risk", risk, self.output.shape[:1]).double()

    def gradient(self, latent: Tensor, output: Tensor | None = None) -> Tensor:
        """Of the loss by the latent, shape (batch, width)."""
        prior = 2 * self.objective.latent_prior * (latent - self.proposal)
        return self._once(
            "gradient", latent is self.proposal, lambda: self._pulled(latent, output) + prior
        )

    def weight(self, output: Tensor) -> Tensor:
        """W of equation 6, with the output's prior: shape (batch, size, size)."""
        return self._once("weight", output is self.output, lambda: self._weight(output))

    def pullback(self, latent: Tensor, output: Tensor, vectors: Tensor) -> Tensor:
        """J^T W J times vectors (batch, count, width), by one batched JVP and one batched VJP."""
        push, pull = products(self._decode, latent)
        moved = push(vectors.to(latent))
        if self.objective.weight is None:
            return pull((1 + 2 * self.objective.output_prior) * moved).double()
        return pull(moved @ self.weight(output).to(moved)).double()

    def preconditioner(self, metric: Metric, output: Tensor) -> Metric:
        """What turns the gradient at `output` into a direction."""
        return metric

    def linearised(self) -> "Linearised":
        jacobian = jacobian_of(self._decode, self.proposal).double()
        known = {name: value for name, value in self.known.items() if name != "gradient"}
        parts: dict[str, Any] = vars(self) | {"known": known}
        return Linearised(**parts, jacobian=jacobian)

    def _once(self, name: str, at_proposal: bool, compute: Callable[[], Tensor]) -> Tensor:
        if not at_proposal:
            return compute()
        if name not in self.known:
            self.known[name] = compute()
        return self.known[name]

    def _decode(self, latent: Tensor) -> Tensor:
        return self.decode(latent, self.rest)

    def _loss(self, latent: Tensor, output: Tensor) -> Tensor:
        objective = self.objective
        loss = _checked("loss", objective.loss(output, self.context), output.shape[:1]).double()
        if objective.output_prior:
            loss = loss + objective.output_prior * (output - self.output).square().sum(1)
        if objective.latent_prior:
            loss = loss + objective.latent_prior * (latent - self.proposal).square().sum(1)
        return loss

    def _slope(self, output: Tensor) -> Tensor:
        """The gradient by the output, but for its parts that would push past a bound."""
        objective = self.objective
        if objective.gradient is None:
            loss, pull = vjp(lambda value: objective.loss(value, self.context), output)[:2]
            slope = pull(torch.ones_like(loss))[0]
        else:
            slope = _checked("gradient", objective.gradient(output, self.context), output.shape)
        slope = slope.double() + 2 * objective.output_prior * (output - self.output)
        if self.bounds is None:
            return slope
        return slope.masked_fill(self.bounds.blocked(output, -slope), 0.0)

    def _slope_at(self, output: Tensor) -> Tensor:
        return self._once("slope", output is self.output, lambda: self._slope(output))

    def _pulled(self, latent: Tensor, output: Tensor | None) -> Tensor:
        decoded, pull = vjp(self._decode, latent)[:2]
        slope = self._slope_at(self.output if latent is self.proposal else decoded)
        return pull(slope.to(decoded))[0].double()

    def _weight(self, output: Tensor) -> Tensor:
        if self.objective.weight is None:
            weight = torch.ones_like(output)
        else:
            shapes = (*output.shape, output.shape[1]), output.shape
            weight = _checked("weight", self.objective.weight(output, self.context), *shapes)
        weight = weight.diag_embed().double() if weight.ndim == 2 else weight.double()
        if self.objective.output_prior:
            return weight + 2 * self.objective.output_prior * torch.eye(output.shape[1]).to(weight)
        return weight


@dataclass(frozen=True)
class Linearised(Problem):
    """A problem whose derivatives all take the decoder's Jacobian at the proposal.

    Losses stay exact. The weight follows the output, so a hinge that one microstep meets shapes
    the next.
    """

    jacobian: Tensor  # (batch, size, width)

    def pullback(self, latent: Tensor, output: Tensor, vectors: Tensor) -> Tensor:
        return vectors @ self.jacobian.mT @ self.weight(output) @ self.jacobian

    def preconditioner(self, metric: Metric, output: Tensor) -> Metric:
        damping = metric.damping + 2 * self.objective.latent_prior
        return Metric(self.jacobian, damping, self.weight(output))

    def _pulled(self, latent: Tensor, output: Tensor | None) -> Tensor:
        slope = self._slope_at(self._decode(latent) if output is None else output)
        return (slope[:, None] @ self.jacobian)[:, 0]


def _checked(name: str, value: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    if not isinstance(value, Tensor) or value.shape not in shapes:
        expected = " or ".join(str(tuple(shape)) for shape in shapes)
        got = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise ValueError(f"the objective's {name} must be a tensor of shape {expected}, got {got}")
    return value
