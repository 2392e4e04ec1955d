"""One step's repair (Algorithm 1), as a pure function of the proposal and the stream's memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import sketch, tree
from esm_sim.correction.geometry import Geometry
from esm_sim.correction.metric import Metric
from esm_sim.correction.microsteps import Point, descend
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import FIELDS, Outcome, Report, blank_report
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
RECENCY = 0.5
POOR_GAIN, GOOD_GAIN, MOST_DOUBLINGS = 0.25, 0.75, 4  # of adaptive damping


class Memory(NamedTuple):
    """All that the correction carries from step to step. Its size is fixed."""

    factor: Tensor  # the sketch, (batch, rank, width)
    history: Tensor  # the four recent averages of FEATURES, (batch, 4)
    position: Tensor  # in the bank of probes, (batch,)
    doublings: Tensor  # of the damping, (batch,)
    hard_run: Tensor  # (batch,)

    @classmethod
    def empty(cls, latent: Tensor, rank: int, seeds: Tensor) -> "Memory":
        factor = latent.new_zeros(len(latent), rank, latent.shape[1], dtype=torch.float64)
        history, position = factor.new_zeros(len(latent), 4), seeds.to(latent.device)
        return cls(factor, history, position, factor.new_zeros(len(latent)), 0 * position)


class Repaired(NamedTuple):
    point: Point
    report: Report
    decreases: Tensor
    memory: Memory


@dataclass(frozen=True)
class Subproblem:
    """A proposal that awaits its budget."""

    problem: Problem
    memory: Memory
    settings: Settings
    geometry: Geometry

    def features(self, gradients: bool = True) -> Tensor:
        """The gate's diagnostics (equation 3), shape (batch, len(FEATURES)).

        Without `gradients`, the three norms are 0 and nothing is differentiated.
        """
        problem, metric = self.problem, Metric(self.memory.factor, self.settings.damping)
        loss = problem.loss(problem.proposal, problem.output)
        norms = [torch.zeros_like(loss)] * 3
        if gradients:
            gradient = problem.gradient(problem.proposal)
            inverse = (gradient * metric.solve(gradient)).sum(1)
            norms = [gradient.norm(dim=1), inverse, metric.project(gradient).norm(dim=1)]
        return torch.cat([torch.stack([loss, *norms, problem.risk()], 1), self.memory.history], 1)

    def repair(self, budget: Tensor) -> Repaired:
        """Measure the metric and descend where `budget`, shape (batch,), is not 0."""
        problem, memory, settings = self.problem, self.memory, self.settings
        point = Point(
            problem.proposal, problem.output, problem.loss(problem.proposal, problem.output)
        )
        factor, report = self.geometry.idle(memory.factor, settings), blank_report(budget)
        decreases = point.loss.new_zeros(len(budget), int(budget.max()) + 1)
        report.loss.copy_(point.loss)
        if len(rows := budget.nonzero()[:, 0]):
            damping = settings.damping * 2 ** memory.doublings[rows, None]
            last = Metric(memory.factor[rows], damping)
            found = self.geometry.measure(
                problem.select(rows), last, memory.position[rows], settings
            )
            moved, own, decreases[rows] = descend(
                found.problem, found.metric, budget[rows], settings
            )
            point = tree.tree_map(lambda whole, part: whole.index_copy(0, rows, part), point, moved)
            for name in set(FIELDS) - {"budget", "loss"}:
                getattr(report, name)[rows] = getattr(own, name)
            report.captured_energy[rows] = found.captured
            report = replace(report, _cores=found.metric.core())
            forgotten = (own.outcome == Outcome.REJECTED) & settings.rollback
            factor[rows] = tree.where(forgotten, factor[rows], found.factor)
        report.hard_run.copy_((memory.hard_run + 1) * (budget > 0))
        return Repaired(point, report, decreases, self._remember(factor, report))

    def _remember(self, factor: Tensor, report: Report) -> Memory:
        memory, failed = self.memory, report.outcome >= Outcome.REJECTED
        events = torch.stack([report.accepted > 0, failed, report.saturated, report.decrease], 1)
        history = sketch.decay(memory.history, RECENCY**2) + (1 - RECENCY) * events
        position = memory.position + self.settings.probes * (report.budget > 0)
        doublings = memory.doublings
        if self.settings.adaptive_damping:
            change = (report.gain_ratio < POOR_GAIN).int() - (report.gain_ratio > GOOD_GAIN).int()
            doublings = (doublings + change).clamp(-MOST_DOUBLINGS, MOST_DOUBLINGS)
        return Memory(factor, history, position, doublings, report.hard_run.clone())


Budget = int | Callable[[Subproblem], Tensor]
