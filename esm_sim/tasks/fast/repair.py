"""`correction/subproblem.py`, the gate and the commit, compiled."""

import math
from typing import NamedTuple

import numpy as np

from esm_sim.correction.report import Outcome
from esm_sim.correction.subproblem import GOOD_GAIN, MOST_DOUBLINGS, POOR_GAIN, RECENCY
from esm_sim.jit import Array, clip, vectorised
from esm_sim.tasks.fast import layout as at
from esm_sim.tasks.fast import sketch
from esm_sim.tasks.fast.algebra import apply, dot
from esm_sim.tasks.fast.layout import Classifier, Constants
from esm_sim.tasks.fast.microsteps import (
    Metric,
    descend,
    gradient_at,
    point_at,
    precondition,
    slopes_of,
)
from esm_sim.tasks.fast.network import Network, copy, layout
from esm_sim.tasks.scenes import Scene


class Tables(NamedTuple):
    """What a repair reads and writes, with a row for each episode."""

    repaired: Array  # the latent and the output after the repair
    memory: Array
    factors: Array
    budgets: Array
    features: Array
    report: Array
    decreases: Array
    cores: Array


@vectorised
def _ask(gate: Classifier, quantile: float, most: int, features: Array) -> int:
    x, hidden = np.ones(len(features) + 1), np.ones(len(gate.first) + 1)
    for i in range(len(features)):
        unit, mean, scale = gate.scaling[0, i], gate.scaling[1, i], gate.scaling[2, i]
        x[i] = (math.asinh(features[i] / unit) - mean) / scale
    for i in range(len(gate.first)):
        value = dot(gate.first[i], x)
        hidden[i] = value / (1 + math.exp(-value))
    chances, largest, total = apply(gate.second, hidden), -math.inf, 0.0
    for logit in chances:
        largest = max(largest, logit)
    for i in range(len(chances)):
        total += math.exp(chances[i] - largest)
        chances[i] = total
    budget = 0
    for i in range(min(most, len(chances) - 1)):
        budget += chances[i] / total < quantile
    return budget


@vectorised
def _remember(constants: Constants, report: Array, memory: Array) -> None:
    sketch.decay(memory[:4], RECENCY)
    memory[0] += (1 - RECENCY) * (report[at.ACCEPTED] > 0)
    memory[1] += (1 - RECENCY) * (report[at.OUTCOME] >= Outcome.REJECTED.value)
    memory[2] += (1 - RECENCY) * report[at.SATURATED]
    memory[3] += (1 - RECENCY) * report[at.DECREASE]
    memory[at.POSITION] += constants.probes * (report[at.BUDGET] > 0)
    memory[at.RUN] = report[at.HARD_RUN]
    if constants.adaptive_damping:
        ratio = report[at.DECREASE] / report[at.PREDICTED]
        doublings = memory[at.DOUBLINGS] + int(ratio < POOR_GAIN) - int(ratio > GOOD_GAIN)
        memory[at.DOUBLINGS] = clip(doublings, -1.0 * MOST_DOUBLINGS, 1.0 * MOST_DOUBLINGS)


@vectorised
def repair(
    network: Network,
    scene: Scene,
    constants: Constants,
    gate: Classifier,
    operating: tuple[float, int],
    bank: Array,
    proposals: Array,
    tables: Tables,
    least: int,
    most: int,
    lasting: bool,
) -> None:
    """Repair every proposal, with its budget held from `least` to `most`.

    `operating` is the gate's quantile and K_max.
    Unless `lasting`, it is a trial, which finds all diagnostics and leaves the memory as it was.
    """
    for episode in range(len(proposals)):
        row, report = proposals[episode : episode + 1], tables.report[episode]
        memory, factor = tables.memory[episode], tables.factors[episode]
        features, wanted = tables.features[episode], tables.budgets[episode]
        report[:], features[:], tables.decreases[episode] = 0.0, 0.0, 0.0
        graded = gate.gradients or not lasting
        point = point_at(network, scene, episode, constants, row, row, graded or wanted > 0)
        gradient = gradient_at(network, constants, point) if graded else np.empty(0)
        if graded:
            known = factor if constants.probes else factor[:0]  # a static metric says nothing new
            projected = apply(known, gradient)
            features[1] = math.sqrt(dot(gradient, gradient))
            features[2] = -dot(gradient, precondition(known, constants.damping, gradient))
            features[3] = math.sqrt(dot(projected, projected))
        report[at.LOSS] = features[0] = point.loss
        features[4] = point.risk
        copy(memory, features[5:])
        if wanted == at.ASK_THE_GATE:
            wanted = _ask(gate, operating[0], operating[1], features)
        report[at.BUDGET], report[at.CURTAILED] = min(max(wanted, least), most), wanted > most

        measured = factor
        if not math.isfinite(features[0] + features[1]):
            report[at.OUTCOME] = Outcome.NOT_FINITE.value
        if report[at.BUDGET]:
            report[at.HARD_RUN], report[at.CAPTURED_ENERGY] = memory[at.RUN] + 1, 1.0
            if not len(point.slope):
                point = point_at(network, scene, episode, constants, row, row, len(row) > 0)
            if not (graded or constants.exact):
                gradient = gradient_at(network, constants, point)
            if constants.probes:
                probes = sketch.draw_probes(bank, int(memory[at.POSITION]), constants, gradient)
                measured, report[at.CAPTURED_ENERGY] = sketch.measure(
                    network,
                    slopes_of(network, point),
                    point.weight,
                    probes,
                    factor,
                    constants.averaging,
                )
            metric = Metric(
                constants.damping * 2 ** memory[at.DOUBLINGS], measured, np.empty((0, 0))
            )
            point = descend(
                network,
                scene,
                episode,
                constants,
                metric,
                point,
                gradient,
                report,
                tables.decreases[episode],
                tables.cores[episode],
            )
        copy(point.row[0], tables.repaired[episode])
        if lasting:
            _remember(constants, report, memory)
            forgotten = constants.rollback and report[at.OUTCOME] == Outcome.REJECTED.value
            if report[at.BUDGET] and not forgotten:
                copy(measured.ravel(), factor.ravel())
            elif constants.probes:
                sketch.decay(factor.ravel(), math.sqrt(constants.averaging))


@vectorised
def commit(
    network: Network, proposals: Array, chosen: Array, states: Array, report: Array
) -> Array:
    """Make each proposal the state, with the latent and output of `chosen`; return the outputs.

    A proposal that is not finite leaves its state as it was. Normalisation spreads one such number
    in an observation to the whole latent.
    """
    first, end, _, _, _ = layout(network)
    outputs = np.empty((len(states), end - first), np.float32)
    for episode in range(len(states)):
        proposal, state = proposals[episode], states[episode]
        if math.isfinite(dot(proposal, proposal)):
            copy(proposal, state)
            copy(chosen[episode], state[:end])
        else:
            report[episode, at.OUTCOME] = Outcome.HELD.value
        copy(state[first:], outputs[episode])
    return outputs
