"""CEM and MPPI in the maze: sampled plans of accelerations, under the repair loss's clearances."""

import math
from typing import NamedTuple

import numpy as np

from esm_sim.envs.maze import HALF_X, HALF_Y, RADIUS, VX, VY, X, Y, offset_from
from esm_sim.envs.maze_dynamics import AGENT_RADIUS, DT, MAX_SPEED
from esm_sim.jit import Array, clip, uniform, vectorised
from esm_sim.methods.planners.planner import Parameters, Request, numbers
from esm_sim.tasks.navigation_loss import Terms
from esm_sim.tasks.scenes import Maze
from esm_sim.tasks.task import from_context

HORIZON = 12
_HOLD = 3  # steps that share a draw of noise
_TERMS = Terms()


class _Search(NamedTuple):
    samples: float
    iterations: float
    noise: float
    elite: float  # CEM refits to this share of the samples; 0 weighs them all, as MPPI does
    temperature: float
    trust: float  # the policy's action has this share of the first step, its square of the next...
    prior: float  # weighs the squared distance from that action
    progress: float
    discount: float
    margin: float  # times the repair loss's margins


@vectorised
def _add_clearance(
    shapes: Array, paths: Array, margin: float, discount: float, costs: Array
) -> None:
    for shape in shapes:
        reach = AGENT_RADIUS + shape[RADIUS] + margin
        half_x, half_y, weight = shape[HALF_X], shape[HALF_Y], _TERMS.clearance_weight
        inverse = 1 / (half_x**2 + half_y**2 + 1e-12)
        dx, dy = offset_from(shape, paths[0, 0, 0], paths[0, 1, 0])
        gap, pace = math.hypot(dx, dy) - reach, MAX_SPEED + math.hypot(shape[VX], shape[VY])
        for step in range(HORIZON):
            if gap < (step + 2) * DT * pace:
                x, y = (
                    shape[X] + (step + 1) * DT * shape[VX],
                    shape[Y] + (step + 1) * DT * shape[VY],
                )
                xs, ys = paths[step, 0], paths[step, 1]
                for i in range(len(costs)):
                    dx, dy = xs[i] - x, ys[i] - y
                    along = clip((dx * half_x + dy * half_y) * inverse, -1.0, 1.0)
                    distance = math.sqrt((dx - along * half_x) ** 2 + (dy - along * half_y) ** 2)
                    costs[i] += weight * max(reach - distance, 0.0) ** 2
            weight *= discount


@vectorised
def _costs(
    scene: Maze, episode: int, aim: tuple[float, float], plans: Array, search: _Search
) -> Array:
    """For plans of shape (HORIZON, 2, samples)."""
    count, start, velocity = plans.shape[2], scene.position[episode], scene.velocity[episode]
    xs, ys = np.full(count, start[0]), np.full(count, start[1])
    vxs, vys = np.full(count, velocity[0]), np.full(count, velocity[1])
    paths, costs = np.empty_like(plans), np.zeros(count)
    for step in range(HORIZON):
        for i in range(count):
            vx, vy = vxs[i] + DT * plans[step, 0, i], vys[i] + DT * plans[step, 1, i]
            scale = min(1.0, MAX_SPEED / (math.sqrt(vx * vx + vy * vy) + 1e-12))
            vxs[i], vys[i] = scale * vx, scale * vy
        for i in range(count):
            xs[i] = paths[step, 0, i] = xs[i] + DT * vxs[i]
            ys[i] = paths[step, 1, i] = ys[i] + DT * vys[i]
        for i in range(count):
            distance = math.sqrt((xs[i] - aim[0]) ** 2 + (ys[i] - aim[1]) ** 2)
            costs[i] += search.progress / HORIZON * distance
    margins = search.margin * _TERMS.wall_margin, search.margin * _TERMS.obstacle_margin
    _add_clearance(scene.walls[episode], paths, margins[0], search.discount, costs)
    _add_clearance(scene.obstacles[episode], paths, margins[1], search.discount, costs)
    return costs


@vectorised
def shares_of(costs: Array, elite: float, temperature: float) -> Array:
    """How much each sample counts."""
    shares, least, total = np.empty(len(costs)), math.inf, 0.0
    for cost in costs:
        least = min(least, cost)
    for i in range(len(costs)):
        if elite:
            better = 0
            for j in range(len(costs)):
                better += costs[j] < costs[i]
            shares[i] = better < elite * len(costs)
        else:
            shares[i] = math.exp((least - costs[i]) / temperature)
        total += shares[i]
    for i in range(len(costs)):
        shares[i] /= total
    return shares


@vectorised
def _draw(mean: Array, spread: Array, key: Array, plans: Array) -> None:
    """The first sample is the mean itself."""
    noise = np.zeros(plans.shape[2])
    for axis in range(2):
        for step in range(HORIZON):
            if step % _HOLD == 0:
                for i in range(1, len(noise)):
                    noise[i] = uniform(key, -math.sqrt(3), math.sqrt(3))
            for i in range(len(noise)):
                plans[step, axis, i] = clip(
                    mean[step, axis] + spread[step, axis] * noise[i], -1.0, 1.0
                )


@vectorised
def _plan(
    scene: Maze, goals: Array, nominal: Array, memory: Array, keys: Array, search: _Search
) -> None:
    plans, mean = np.empty((HORIZON, 2, int(search.samples))), np.empty((HORIZON, 2))
    for episode in range(len(nominal)):
        (x, y), (ahead_x, ahead_y) = scene.position[episode], scene.heading[episode]
        reach = clip(math.hypot(goals[episode, 0] - x, goals[episode, 1] - y), 1.0, 2.5)
        aim, spread = (
            (x + reach * ahead_x, y + reach * ahead_y),
            np.full((HORIZON, 2), search.noise),
        )
        for step in range(HORIZON):
            for axis in range(2):
                last = memory[episode, 2 * min(step + 1, HORIZON - 1) + axis]
                wanted = clip(nominal[episode, axis], -1.0, 1.0)
                mean[step, axis] = last + search.trust ** (step + 1) * (wanted - last)
        for _ in range(int(search.iterations)):
            _draw(mean, spread, keys[episode], plans)
            costs = _costs(scene, episode, aim, plans, search)
            for axis in range(2):
                for i in range(len(costs)):
                    costs[i] += search.prior * (plans[0, axis, i] - nominal[episode, axis]) ** 2
            shares = shares_of(costs, search.elite, search.temperature)
            for step in range(HORIZON):
                for axis in range(2):
                    first = second = 0.0
                    for i in range(len(shares)):
                        first += shares[i] * plans[step, axis, i]
                        second += shares[i] * plans[step, axis, i] ** 2
                    mean[step, axis] = memory[episode, 2 * step + axis] = first
                    if search.elite:
                        spread[step, axis] = math.sqrt(max(second - first**2, 0.01))


def sample_maze(request: Request, parameters: Parameters) -> Array:
    context, nominal, memory, keys = request
    search = _Search(*numbers(parameters, " ".join(_Search._fields)))
    goals = from_context(context, "goal", len(nominal), 2)
    _plan(Maze.read(context, len(nominal)), goals, nominal, memory, keys, search)
    return memory[:, :2].copy()
