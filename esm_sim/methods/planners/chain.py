"""iLQR-lite and MPPI for the torsion chain, on the energy of the repair loss."""

import math

import numpy as np

from esm_sim.envs.chain import JOINTS, energies
from esm_sim.envs.chain_dynamics import MAX_TURN
from esm_sim.jit import Array, integer, uniform, vectorised
from esm_sim.methods.planners.maze import shares_of
from esm_sim.methods.planners.planner import Parameters, Request, numbers
from esm_sim.tasks.fast.algebra import combine
from esm_sim.tasks.scenes import Chain, loss_at
from esm_sim.tasks.task import from_context

HORIZON = 4
_IDENTITY = np.eye(JOINTS)


def _along(plans: Array, targets: Array, derive: bool) -> list[Array]:
    """`energies` at each step of plans (batch, HORIZON, JOINTS)."""
    results = energies(plans.reshape(-1, JOINTS), targets.repeat(HORIZON, 0), derive)
    return [part.reshape(len(plans), HORIZON, *part.shape[1:]) for part in results]


def _moves(starts: Array, plans: Array) -> Array:
    return np.diff(plans, axis=1, prepend=starts[:, None])


def _improve(
    starts: Array, plans: Array, targets: Array, effort: float, damping: Array
) -> tuple[Array, Array]:
    """One backward and one forward pass. Returns the new plans and the fall in their cost."""
    before, _, gradients, weights = _along(plans, targets, True)
    moves, stiffness = _moves(starts, plans), (2 * effort + damping)[:, None, None]
    slope, curvature, policies = np.zeros_like(starts), np.zeros_like(weights[:, 0]), []
    for step in reversed(range(HORIZON)):
        inverse = np.linalg.inv(weights[:, step] + curvature + stiffness * _IDENTITY)
        slope = slope + gradients[:, step]
        by_move = (slope + 2 * effort * moves[:, step])[..., None]
        feedback = stiffness * inverse - _IDENTITY
        policies.append((-(inverse @ by_move)[..., 0], feedback))
        slope, curvature = slope + (feedback @ by_move)[..., 0], -stiffness * feedback
    new, here, old = np.empty_like(plans), starts, starts
    for step, (change, feedback) in enumerate(reversed(policies)):
        move = moves[:, step] + change + (feedback @ (here - old)[..., None])[..., 0]
        here = new[:, step] = here + move.clip(-MAX_TURN, MAX_TURN)
        old = plans[:, step]
    saved = effort * (np.square(moves) - np.square(_moves(starts, new))).sum((1, 2))
    return new, (before - _along(new, targets, False)[0]).sum(1) + saved


def ilqr(request: Request, parameters: Parameters) -> Array:
    """Plans the next four sets of torsions. It rests while the target does and no pass pays."""
    context, memory, count = request.context, request.memory, len(request.memory)
    effort, first_damping, passes, tolerance, lead = numbers(
        parameters, "effort damping passes tolerance lead"
    )
    starts, references = (
        from_context(context, n, count, JOINTS) for n in ("torsions", "reference")
    )
    (targets,) = Chain.read(context, count)
    stored = memory[:, : (HORIZON + 1) * JOINTS].reshape(count, -1, JOINTS)
    started, settled = memory[:, -1] > 0, memory[:, -2] > 0
    change = np.where(started[:, None], references - stored[:, -1], 0.0)
    wanted = stored[:, [*range(1, HORIZON), HORIZON - 1]] + lead * change[:, None]
    wanted[~started] = starts[~started, None]
    plans, here = np.empty_like(wanted), starts
    for step in range(HORIZON):
        here = plans[:, step] = here + (wanted[:, step] - here).clip(-MAX_TURN, MAX_TURN)
    rows, damping = np.flatnonzero(~settled | change.any(1)), np.full(count, first_damping)
    for _ in range(int(passes)):
        if not len(rows):
            break
        new, gain = _improve(starts[rows], plans[rows], targets[rows], effort, damping[rows])
        plans[rows[gain > 0]] = new[gain > 0]
        damping[rows] *= np.where(gain > 0, 0.5, 8.0)
        rows = rows[abs(gain) > tolerance]
    memory[:, : (HORIZON + 1) * JOINTS] = np.hstack([plans.reshape(count, -1), references])
    memory[:, -2:], memory[rows, -2] = 1.0, 0.0
    return plans[:, 0] / math.pi


@vectorised
def _sample(
    scene: Chain,
    nominal: Array,
    offsets: Array,
    keys: Array,
    samples: float,
    noise: float,
    temperature: float,
    joints: float,
    threshold: float,
) -> None:
    """The first two samples are the last offset and none. The others turn a few nearby joints."""
    draws, costs = np.empty((int(samples), JOINTS)), np.empty(int(samples))
    action, no_slope, no_weight = np.empty(JOINTS), np.empty(0), np.empty((0, 0))
    for episode in range(len(nominal)):
        key, count = keys[episode], len(draws)
        for index in range(len(draws)):
            for joint in range(JOINTS):
                draws[index, joint] = offsets[episode, joint] * (index != 1)
            if index > 1:
                first = integer(key, 1 - int(joints), JOINTS - 1)
                for joint in range(max(first, 0), min(first + int(joints), JOINTS)):
                    draws[index, joint] += uniform(key, -noise, noise)
            for joint in range(JOINTS):
                action[joint] = nominal[episode, joint] + draws[index, joint]
            costs[index] = loss_at(scene, episode, action, no_slope, no_weight)[0]
            if index == 1 and min(costs[0], costs[1]) < threshold:
                count = 2
                break
        mean = combine(shares_of(costs[:count], 0.0, temperature), draws[:count])
        for joint in range(JOINTS):
            offsets[episode, joint] = mean[joint]


def sample_chain(request: Request, parameters: Parameters) -> Array:
    """MPPI over an offset from the policy's torsions. They are held, so its horizon is one step."""
    context, nominal, memory, keys = request
    offsets = parameters["carry"] * memory[:, :JOINTS]
    search = numbers(parameters, "samples noise temperature joints threshold")
    _sample(Chain.read(context, len(nominal)), nominal, offsets, keys, *search)
    memory[:, :JOINTS] = offsets
    return nominal + offsets
