"""Control-barrier safety filters: the nearest action to the policy's that keeps each clearance."""

import math

import numpy as np

from esm_sim.envs import chain
from esm_sim.envs.chain import BEADS, JOINTS
from esm_sim.envs.maze import FAR, RADIUS, VX, VY, X, offset_from
from esm_sim.envs.maze_dynamics import AGENT_RADIUS
from esm_sim.jit import Array, clip, vectorised
from esm_sim.methods.planners.planner import Parameters, Request, numbers
from esm_sim.tasks.fast.algebra import add_scaled, dot, solve
from esm_sim.tasks.scenes import Maze
from esm_sim.tasks.task import from_context

_SWEEPS, _MOST_CONTACTS, _NEAR = 60, 128, 2.0
_HARD = 1e-9


@vectorised
def project(x: Array, weight: Array, normals: Array, bounds: Array, softness: Array) -> None:
    """Move `x` least, in the metric I + weight, so that normals @ x >= bounds (Hildreth's method).

    A constraint yields by its softness times its multiplier, so there is always an answer.
    """
    multipliers, directions = np.zeros(len(bounds)), np.zeros_like(normals)
    for _ in range(_SWEEPS):
        worst = 0.0
        for i in range(len(bounds)):
            lack = bounds[i] - dot(normals[i], x) - softness[i] * multipliers[i]
            if lack > 0 or multipliers[i] > 0:
                if not dot(directions[i], directions[i]):
                    add_scaled(directions[i], 1.0, solve(weight, 1.0, normals[i]))
                change = max(lack / (dot(normals[i], directions[i]) + softness[i]), -multipliers[i])
                multipliers[i] += change
                add_scaled(x, change, directions[i])
                worst = max(worst, abs(lack))
        if worst < 1e-6:
            break


@vectorised
def _filter_maze(
    scene: Maze, actions: Array, rate: float, margin: float, wall_margin: float, soft: float
) -> None:
    """Clearance h is two integrations from the action, so h'' + 2 rate h' + rate^2 h >= 0."""
    for episode in range(len(actions)):
        (x, y), (vx, vy) = scene.position[episode], scene.velocity[episode]
        walls, obstacles = scene.walls[episode], scene.obstacles[episode]
        count = len(walls) + len(obstacles)
        normals, bounds = np.zeros((count + 4, 2)), np.full(count + 4, -1.0)
        softness = np.full(count + 4, _HARD)
        for i in range(count):
            shape = walls[i] if i < len(walls) else obstacles[i - len(walls)]
            if shape[X] != FAR:
                dx, dy = offset_from(shape, x, y)
                distance = math.hypot(dx, dy) + 1e-9
                gap = distance - AGENT_RADIUS - shape[RADIUS]
                gap -= wall_margin if i < len(walls) else margin
                normals[i, 0], normals[i, 1] = dx / distance, dy / distance
                opening = normals[i, 0] * (vx - shape[VX]) + normals[i, 1] * (vy - shape[VY])
                bounds[i], softness[i] = -2 * rate * opening - rate**2 * gap, soft
        for i in range(4):
            normals[count + i, i // 2] = 1 - 2 * (i % 2)
            actions[episode, i // 2] = clip(actions[episode, i // 2], -1.0, 1.0)
        project(actions[episode], np.zeros((2, 2)), normals, bounds, softness)


def filter_maze_action(request: Request, parameters: Parameters) -> Array:
    actions, scene = request.nominal.copy(), Maze.read(request.context, len(request.nominal))
    _filter_maze(scene, actions, *numbers(parameters, "rate margin wall_margin softness"))
    return actions


@vectorised
def _filter_chain(
    torsions: Array,
    moves: Array,
    rate: float,
    margin: float,
    limit_margin: float,
    shape: float,
    soft: float,
) -> None:
    """No clearance may lose more than the share `rate` in a step, to first order.

    `shape` adds the beads' motion to the distance between actions.
    """
    beads, weight, most = (
        np.empty((BEADS, 3)),
        np.empty((JOINTS, JOINTS)),
        2 * JOINTS + _MOST_CONTACTS,
    )
    reach = chain.CONTACT_DISTANCE + margin
    for episode in range(len(moves)):
        chain.place_beads(torsions[episode], beads)
        normals, bounds, softness = np.zeros((most, JOINTS)), np.empty(most), np.full(most, soft)
        for count in range(2 * JOINTS):
            sign, joint = 1 - 2 * (count % 2), count // 2
            room = chain.JOINT_LIMIT - limit_margin + sign * torsions[episode, joint]
            normals[count, joint], bounds[count], softness[count] = sign, -rate * room, _HARD
        count = 2 * JOINTS
        for near in range(BEADS):
            for far in range(near + chain.CONTACT_GAP, BEADS):
                distance = chain.distance_between(beads, near, far)
                if distance < reach + _NEAR and count < most:
                    chain.add_separation(beads, near, far, normals[count])
                    bounds[count] = -rate * (distance - reach)
                    count += 1
        violated = False
        for i in range(count):
            violated |= dot(normals[i], moves[episode]) < bounds[i]
        if violated:
            chain.derive_shape(beads, beads, np.empty(JOINTS), weight)
            add_scaled(weight.ravel(), shape - 1, weight.ravel())
            project(moves[episode], weight, normals[:count], bounds[:count], softness[:count])


def filter_chain_action(request: Request, parameters: Parameters) -> Array:
    torsions = from_context(request.context, "torsions", len(request.nominal), JOINTS)
    moves = math.pi * request.nominal - torsions
    _filter_chain(torsions, moves, *numbers(parameters, "rate margin limit_margin shape softness"))
    return (torsions + moves) / math.pi
