"""Where a step's metric comes from. `Settings.metric` names one of these parts."""

from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import sketch
from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem
from esm_sim.correction.settings import Settings


class Measured(NamedTuple):
    problem: Problem  # as the microsteps should see it
    metric: Metric
    factor: Tensor  # what to remember for the next step
    captured: Tensor | float = 1.0  # the share of the measured curvature that the metric holds


class Geometry:
    """The damping times the identity. The other geometries extend it."""

    def rank(self, settings: Settings) -> int:
        """How many vectors it remembers from step to step."""
        return 0

    def directions(self, problem: Problem, settings: Settings) -> int:
        """How many its metric holds."""
        return self.rank(settings)

    def idle(self, factor: Tensor, settings: Settings) -> Tensor:
        """A copy of what it remembers, after a step with no measurement."""
        return sketch.decay(factor, settings.averaging)

    def measure(
        self, problem: Problem, last: Metric, position: Tensor, settings: Settings
    ) -> Measured:
        """The metric at the proposal. `last` holds what was remembered, and today's damping."""
        return Measured(problem, last, last.factor)


class Sketch(Geometry):
    """The running Nyström sketch of equations 7 and 8."""

    def rank(self, settings: Settings) -> int:
        return settings.rank

    def measure(
        self, problem: Problem, last: Metric, position: Tensor, settings: Settings
    ) -> Measured:
        latent = problem.proposal
        probes = sketch.draw_probes(position, settings.probes, latent.shape[1])
        if settings.gradient_probe:
            gradient = torch.nn.functional.normalize(problem.gradient(latent), eps=1e-100)
            probes = torch.cat([gradient.nan_to_num(0.0)[:, None], probes[:, 1:]], 1)
        products = problem.pullback(latent, problem.output, probes)
        finite = products.abs().amax((1, 2), keepdim=True) < 1e100
        products = products.where(finite, 0.0)
        fresh = sketch.nystrom(probes, products, torch.finfo(latent.dtype).eps)
        factor = sketch.blend(last.factor, fresh, settings.averaging)
        kept, old, new = (part.square().sum((1, 2)) for part in (factor, last.factor, fresh))
        captured = (kept / torch.lerp(new, old, settings.averaging)).nan_to_num(1.0).clamp(max=1.0)
        return Measured(problem, last._replace(factor=factor), factor, captured)


class GaussNewton(Geometry):
    """The exact pullback of equation 6, from the decoder's whole Jacobian at the proposal."""

    def directions(self, problem: Problem, settings: Settings) -> int:
        return problem.output.shape[1]

    def measure(
        self, problem: Problem, last: Metric, position: Tensor, settings: Settings
    ) -> Measured:
        linear = problem.linearised()
        metric = Metric(linear.jacobian, last.damping, linear.weight(linear.output))
        return Measured(linear, metric, last.factor)


GEOMETRIES = {"euclidean": Geometry(), "sketch": Sketch(), "gauss-newton": GaussNewton()}
