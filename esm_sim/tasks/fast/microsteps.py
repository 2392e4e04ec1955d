"""`correction/microsteps.py` and `correction/trust.py` for one episode, compiled."""

import math
from typing import NamedTuple

import numpy as np

from esm_sim.correction.report import Outcome
from esm_sim.correction.trust import INSIDE
from esm_sim.jit import Array, vectorised
from esm_sim.tasks.fast import layout as at
from esm_sim.tasks.fast.algebra import add_scaled, apply, combine, dot, gram, solve, times_transpose
from esm_sim.tasks.fast.layout import Constants
from esm_sim.tasks.fast.network import Network, decode, doubled, jacobian, layout, pull, push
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
    constants: Constants,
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
        loss += constants.output_prior * moved * moved
        if derive:
            slope[i] += 2 * constants.output_prior * moved
            weight[i, i] += 2 * constants.output_prior
    return Point(
        row, offset, loss + constants.latent_prior * dot(offset, offset), risk, slope, weight
    )


@vectorised
def slopes_of(network: Network, point: Point) -> Array:
    _, _, first, end, _ = layout(network)
    return point.row[0, first:end]


@vectorised
def gradient_at(network: Network, constants: Constants, point: Point) -> Array:
    gradient = pull(network, slopes_of(network, point), point.slope.reshape(1, -1))[0]
    add_scaled(gradient, 2 * constants.latent_prior, point.offset)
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
    network: Network, constants: Constants, metric: Metric, here: Point, gradient: Array
) -> tuple[Array, float, float]:
    """The direction, and the loss's slope and curvature along it."""
    direction = precondition(metric.factor, metric.damping, gradient)
    curvature = slope = -dot(gradient, direction)
    if constants.cauchy:
        moved = push(network, slopes_of(network, here), direction.reshape(1, -1))[0]
        damping = metric.damping + 2 * constants.latent_prior
        curvature = dot(moved, apply(here.weight, moved)) + damping * dot(direction, direction)
    return direction, slope, curvature


@vectorised
def descend(
    network: Network,
    scene: Scene,
    episode: int,
    constants: Constants,
    metric: Metric,
    start: Point,
    gradient: Array,
    report: Array,
    decreases: Array,
    core: Array,
) -> Point:
    """Spend the report's budget, and return the last accepted point.

    An exact step lies in the span of the Jacobian's rows, so it is solved for among the outputs:
    d = -Jᵀ (W J Jᵀ + λI)⁻¹ s, for the loss's slope s by the output.
    """
    budget, width = int(report[at.BUDGET]), network.width
    if constants.exact:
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
        if constants.exact:
            pulled = here.slope.copy()
            add_scaled(pulled, 2 * constants.latent_prior, spanned)
            turn = solve(system, metric.damping + 2 * constants.latent_prior, pulled)
            direction = np.zeros(width)
            add_scaled(direction, -1.0, combine(turn, metric.factor))
            curvature = slope = dot(pulled, apply(products, turn))
        else:
            turn = spanned
            direction, slope, curvature = _low_rank_direction(
                network, constants, metric, here, gradient
            )
        best, offset = slope / curvature if slope > 0 else 0.0, here.offset
        along = _products(metric, offset, direction)
        in_metric = min(
            INSIDE * constants.step_radius / math.sqrt(along[2]),
            _to_boundary(along, constants.total_radius),
        )
        along = dot(offset, offset), dot(offset, direction), dot(direction, direction)
        euclidean = _to_boundary(along, constants.euclidean_radius)
        length = min(fraction * best, in_metric, euclidean)
        predicted = length * (slope - length * curvature / 2)
        report[at.MICROSTEPS] += 1
        if not math.isfinite(here.loss + predicted + slope + curvature):
            report[at.OUTCOME], report[at.REJECTED] = (
                Outcome.NOT_FINITE.value,
                report[at.REJECTED] + 1,
            )
            break
        if length < fraction * best:
            report[at.SATURATED] = 1.0
            report[at.EUCLIDEAN_CAPPED] += euclidean < in_metric

        row, going = here.row.copy(), index + 1 < budget
        for i in range(width):
            row[0, i] += length * direction[i]
        decode(network, row)
        there = point_at(network, scene, episode, constants, row, start.row, going)
        step = there.offset.copy()
        add_scaled(step, -1.0, offset)
        total, _, square = _products(metric, there.offset, step)
        realised, distance = here.loss - there.loss, math.sqrt(dot(there.offset, there.offset))
        passed = not constants.tested or (
            realised > 0 and realised >= constants.least_ratio * predicted
        )
        passed &= square <= constants.step_radius**2 and total <= constants.total_radius**2
        outcome = (
            Outcome.SPENT if passed and distance <= constants.euclidean_radius else Outcome.REJECTED
        )
        if predicted <= constants.least_decrease:
            outcome = Outcome.CONVERGED
        if not math.isfinite(there.loss):
            outcome = Outcome.NOT_FINITE
        report[at.OUTCOME] = outcome.value
        if outcome == Outcome.CONVERGED:
            break
        report[at.PREDICTED] += predicted
        if outcome != Outcome.SPENT:
            report[at.REJECTED] += 1
            if outcome == Outcome.NOT_FINITE or constants.backtrack == 0:
                break
            fraction = constants.backtrack * length / best
            continue

        here, fraction = there, 1.0
        report[at.ACCEPTED] += 1
        report[at.DECREASE] = decreases[index + 1 :] = start.loss - here.loss
        report[at.DISPLACEMENT], report[at.METRIC_DISPLACEMENT] = distance, math.sqrt(total)
        report[at.LONGEST_MICROSTEP] = max(report[at.LONGEST_MICROSTEP], math.sqrt(square))
        if going and constants.exact:
            add_scaled(spanned, -length, turn)
            system = times_transpose(here.weight, products)
        elif going:
            gradient = gradient_at(network, constants, here)
    return here
