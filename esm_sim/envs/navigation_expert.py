"""The navigation expert: a sampling planner that knows the route and the obstacles' velocities."""

import math

import numpy as np

from esm_sim.envs.maze import RADIUS, VX, VY, offset_from
from esm_sim.envs.maze_dynamics import AGENT_RADIUS, DT, MAX_SPEED, limited
from esm_sim.jit import Array, clip, kernel

_HORIZON = 9
_GAIN = 2.5  # acceleration for each unit of velocity error
_TEMPERATURE = 0.08
_WALL_MARGIN, _OBSTACLE_MARGIN, _CLEARANCE_WEIGHT = 0.25, 0.4, 8.0
# The candidates are velocities to steer towards, as turns from the route's heading.
_TURNS = np.exp(2j * math.pi * np.arange(16) / 16)
_CANDIDATES = MAX_SPEED * np.concatenate([_TURNS, 0.5 * _TURNS[::2], [0.0]])


@kernel
def _clearance_cost(shapes: Array, paths: Array, margin: float, costs: Array) -> None:
    for shape in shapes:
        dx, dy = offset_from(shape, paths[0, 0, 0], paths[0, 1, 0])
        if dx * dx + dy * dy > 3.2**2:
            continue
        reach = AGENT_RADIUS + shape[RADIUS] + margin
        for step in range(_HORIZON):
            shift_x, shift_y = (step + 1) * DT * shape[VX], (step + 1) * DT * shape[VY]
            weight = _CLEARANCE_WEIGHT * 0.85**step
            for index in range(len(costs)):
                x, y = paths[step, 0, index] - shift_x, paths[step, 1, index] - shift_y
                dx, dy = offset_from(shape, x, y)
                costs[index] += weight * max(0.0, reach - math.sqrt(dx * dx + dy * dy)) ** 2


@kernel
def _plan(
    position: Array, velocity: Array, heading: Array, goal: Array, walls: Array, obstacles: Array
) -> tuple[float, float]:
    count = len(_CANDIDATES)
    paths, first, costs = np.empty((_HORIZON, 2, count)), np.empty((2, count)), np.zeros(count)
    distance = math.sqrt((goal[0] - position[0]) ** 2 + (goal[1] - position[1]) ** 2)
    for index in range(count):
        target = _CANDIDATES[index] * complex(heading[0], heading[1])
        x, y, vx, vy = (
            float(position[0]),
            float(position[1]),
            float(velocity[0]),
            float(velocity[1]),
        )
        for step in range(_HORIZON):
            ax = clip(_GAIN * (target.real - vx), -1.0, 1.0)
            ay = clip(_GAIN * (target.imag - vy), -1.0, 1.0)
            if step == 0:
                first[0, index], first[1, index] = ax, ay
            vx, vy = limited(vx + DT * ax, vy + DT * ay, MAX_SPEED)
            x, y = x + DT * vx, y + DT * vy
            paths[step, 0, index], paths[step, 1, index] = x, y
        aim = clip(distance, 1.2, 2.5)
        costs[index] = math.hypot(
            position[0] + aim * heading[0] - x, position[1] + aim * heading[1] - y
        )
    _clearance_cost(walls, paths, _WALL_MARGIN, costs)
    _clearance_cost(obstacles, paths, _OBSTACLE_MARGIN, costs)
    weights = np.exp((costs.min() - costs) / _TEMPERATURE)
    return (weights * first[0]).sum() / weights.sum(), (weights * first[1]).sum() / weights.sum()


def navigation_expert(context: dict[str, Array]) -> Array:
    """The expert's actions, shape (batch, 2), from a vector environment's `context()`."""
    names = ("position", "velocity", "heading", "goal", "walls", "obstacles")
    episodes = zip(*(context[name] for name in names), strict=True)
    return np.array([_plan(*episode) for episode in episodes], dtype=np.float32)
