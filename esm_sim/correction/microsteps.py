"""The microsteps of Algorithm 1, lines 8 to 13, for a batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, Report, blank_report
from esm_sim.correction.search import SEARCHES
from esm_sim.correction.settings import Settings
from esm_sim.correction.trust import longest_step, within_caps


class Point(NamedTuple):
    latent: Tensor
    output: Tensor
    loss: Tensor


class _Trial(NamedTuple):
    point: Point
    outcome: Tensor
    capped: Tensor
    fraction: Tensor  # of the search's length
    metric_length: Tensor


def _try_step(
    problem: Problem, metric: Metric, here: Point, fraction: Tensor, settings: Settings
) -> _Trial:
    gradient = problem.gradient(here.latent)
    direction = -metric.solve(gradient)
    slope = -(gradient * direction).sum(1)
    curvature = SEARCHES[settings.search](problem, metric, here.latent, here.output, direction)
    best = torch.where(slope > 0, slope / curvature, 0.0)
    offset = here.latent.double() - problem.proposal
    longest = longest_step(metric, offset, direction, settings)
    length = torch.minimum(fraction * best, longest)
    predicted = length * (slope - length * curvature / 2)

    sound = here.loss.isfinite() & predicted.isfinite()
    latent = torch.where(sound[:, None], here.latent + length[:, None] * direction, here.latent)
    latent = latent.to(here.latent)
    output = problem.decode(latent, problem.rest)
    loss = problem.loss(latent, output)

    step, realised = latent.double() - here.latent, here.loss - loss
    passed = (realised > 0) & (realised >= settings.least_ratio * predicted)
    passed &= within_caps(metric, offset, step, settings)
    outcome = torch.where(passed, Outcome.SPENT, Outcome.REJECTED)
    outcome[predicted <= settings.least_decrease] = Outcome.CONVERGED
    outcome[~(sound & loss.isfinite()) | output.isnan().any(1)] = Outcome.NOT_FINITE
    capped = longest < fraction * best
    return _Trial(Point(latent, output, loss), outcome, capped, length / best, metric.norm(step))


def descend(
    problem: Problem, metric: Metric, budget: Tensor, settings: Settings
) -> tuple[Point, Report, Tensor]:
    """Spend each episode's budget.

    Returns the last accepted point, the report, and the decrease in loss after each number of
    microsteps from 0, shape (batch, greatest budget + 1).
    """
    start = problem.loss(problem.proposal, problem.output)
    point = Point(problem.proposal.clone(), problem.output.clone(), start.clone())
    report, fraction = blank_report(budget), torch.ones_like(start)
    going, decreases = budget > 0, [report.decrease.clone()]
    for index in range(int(budget.max())):
        if len(rows := (going & (budget > index)).nonzero()[:, 0]):
            here = Point(*(field[rows] for field in point))
            local = metric._replace(factor=metric.factor[rows])
            trial = _try_step(problem.select(rows), local, here, fraction[rows], settings)
            passed, rejected = trial.outcome == Outcome.SPENT, trial.outcome == Outcome.REJECTED
            moved = rows[passed]
            for field, new in zip(point, trial.point, strict=True):
                field[moved] = new[passed]
            going[rows] = passed | (rejected & (settings.backtrack > 0))
            fraction[rows] = torch.where(rejected, settings.backtrack * trial.fraction, 1.0)
            report.microsteps[rows] += 1
            report.outcome[rows] = trial.outcome
            report.saturated[rows] |= trial.capped
            report.accepted[moved] += 1
            report.decrease[moved] = (start - point.loss)[moved]
            report.longest_microstep[moved] = torch.maximum(
                report.longest_microstep[moved], trial.metric_length[passed]
            )
        decreases.append(report.decrease.clone())
    offset = (point.latent.double() - problem.proposal).nan_to_num(0.0)
    report.displacement.copy_(offset.norm(dim=1))
    report.metric_displacement.copy_(metric.norm(offset))
    return point, report, torch.stack(decreases, 1)
