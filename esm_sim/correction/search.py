"""How far to go. A search gives the curvature along a direction, which sets the step length."""

import torch
from torch import Tensor

from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem


def unit(
    problem: Problem, metric: Metric, latent: Tensor, output: Tensor, direction: Tensor
) -> Tensor:
    """The metric's own curvature (equation 11), under which the best length is 1."""
    return metric.inner(direction, direction)


def cauchy(
    problem: Problem, metric: Metric, latent: Tensor, output: Tensor, direction: Tensor
) -> Tensor:
    """The curvature of the exact damped pullback (equation 6), at the present latent."""
    product = problem.pullback(latent, output, direction[:, None])[:, 0]
    damping = metric.damping + 2 * problem.objective.latent_prior
    return torch.linalg.vecdot(direction, product + damping * direction)


SEARCHES = {"unit": unit, "cauchy": cauchy}
