"""Baselines that repair the latent by other means: a static metric, a filter and a learned head."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from esm_sim.correction import Gate, Report, Settings, Stream, tree
from esm_sim.correction.branch import where_needed
from esm_sim.correction.engine import Engine
from esm_sim.correction.geometry import GaussNewton, Measured
from esm_sim.correction.metric import Metric
from esm_sim.correction.microsteps import Point
from esm_sim.correction.optimization import minimise, seeded
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import blank_report
from esm_sim.correction.step import Limit, Step
from esm_sim.correction.subproblem import FEATURES, Memory, Subproblem

_HIDDEN, _UPDATES, _BATCH_SIZE = 256, 1500, 256


def summed_pullback(problem: Problem) -> Tensor:
    """The sum of the exact pullbacks of a batch, shape (width, width)."""
    linear = problem.linearised()
    weighed = linear.weight(linear.output) @ linear.jacobian
    return linear.jacobian.flatten(0, 1).T @ weighed.flatten(0, 1)


class _Diagonal(GaussNewton):
    """An extended Kalman update whose covariance is diagonal.

    It remembers the information that past updates gave each coordinate, which fades by `averaging`.
    """

    def rank(self, settings: Settings) -> int:
        return 1

    def measure(
        self, problem: Problem, last: Metric, position: Tensor, settings: Settings
    ) -> Measured:
        linear = problem.linearised()
        jacobian, weight = linear.jacobian, linear.weight(linear.output)
        precision = last.damping + settings.averaging * last.factor[:, 0].square()
        variance = 1 / precision
        metric = Metric(jacobian, precision, weight)
        core = metric.core() + torch.eye(weight.shape[1]).to(weight)
        gain = torch.linalg.solve_ex(core, weight)[0]
        posterior = variance - variance.square() * (jacobian * (gain @ jacobian)).sum(1)
        information = (1 / posterior - last.damping).nan_to_num(0.0, 0.0).clamp(min=0.0)
        return Measured(linear, metric, information.sqrt()[:, None])


class DiagonalFilter(Stream):
    def _make_engine(self, step: Step, example: tuple[Any, Any] | None, compile: bool) -> Engine:
        return super()._make_engine(replace(step, geometry=_Diagonal()), example, compile)


class Head(nn.Module):
    """Predicts a repair from the gate's diagnostics and the direction of the gradient.

    The paper's head reads the diagnostics alone, which are norms and say nothing of direction.
    """

    unit: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(len(FEATURES)))
        self.direction, self.state = (
            nn.Linear(width, _HIDDEN),
            nn.Linear(len(FEATURES), 2 * _HIDDEN),
        )
        self.out = nn.Linear(_HIDDEN, width)

    def forward(self, features: Tensor, gradient: Tensor) -> Tensor:
        direction = nn.functional.normalize(gradient.float()) * gradient.shape[1] ** 0.5
        gain, bias = self.state((features.float() / self.unit).asinh()).chunk(2, 1)
        hidden = nn.functional.silu(self.direction(direction) + bias)
        return self.out(hidden * nn.functional.softplus(gain)) / gradient.shape[1] ** 0.5


def fit_head(features: Tensor, gradients: Tensor, repairs: Tensor, seed: int) -> Head:
    """Imitate `repairs`, the moves that ESM made."""

    def loss(rows: Tensor) -> Tensor:
        return (head(features[rows], gradients[rows]) - repairs[rows]).norm(dim=1).mean()

    with seeded(seed):
        head = Head(repairs.shape[1])
        batches = torch.randint(len(repairs), (min(_UPDATES, len(repairs)), _BATCH_SIZE))
    head.unit.copy_(features.abs().mean(0).clamp(min=1e-6))
    minimise(loss, torch.optim.AdamW(head.parameters(), 3e-3), batches)
    return head.requires_grad_(False)


@dataclass(frozen=True, kw_only=True)
class _HeadStep(Step):
    head: Head
    parameters: Mapping[str, float]

    def correct(
        self, subproblem: Subproblem, least: Limit, most: Limit
    ) -> tuple[Point, Report, Memory]:
        assert isinstance(self.budget, Gate)
        problem, parameters = subproblem.problem, self.parameters
        memory = Memory.empty(problem.proposal, 0, subproblem.memory.position)
        features = replace(subproblem, memory=memory).features()
        passes, radius = int(parameters["passes"]), self.settings.euclidean_radius
        report = blank_report(passes * (self.budget.budget(features) > 0))

        def move(rows: Tensor | None) -> Point:
            own, seen = problem.select(rows), tree.select(features, rows).clone()
            point = Point(*own.start())
            for _ in range(passes):
                gradient = own.gradient(point.latent)
                seen[:, 0], seen[:, 1] = point.loss, gradient.norm(dim=1)
                seen[:, 2] = seen[:, 1].square() / self.settings.damping
                step = parameters["scale"] * self.head(seen, gradient).nan_to_num(0.0)
                latent = own.proposal + (point.latent + step - own.proposal).renorm(2, 0, radius)
                output = own.decode(latent, own.rest)
                there = Point(latent, output, own.loss(latent, output))
                kept = there.loss < (point.loss if parameters["tested"] else torch.inf)
                point = tree.where(kept, there, point)
            return point

        point = where_needed(report.budget > 0, move, Point(*problem.start()))
        return point, report, subproblem.memory


class HeadStream(Stream):
    """Adds the head's prediction, within the Euclidean radius, where ESM's gate opens.

    Parameters: the prediction's `scale`; how many `passes`; and whether each is `tested`, that is,
    kept only if it lowers the loss.
    """

    def __init__(
        self, *arguments: Any, head: Head, parameters: Mapping[str, float], **options: Any
    ) -> None:
        self._head, self._parameters = head, parameters
        super().__init__(*arguments, **options)

    def _make_engine(self, step: Step, example: tuple[Any, Any] | None, compile: bool) -> Engine:
        own = _HeadStep(**vars(step), head=self._head, parameters=self._parameters)
        return super()._make_engine(own, example, compile)
