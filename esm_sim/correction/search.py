"""How far to go, and whether to stay there.

A search gives the curvature along a direction, which sets the step length. An acceptance test
compares the realised decrease with the predicted one.
"""

import torch
from torch import Tensor

from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem
from esm_sim.correction.settings import Settings


def unit(
    problem: Problem, metric: Metric, latent: Tensor, output: Tensor, direction: Tensor
) -> Tensor:
    """The metric's own curvature, dᵀ G d (equation 11), under which the best length is 1."""
    return metric.inner(direction, direction)


def cauchy(
    problem: Problem, metric: Metric, latent: Tensor, output: Tensor, direction: Tensor
) -> Tensor:
    """The exact curvature at the present latent, dᵀ (JᵀWJ + λI) d (equation 6)."""
    product = problem.pullback(latent, output, direction[:, None])[:, 0]
    damping = metric.damping + 2 * problem.objective.latent_prior
    return torch.linalg.vecdot(direction, product + damping * direction)


def by_ratio(realised: Tensor, predicted: Tensor, settings: Settings) -> Tensor:
    """Equation 12: the loss fell, and by at least `least_ratio` of the prediction."""
    return (realised > 0) & (realised >= settings.least_ratio * predicted)


def always(realised: Tensor, predicted: Tensor, settings: Settings) -> Tensor:
    return torch.ones_like(realised, dtype=torch.bool)


SEARCHES = {"unit": unit, "cauchy": cauchy}
ACCEPTANCES = {"ratio": by_ratio, "none": always}
