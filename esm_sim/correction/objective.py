"""What a repair minimises."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.func import grad, vjp, vmap

Function = Callable[[Tensor, Any], Tensor]


@dataclass(frozen=True)
class Objective:
    """A causal loss on the model's output (equation 2), and the weight of its metric (B.4).

    Each function takes outputs, shape (batch, size), and the step's context, and treats the rows
    independently. It may be called with any subset of the batch.

    Attributes:
        loss: shape (batch,).
        weight: W of equation 6, positive semidefinite, shape (batch, size, size), or (batch, size)
            for a diagonal. Best is the loss's Gauss-Newton matrix. The default is the identity.
        gradient: of the loss by the output, shape (batch, size). The default is autograd.
        risk: how near a violation is, shape (batch,), 0 when none is. It is u of equation 3.
        output_prior: weighs the squared distance from the frozen model's output.
        latent_prior: weighs the squared distance from the proposed latent (w_p of B.14 and B.15).
        knows_bounds: whether the loss itself allows for the clipping of the output, so that a
            microstep may pass a stream's bounds. The output is clipped either way.
    """

    loss: Function
    _: KW_ONLY
    weight: Function | None = None
    gradient: Function | None = None
    risk: Function | None = None
    output_prior: float = 0.0
    latent_prior: float = 0.0
    knows_bounds: bool = False

    def __post_init__(self) -> None:
        for name in ("output_prior", "latent_prior"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be 0 or more, got {getattr(self, name)!r}")

    @classmethod
    def from_residuals(
        cls, residuals: Function, *, jacobian: Function | None = None, **options: Any
    ) -> "Objective":
        """The sum of squared `residuals`, shape (batch, count), with its Gauss-Newton weight.

        `jacobian`, shape (batch, count, size), defaults to autograd. `options` are `risk`,
        `output_prior` and `latent_prior`.
        """

        def checked(output: Tensor, context: Any) -> Tensor:
            values = residuals(output, context)
            if values.ndim != 2:
                raise ValueError(
                    f"residuals must have shape (batch, count), got {tuple(values.shape)}"
                )
            return values

        def loss(output: Tensor, context: Any) -> Tensor:
            return checked(output, context).square().sum(1)

        def weight(output: Tensor, context: Any) -> Tensor:
            if jacobian is None:
                slopes = jacobian_of(lambda value: checked(value, context), output)
            else:
                slopes = jacobian(output, context)
            return 2 * slopes.mT @ slopes

        def gradient(output: Tensor, context: Any) -> Tensor:
            assert jacobian is not None
            return 2 * (checked(output, context)[:, None] @ jacobian(output, context))[:, 0]

        return cls(loss, weight=weight, gradient=gradient if jacobian else None, **options)

    @classmethod
    def from_loss(cls, loss: Function, **options: Any) -> "Objective":
        """Any differentiable `loss`, shape (batch,). Its weight is its Hessian, made semidefinite.

        `options` are `risk`, `output_prior` and `latent_prior`.
        """

        def weight(output: Tensor, context: Any) -> Tensor:
            hessian = jacobian_of(grad(lambda value: loss(value, context).sum()), output)
            values, vectors = torch.linalg.eigh(hessian.nan_to_num(0.0, 0.0, 0.0))
            return vectors * values.abs()[:, None] @ vectors.mT

        return cls(loss, weight=weight, **options)


def products(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Callable, Callable]:
    """The JVP and the VJP of a row-wise function, each for vectors (batch, count, size).

    The JVP is the transpose of the VJP, which needs no forward-mode rule from any layer.
    """
    value, pull = vjp(function, at)[:2]
    push = vjp(lambda cotangent: pull(cotangent)[0], torch.zeros_like(value))[1]
    return vmap(lambda v: push(v)[0], 1, 1), vmap(lambda v: pull(v)[0], 1, 1)


def jacobian_of(function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
    """Of a row-wise function, shape (batch, outputs, inputs), along the smaller of the two."""
    value, pull = vjp(function, at)[:2]
    if value.shape[1] == 1:
        return pull(torch.ones_like(value))[0][:, None]
    if value.shape[1] <= 4 * at.shape[1]:  # a JVP costs several VJPs
        return vmap(lambda v: pull(v)[0], 1, 1)(_basis(value))
    return products(function, at)[0](_basis(at)).mT


def _basis(like: Tensor) -> Tensor:
    return torch.eye(like.shape[1]).to(like).expand(len(like), -1, -1)
