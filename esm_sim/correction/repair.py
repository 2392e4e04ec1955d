"""One step's repair (Algorithm 1), as a pure function of the proposal and the stream's memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import sketch
from esm_sim.correction.metric import Metric
from esm_sim.correction.microsteps import Point, descend
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, Report
from esm_sim.correction.settings import Settings

FEATURES = (
    "loss",
    "gradient norm",
    "squared gradient norm in the inverse metric",
    "gradient norm in the sketch",
    "risk",
    "recent acceptance",
    "recent rejection",
    "recent saturation",
    "recent decrease",
)
_RECENCY = 0.5


class Memory(NamedTuple):
    """All that the correction carries from step to step. Its size is fixed."""

    factor: Tensor  # the sketch, (batch, rank, width)
    history: Tensor  # the four recent averages of FEATURES, (batch, 4)
    position: Tensor  # in the bank of probes, (batch,)

    @classmethod
    def empty(cls, latent: Tensor, settings: Settings, seeds: Tensor) -> "Memory":
        rank = settings.rank if settings.metric == "sketch" else 0
        factor = latent.new_zeros(len(latent), rank, latent.shape[1], dtype=torch.float64)
        return cls(factor, factor.new_zeros(len(latent), 4), seeds.to(latent.device))


class Repaired(NamedTuple):
    point: Point
    report: Report
    decreases: Tensor
    memory: Memory


@dataclass(frozen=True)
class Situation:
    """A proposal that awaits its budget."""

    problem: Problem
    memory: Memory
    settings: Settings

    def features(self) -> Tensor:
        """The gate's diagnostics (equation 3), shape (batch, len(FEATURES))."""
        problem, metric = self.problem, Metric(self.memory.factor, self.settings.damping)
        gradient = problem.gradient(problem.proposal)
        columns = [
            problem.loss(problem.proposal, problem.output),
            gradient.norm(dim=1),
            (gradient * metric.solve(gradient)).sum(1),
            metric.project(gradient).norm(dim=1),
            problem.risk(),
        ]
        return torch.cat([torch.stack(columns, 1), self.memory.history], 1)

    def repair(self, budget: Tensor) -> Repaired:
        """Refresh the sketch and descend where `budget`, shape (batch,), is not 0."""
        settings, memory = self.settings, self.memory
        factor = sketch.decay(memory.factor, settings.averaging)
        if factor.shape[1] and len(rows := budget.nonzero()[:, 0]):
            factor[rows] = sketch.blend(
                memory.factor[rows], self._measure(rows), settings.averaging
            )
        metric = Metric(factor, settings.damping)
        point, report, decreases = descend(self.problem, metric, budget, settings)
        rejected = (report.outcome == Outcome.REJECTED) | (report.outcome == Outcome.NOT_FINITE)
        events = torch.stack([report.accepted > 0, rejected, report.saturated, report.decrease], 1)
        history = sketch.decay(memory.history, _RECENCY**2) + (1 - _RECENCY) * events
        position = memory.position + settings.probes * (budget > 0)
        return Repaired(point, report, decreases, Memory(factor, history, position))

    def _measure(self, rows: Tensor) -> Tensor:
        """A fresh factor at the proposal. A measurement that is not finite counts as zero."""
        problem = self.problem.select(rows)
        latent = problem.proposal
        probes = sketch.draw_probes(
            self.memory.position[rows], self.settings.probes, latent.shape[1]
        )
        products = problem.pullback(latent, problem.output, probes)
        products[~(products.abs().amax((1, 2)) < 1e100)] = 0.0
        return sketch.nystrom(probes, products, torch.finfo(latent.dtype).eps)


Budget = int | Callable[[Situation], Tensor]
