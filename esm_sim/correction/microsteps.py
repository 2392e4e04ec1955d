"""The microsteps of Algorithm 1, lines 8 to 13, for a batch."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.branch import where_needed
from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, blank_fields
from esm_sim.correction.search import ACCEPTANCES, SEARCHES
from esm_sim.correction.settings import Settings
from esm_sim.correction.trust import longest_steps, within_caps


class Point(NamedTuple):
    latent: Tensor
    output: Tensor
    loss: Tensor


class Descent(NamedTuple):
    """Where the microsteps so far have led."""

    point: Point  # the last that was accepted
    going: Tensor  # whether another microstep may follow
    fraction: Tensor  # of the search's length, at which it starts
    report: dict[str, Tensor]  # the fields of `Report` that microsteps add to


_COUNTED = (
    "microsteps",
    "accepted",
    "rejected",
    "outcome",
    "saturated",
    "euclidean_capped",
    "predicted",
    "longest_microstep",
)


def _move(
    problem: Problem, here: Point, direction: Tensor, length: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The latent at z + α d, its output, and α: shortened to where an output meets its bound."""

    def moved(length: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        start, step, own, rest = tree.select((here.latent, direction, length, problem.rest), rows)
        latent = torch.where(own.isfinite()[:, None], start + own[:, None] * step, start).to(start)
        return latent, problem.decode(latent, rest), own

    whole = moved(length, None)
    if problem.bounds is None:
        return whole
    room = problem.bounds.room(here.output, whole[1])
    latent, output, length = where_needed(room < 1, partial(moved, room * length), whole)
    return latent, problem.bounds.clip(output), length


def _microstep(problem: Problem, metric: Metric, last: Descent, settings: Settings) -> Descent:
    """One preconditioned step from z, for the gradient g and the metric G (equations 9 to 12).

    d = -G⁻¹ g                       the direction
    s = -gᵀd,  c = dᵀ H d            the loss's slope and curvature along it; the search picks H
    α = min(fraction · s / c, caps)  the length, within the trust region
    Δ = α s - α² c / 2               the decrease that the quadratic model predicts

    z + α d is accepted if the loss falls by at least `least_ratio` · Δ.
    """
    here = last.point
    gradient = problem.gradient(here.latent, here.output)
    local = problem.preconditioner(metric, here.output)
    direction = -local.solve(gradient)
    slope = -(gradient * direction).sum(1)
    curvature = SEARCHES[settings.search](problem, local, here.latent, here.output, direction)
    best = torch.where(slope > 0, slope / curvature, 0.0)
    offset = here.latent.double() - problem.proposal
    in_metric, euclidean = longest_steps(metric, offset, direction, settings)
    wanted, longest = last.fraction * best, torch.minimum(in_metric, euclidean)
    length = torch.minimum(wanted, longest)

    sound = here.loss.isfinite() & (length * (slope - length * curvature / 2)).isfinite()
    latent, output, length = _move(problem, here, direction, length.where(sound, torch.nan))
    there = Point(latent, output, problem.loss(latent, output))
    predicted, step = length * (slope - length * curvature / 2), latent.double() - here.latent

    passed = ACCEPTANCES[settings.acceptance](here.loss - there.loss, predicted, settings)
    passed = passed & within_caps(metric, offset, step, settings)
    converged = predicted <= settings.least_decrease
    finite = sound & there.loss.isfinite() & ~output.isnan().any(1)
    outcome = torch.where(passed, Outcome.SPENT, Outcome.REJECTED)
    outcome = outcome.where(~converged, Outcome.CONVERGED).where(finite, Outcome.NOT_FINITE)
    accepted, rejected = outcome == Outcome.SPENT, outcome == Outcome.REJECTED

    capped, old = longest < wanted, last.report
    report = {
        "microsteps": old["microsteps"] + 1,
        "accepted": old["accepted"] + accepted,
        "rejected": old["rejected"] + (outcome >= Outcome.REJECTED),
        "outcome": outcome,
        "saturated": old["saturated"] | capped,
        "euclidean_capped": old["euclidean_capped"] | (capped & (euclidean < in_metric)),
        "predicted": old["predicted"] + predicted.where(sound & ~converged, 0.0),
        "longest_microstep": old["longest_microstep"].maximum(
            metric.norm(step).where(accepted, 0.0)
        ),
    }
    return Descent(
        point=tree.where(accepted, there, here),
        going=accepted | rejected if settings.backtrack else accepted,
        fraction=torch.where(rejected, settings.backtrack * (length / best), 1.0),
        report=report,
    )


def descend(
    problem: Problem, metric: Metric, budget: Tensor, most: int, settings: Settings
) -> tuple[Point, dict[str, Tensor], Tensor]:
    """Spend each episode's budget, which is from 1 to `most`.

    Returns the last accepted point, its fields of the report, and the decrease in loss after each
    number of microsteps from 0, shape (batch, most + 1).
    """

    def advance(last: Descent, rows: Tensor | None) -> Descent:
        own_metric, own_last = tree.select((metric, last), rows)
        return _microstep(problem.select(rows), own_metric, own_last, settings)

    start, blank = problem.start(), blank_fields(budget)
    counts = {name: blank[name] for name in _COUNTED}
    descent = Descent(Point(*start), budget > 0, torch.ones_like(start[2]), counts)
    decreases = [blank["decrease"]]
    for index in range(most):
        if index:
            going = descent.going & (budget > index)
            descent = where_needed(going, partial(advance, descent), descent)
        else:
            descent = _microstep(problem, metric, descent, settings)
        moved = descent.report["accepted"] > 0
        decreases.append((start[2] - descent.point.loss).where(moved, 0.0))
    offset = (descent.point.latent.double() - problem.proposal).nan_to_num(0.0)
    report = descent.report | {
        "decrease": decreases[-1],
        "displacement": offset.norm(dim=1),
        "metric_displacement": metric.norm(offset).nan_to_num(0.0),
    }
    return descent.point, report, torch.stack(decreases, 1)
