"""Checks of a user's model and objective, made once at set-up."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.func import vjp

from esm_sim.correction.problem import Problem

_SCALES = (0.0, 0.1, 1.0, 10.0, 100.0)  # a hinge can be flat far around the example
_DRAWS = 4


def _nearby(centre: Tensor) -> list[Tensor]:
    random = torch.Generator().manual_seed(0)
    size = 1 + centre.abs().amax()
    return [
        centre + sign * scale * size * torch.randn(centre.shape, generator=random).to(centre)
        for scale in _SCALES
        for sign in (1, -1) * (_DRAWS // 2)
    ]


def _check(name: str, argument: str, function: Callable[[Tensor], Tensor], centre: Tensor) -> None:
    points, traced = _nearby(centre), []
    values = [function(point) for point in points]
    if not torch.allclose(values[0], values[1], rtol=1e-4, atol=1e-6, equal_nan=True):
        raise ValueError(f"{name} is random: put the model in eval mode, and take its mean action")

    def noted(point: Tensor) -> Tensor:
        traced.append((value := function(point)).requires_grad)
        return value

    advice = "build it from PyTorch operations, with no detach(), item(), NumPy, argmax or rounding"
    try:
        for point in points:
            value, pull = vjp(noted, point)[:2]
            weights = torch.linspace(1, 2, value.numel()).view_as(value).to(value)
            if pull(weights)[0].nan_to_num(0.0).any():
                return
    except (RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{name} is not differentiable ({cause}): {advice}") from error
    if not all(torch.equal(value, values[0]) for value in values):
        raise ValueError(f"{name} is not differentiable by {argument}: {advice}")
    if not any(traced):  # otherwise it is only flat in this context, as with no obstacle in sight
        raise ValueError(f"{name} does not depend on {argument}, so no repair can change it")


def check_repairable(problem: Problem) -> None:
    """Raise a `ValueError` unless the loss has a gradient by the latent, near this example."""
    objective, context = problem.objective, problem.context
    if not problem.loss(problem.proposal, problem.output).isfinite().all():
        raise ValueError("the loss is not finite on the example")
    _check(
        "the model's output",
        "the state",
        lambda latent: problem.decode(latent, problem.rest),
        problem.proposal,
    )
    if objective.gradient is None:
        _check("the loss", "the output", lambda y: objective.loss(y, context), problem.output)
