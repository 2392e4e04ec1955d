"""The repair loss minimised over the action itself, by Levenberg-Marquardt."""

import math

import numpy as np

from esm_sim.envs.chain import JOINTS
from esm_sim.jit import Array, vectorised
from esm_sim.methods.planners.planner import Parameters, Request, numbers
from esm_sim.tasks.fast.algebra import add_scaled, dot, solve
from esm_sim.tasks.scenes import Chain, Maze, Scene, loss_at
from esm_sim.tasks.task import from_context


@vectorised
def _minimise(
    scene: Scene,
    anchors: Array,
    offsets: Array,
    prior: float,
    damping: float,
    radius: float,
    steps: float,
    tolerance: float,
) -> None:
    """Improve each offset from its anchor, which `prior` pulls back and `radius` bounds."""
    size = anchors.shape[1]
    slope, weight = np.empty(size), np.empty((size, size))
    for episode in range(len(anchors)):
        offset, own_damping = offsets[episode], damping
        for _ in range(int(steps)):
            action = anchors[episode].copy()
            add_scaled(action, 1.0, offset)
            before = loss_at(scene, episode, action, slope, weight)[0] + prior * dot(offset, offset)
            add_scaled(slope, 2 * prior, offset)
            move, trial = solve(weight, 2 * prior + own_damping, slope), offset.copy()
            if not dot(slope, move) / 2 > tolerance:
                break
            add_scaled(trial, -1.0, move)
            scale = min(1.0, radius / math.sqrt(dot(trial, trial)))
            action = anchors[episode].copy()
            add_scaled(action, scale, trial)
            after = loss_at(scene, episode, action, slope[:0], weight[:0])[0]
            if after + prior * scale**2 * dot(trial, trial) < before:
                offset[:] = 0.0
                add_scaled(offset, scale, trial)
                own_damping /= 2
            else:
                own_damping = 8 * own_damping + 2 * prior


def _corrected(scene: Scene, anchors: Array, request: Request, parameters: Parameters) -> Array:
    """A share, `carry`, of each step's correction is where the next one starts."""
    last = request.memory[:, : anchors.shape[1]]
    offsets = parameters["carry"] * last
    _minimise(scene, anchors, offsets, *numbers(parameters, "prior damping radius steps tolerance"))
    last[:] = offsets
    return anchors + offsets


def correct_maze_action(request: Request, parameters: Parameters) -> Array:
    scene = Maze.read(request.context, len(request.nominal))
    return _corrected(scene, request.nominal, request, parameters)


def correct_chain_action(request: Request, parameters: Parameters) -> Array:
    scene = Chain.read(request.context, len(request.nominal))
    return _corrected(scene, request.nominal, request, parameters)


def steer_alone(request: Request, parameters: Parameters) -> Array:
    """No policy: the anchor is `gain` times the velocity's error from the route's heading."""
    scene = Maze.read(request.context, len(request.nominal))
    anchors = np.clip(parameters["gain"] * (scene.heading - scene.velocity), -1.0, 1.0)
    return _corrected(scene, anchors, request, parameters)


def track_alone(request: Request, parameters: Parameters) -> Array:
    """No policy: the anchor is the reference."""
    count = len(request.nominal)
    anchors = from_context(request.context, "reference", count, JOINTS) / math.pi
    return _corrected(Chain.read(request.context, count), anchors, request, parameters)
