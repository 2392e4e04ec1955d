"""One step's repair (Algorithm 1), as a pure function of the proposal and the stream's memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import sketch, tree
from esm_sim.correction.branch import where_needed
from esm_sim.correction.geometry import Geometry
from esm_sim.correction.metric import Metric
from esm_sim.correction.microsteps import Point, descend
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, Report, blank_fields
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
_KNOWN_BEFORE = ("budget", "hard_run", "loss", "curtailed", "late", "missing")  # any microstep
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


class _Descended(NamedTuple):
    point: Point
    fields: dict[str, Tensor]
    decreases: Tensor
    factor: Tensor


class Repaired(NamedTuple):
    point: Point
    report: Report
    decreases: Tensor
    memory: Memory


@dataclass(frozen=True)
class Subproblem:
    """One step's trust-region subproblem: a proposal that awaits its budget."""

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

    def repair(self, budget: Tensor, most: int | None = None) -> Repaired:
        """Measure the metric and descend where `budget`, shape (batch,), is not 0.

        `most` bounds the budgets. Compiled code needs to know it in advance.
        """
        problem, memory, settings = self.problem, self.memory, self.settings
        most = int(budget.max()) if most is None else most
        start, directions = Point(*problem.start()), self.geometry.directions(problem, settings)
        derived = start.loss, problem.known.get("gradient")
        unsound = tree.any_in_row(lambda part: ~part.isfinite(), derived, start.loss)
        fields = blank_fields(budget) | {
            "outcome": torch.where(unsound, Outcome.NOT_FINITE, Outcome.CLOSED),
            "_cores": start.loss.new_zeros(len(budget), directions, directions),
        }
        closed = _Descended(
            point=start,
            fields={name: value for name, value in fields.items() if name not in _KNOWN_BEFORE},
            decreases=start.loss.new_zeros(len(budget), most + 1),
            factor=self.geometry.idle(memory.factor, settings),
        )

        def descend_in(rows: Tensor | None) -> _Descended:
            own, own_budget, idle = tree.select((memory, budget, closed.factor), rows)
            last = Metric(own.factor, settings.damping * 2 ** own.doublings[:, None])
            found = self.geometry.measure(problem.select(rows), last, own.position, settings)
            cores = found.metric.core()
            point, own_fields, decreases = descend(
                found.problem, found.metric, own_budget, most, settings
            )
            captured = torch.zeros_like(point.loss) + found.captured
            forgotten = (own_fields["outcome"] == Outcome.REJECTED) & settings.rollback
            own_fields |= {"captured_energy": captured, "_cores": cores}
            own_fields = {name: own_fields[name] for name in closed.fields}
            return _Descended(
                point, own_fields, decreases, tree.where(forgotten, idle, found.factor)
            )

        point, own_fields, decreases, factor = where_needed(budget > 0, descend_in, closed)
        hard_run = (memory.hard_run + 1) * (budget > 0)
        report = Report(**fields | own_fields | {"loss": start.loss, "hard_run": hard_run})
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
