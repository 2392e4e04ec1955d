"""The microsteps of Algorithm 1, lines 8 to 13, for a batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, Report, blank_report
from esm_sim.correction.search import ACCEPTANCES, SEARCHES
from esm_sim.correction.settings import Settings
from esm_sim.correction.trust import longest_steps, within_caps


class Point(NamedTuple):
    latent: Tensor
    output: Tensor
    loss: Tensor


class _Trial(NamedTuple):
    point: Point
    outcome: Tensor
    capped: Tensor
    euclidean_capped: Tensor
    fraction: Tensor  # of the search's length
    metric_length: Tensor
    predicted: Tensor


def _try_step(
    problem: Problem, metric: Metric, here: Point, fraction: Tensor, settings: Settings
) -> _Trial:
    gradient = problem.gradient(here.latent, here.output)
    local = problem.preconditioner(metric, here.output)
    direction = -local.solve(gradient)
    slope = -(gradient * direction).sum(1)
    curvature = SEARCHES[settings.search](problem, local, here.latent, here.output, direction)
    best = torch.where(slope > 0, slope / curvature, 0.0)
    offset = here.latent.double() - problem.proposal
    in_metric, euclidean = longest_steps(metric, offset, direction, settings)
    longest = torch.minimum(in_metric, euclidean)
    length = torch.minimum(fraction * best, longest)
    predicted = length * (slope - length * curvature / 2)

    sound = here.loss.isfinite() & predicted.isfinite()
    latent = torch.where(sound[:, None], here.latent + length[:, None] * direction, here.latent)
    latent = latent.to(here.latent)
    output = problem.decode(latent, problem.rest)
    loss = problem.loss(latent, output)

    step = latent.double() - here.latent
    passed = ACCEPTANCES[settings.acceptance](here.loss - loss, predicted, settings)
    passed &= within_caps(metric, offset, step, settings)
    outcome = torch.where(passed, Outcome.SPENT, Outcome.REJECTED)
    outcome[predicted <= settings.least_decrease] = Outcome.CONVERGED
    outcome[~(sound & loss.isfinite()) | output.isnan().any(1)] = Outcome.NOT_FINITE
    capped = longest < fraction * best
    counted = predicted.where(sound & (outcome != Outcome.CONVERGED), 0.0)
    caps = capped, capped & (euclidean < in_metric)
    point = Point(latent, output, loss)
    return _Trial(point, outcome, *caps, length / best, metric.norm(step), counted)


def _record(report: Report, rows: Tensor, trial: _Trial) -> None:
    passed = trial.outcome == Outcome.SPENT
    report.microsteps[rows] += 1
    report.accepted[rows] += passed
    report.rejected[rows] += trial.outcome >= Outcome.REJECTED
    report.outcome[rows] = trial.outcome
    report.saturated[rows] |= trial.capped
    report.euclidean_capped[rows] |= trial.euclidean_capped
    report.predicted[rows] += trial.predicted
    report.longest_microstep[rows] = torch.maximum(
        report.longest_microstep[rows], trial.metric_length.where(passed, 0.0)
    )


def descend(
    problem: Problem, metric: Metric, budget: Tensor, settings: Settings
) -> tuple[Point, Report, Tensor]:
    """Spend each episode's budget, which is 1 or more.

    Returns the last accepted point, the report, and the decrease in loss after each number of
    microsteps from 0, shape (batch, greatest budget + 1).
    """
    start = Point(problem.proposal, problem.output, problem.loss(problem.proposal, problem.output))
    point = Point(*(part.clone() for part in start))
    report, fraction = blank_report(budget), torch.ones_like(start.loss)
    going, decreases = budget > 0, [report.decrease.clone()]
    for index in range(int(budget.max())):
        if len(rows := (going & (budget > index)).nonzero()[:, 0]):
            here = tree.select(point, rows) if index else start
            local = metric if len(rows) == len(budget) else tree.select(metric, rows)
            trial = _try_step(problem.select(rows), local, here, fraction[rows], settings)
            passed, rejected = trial.outcome == Outcome.SPENT, trial.outcome == Outcome.REJECTED
            moved = rows[passed]
            for part, new in zip(point, trial.point, strict=True):
                part[moved] = new[passed]
            going[rows] = passed | (rejected & (settings.backtrack > 0))
            fraction[rows] = torch.where(rejected, settings.backtrack * trial.fraction, 1.0)
            _record(report, rows, trial)
            report.decrease[moved] = (start.loss - point.loss)[moved]
        decreases.append(report.decrease.clone())
    offset = (point.latent.double() - problem.proposal).nan_to_num(0.0)
    report.displacement.copy_(offset.norm(dim=1))
    report.metric_displacement.copy_(metric.norm(offset).nan_to_num(0.0))
    return point, report, torch.stack(decreases, 1)
