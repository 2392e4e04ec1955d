"""`correction/microsteps.py` and `correction/trust.py` for one episode, compiled."""

import math
from typing import NamedTuple

import numpy as np

from esm_sim.correction.report import Outcome
from esm_sim.correction.trust import INSIDE
from esm_sim.envs.jit import Array, vectorised
from esm_sim.fast import rule as r
from esm_sim.fast.algebra import add_scaled, apply, combine, dot, gram, solve, times_transpose
from esm_sim.fast.network import Network, decode, doubled, jacobian, layout, pull, push
from esm_sim.tasks.scenes import Scene, loss_at


class Point(NamedTuple):
    row: Array  # shape (1, numbers), as `network.layout` gives
    offset: Array  # of its latent from the proposal
    loss: float
    risk: float
    slope: Array  # of the loss by the output; empty unless derived
    weight: Array


class Metric(NamedTuple):
    damping: float
    factor: Array
    weight: Array  # empty for the identity


@vectorised
def point_at(
    network: Network,
    scene: Scene,
    episode: int,
    rule: r.Rule,
    row: Array,
    start: Array,
    derive: bool,
) -> Point:
    """The loss at `row`, with its priors around the proposal, `start`."""
    width, size = network.width, len(network.last)
    output, offset = doubled(row[:, width:].copy(), size)[0], np.empty(width)
    count = size if derive else 0
    slope, weight = np.empty(count), np.empty((count, count))
    loss, risk = loss_at(scene, episode, output, slope, weight)
    for i in range(width):
        offset[i] = float(row[0, i]) - start[0, i]
    for i in range(size):
        moved = output[i] - start[0, width + i]
        loss += rule.output_prior * moved * moved
        if derive:
            slope[i] += 2 * rule.output_prior * moved
            weight[i, i] += 2 * rule.output_prior
    return Point(row, offset, loss + rule.latent_prior * dot(offset, offset), risk, slope, weight)


@vectorised
def slopes_of(network: Network, point: Point) -> Array:
    _, _, first, end, _ = layout(network)
    return point.row[0, first:end]


@vectorised
def gradient_at(network: Network, rule: r.Rule, point: Point) -> Array:
    gradient = pull(network, slopes_of(network, point), point.slope.reshape(1, -1))[0]
    add_scaled(gradient, 2 * rule.latent_prior, point.offset)
    return gradient


@vectorised
def precondition(factor: Array, damping: float, gradient: Array) -> Array:
    """Minus the gradient in the inverse metric, for a factor with orthogonal rows."""
    direction = np.zeros(len(gradient))
    add_scaled(direction, -1 / damping, gradient)
    for row in factor:
        add_scaled(direction, dot(row, gradient) / (damping + dot(row, row)) / damping, row)
    return direction


@vectorised
def _products(metric: Metric, offset: Array, step: Array) -> tuple[float, float, float]:
    """offset.offset, offset.step and step.step, in the metric."""
    one, other = apply(metric.factor, offset), apply(metric.factor, step)
    weighed, both = one, other
    if len(metric.weight):
        weighed, both = apply(metric.weight, one), apply(metric.weight, other)
    return (
        max(metric.damping * dot(offset, offset) + dot(one, weighed), 0.0),
        metric.damping * dot(offset, step) + dot(one, both),
        max(metric.damping * dot(step, step) + dot(other, both), 0.0),
    )


@vectorised
def _to_boundary(products: tuple[float, float, float], radius: float) -> float:
    start, along, square = products
    room = max((INSIDE * radius) ** 2 - start, 0.0)
    return (math.sqrt(along * along + square * room) - along) / square if square > 0 else 0.0


@vectorised
def _low_rank_direction(
    network: Network, rule: r.Rule, metric: Metric, here: Point, gradient: Array
) -> tuple[Array, float, float]:
    """The direction, and the loss's slope and curvature along it."""
    direction = precondition(metric.factor, metric.damping, gradient)
    curvature = slope = -dot(gradient, direction)
    if rule.cauchy:
        moved = push(network, slopes_of(network, here), direction.reshape(1, -1))[0]
        damping = metric.damping + 2 * rule.latent_prior
        curvature = dot(moved, apply(here.weight, moved)) + damping * dot(direction, direction)
    return direction, slope, curvature


@vectorised
def descend(
    network: Network,
    scene: Scene,
    episode: int,
    rule: r.Rule,
    metric: Metric,
    start: Point,
    gradient: Array,
    report: Array,
    decreases: Array,
    core: Array,
) -> Point:
    """Spend the report's budget, and return the last accepted point.

    An exact step lies in the span of the Jacobian's rows, so it is solved for among the outputs.
    """
    budget, width = int(report[r.BUDGET]), network.width
    if rule.exact:
        single = jacobian(network, slopes_of(network, start))
        metric, products = (
            Metric(metric.damping, doubled(single, width), start.weight),
            gram(single),
        )
        system = times_transpose(start.weight, products)
    else:
        system = products = gram(metric.factor)
    core[:] = 0.0
    add_scaled(core.ravel(), 1 / metric.damping, system.ravel())
    here, fraction, spanned = start, 1.0, np.zeros(len(start.slope))
    for index in range(budget):
        if rule.exact:
            pulled = here.slope.copy()
            add_scaled(pulled, 2 * rule.latent_prior, spanned)
            turn = solve(system, metric.damping + 2 * rule.latent_prior, pulled)
            direction = np.zeros(width)
            add_scaled(direction, -1.0, combine(turn, metric.factor))
            curvature = slope = dot(pulled, apply(products, turn))
        else:
            turn = spanned
            direction, slope, curvature = _low_rank_direction(network, rule, metric, here, gradient)
        best, offset = slope / curvature if slope > 0 else 0.0, here.offset
        along = _products(metric, offset, direction)
        in_metric = min(
            INSIDE * rule.step_radius / math.sqrt(along[2]), _to_boundary(along, rule.total_radius)
        )
        along = dot(offset, offset), dot(offset, direction), dot(direction, direction)
        euclidean = _to_boundary(along, rule.euclidean_radius)
        length = min(fraction * best, in_metric, euclidean)
        predicted = length * (slope - length * curvature / 2)
        report[r.MICROSTEPS] += 1
        if not math.isfinite(here.loss + predicted + slope + curvature):
            report[r.OUTCOME], report[r.REJECTED] = Outcome.NOT_FINITE.value, report[r.REJECTED] + 1
            break
        if length < fraction * best:
            report[r.SATURATED] = 1.0
            report[r.EUCLIDEAN_CAPPED] += euclidean < in_metric

        row, going = here.row.copy(), index + 1 < budget
        for i in range(width):
            row[0, i] += length * direction[i]
        decode(network, row)
        there = point_at(network, scene, episode, rule, row, start.row, going)
        step = there.offset.copy()
        add_scaled(step, -1.0, offset)
        total, _, square = _products(metric, there.offset, step)
        realised, distance = here.loss - there.loss, math.sqrt(dot(there.offset, there.offset))
        passed = not rule.tested or (realised > 0 and realised >= rule.least_ratio * predicted)
        passed &= square <= rule.step_radius**2 and total <= rule.total_radius**2
        outcome = (
            Outcome.SPENT if passed and distance <= rule.euclidean_radius else Outcome.REJECTED
        )
        if predicted <= rule.least_decrease:
            outcome = Outcome.CONVERGED
        if not math.isfinite(there.loss):
            outcome = Outcome.NOT_FINITE
        report[r.OUTCOME] = outcome.value
        if outcome == Outcome.CONVERGED:
            break
        report[r.PREDICTED] += predicted
        if outcome != Outcome.SPENT:
            report[r.REJECTED] += 1
            if outcome == Outcome.NOT_FINITE or rule.backtrack == 0:
                break
            fraction = rule.backtrack * length / best
            continue

        here, fraction = there, 1.0
        report[r.ACCEPTED] += 1
        report[r.DECREASE] = decreases[index + 1 :] = start.loss - here.loss
        report[r.DISPLACEMENT], report[r.METRIC_DISPLACEMENT] = distance, math.sqrt(total)
        report[r.LONGEST_MICROSTEP] = max(report[r.LONGEST_MICROSTEP], math.sqrt(square))
        if going and rule.exact:
            add_scaled(spanned, -length, turn)
            system = times_transpose(here.weight, products)
        elif going:
            gradient = gradient_at(network, rule, here)
    return here
