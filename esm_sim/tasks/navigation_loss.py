"""The navigation loss and its derivatives, compiled. Points of the plane are complex numbers.

The action is held for a few steps, and every obstacle keeps its present velocity.
"""

from typing import NamedTuple

import numpy as np

from esm_sim.envs.maze import FAR, RADIUS, VX, VY, X, offset_from
from esm_sim.envs.maze_dynamics import AGENT_RADIUS, DT, MAX_SPEED
from esm_sim.jit import Array, clip, kernel

# The columns of a result: the loss, its clearance part, the gradient and the Gauss-Newton matrix.
LOSS, RISK, GRADIENT, WEIGHT = 0, 1, slice(2, 4), slice(4, 8)


class Terms(NamedTuple):
    horizon: int = 4
    clearance_weight: float = 300.0
    obstacle_margin: float = 0.2
    wall_margin: float = 0.12
    progress_weight: float = 3.0
    least_speed: float = 0.4
    overdrive: float = 0.1  # the slope beyond the action's bounds, so that a gradient remains


@kernel
def _dot(one: complex, other: complex) -> float:
    return one.real * other.real + one.imag * other.imag


@kernel
def _add_hinge(result: Array, weight: float, lack: float, slope_x: float, slope_y: float) -> None:
    """Add weight * lack^2 if `lack` is positive. It falls by the slopes as the action grows."""
    if not lack <= 0:
        result[LOSS] += weight * lack * lack
        slopes = (slope_x, slope_y)
        for i in range(2):
            result[2 + i] -= 2 * weight * lack * slopes[i]
            for j in range(2):
                result[4 + 2 * i + j] += 2 * weight * slopes[i] * slopes[j]


@kernel
def _add_clearance(
    result: Array,
    shapes: Array,
    seconds: float,
    path: tuple[complex, complex, complex],
    weight: float,
    margin: float,
) -> None:
    point, by_x, by_y = path
    for shape in shapes:
        if shape[X] != FAR:
            x, y = point.real - seconds * shape[VX], point.imag - seconds * shape[VY]
            dx, dy = offset_from(shape, x, y)
            distance = np.sqrt(dx * dx + dy * dy) + 1e-9
            lack = AGENT_RADIUS + shape[RADIUS] + margin - distance
            away = complex(dx / distance, dy / distance)
            _add_hinge(result, weight, lack, _dot(away, by_x), _dot(away, by_y))


@kernel
def add_episode(
    result: Array,
    output: Array,
    row: int,
    terms: Terms,
    positions: Array,
    velocities: Array,
    headings: Array,
    walls: Array,
    obstacles: Array,
) -> None:
    """Fill `result`, which is zero, for the action `output` in episode `row`."""
    wanted = complex(output[0], output[1])
    bounded = complex(clip(wanted.real, -1.0, 1.0), clip(wanted.imag, -1.0, 1.0))
    action = bounded + terms.overdrive * (wanted - bounded)
    push_x = DT * (1.0 if wanted.real == bounded.real else terms.overdrive)
    push_y = DT * (1.0 if wanted.imag == bounded.imag else terms.overdrive) * 1j
    point = complex(positions[row, 0], positions[row, 1])
    velocity = complex(velocities[row, 0], velocities[row, 1])
    velocity_by_x = velocity_by_y = point_by_x = point_by_y = 0j
    for step in range(1, terms.horizon + 1):
        velocity += DT * action
        velocity_by_x, velocity_by_y = velocity_by_x + push_x, velocity_by_y + push_y
        scale = MAX_SPEED / np.sqrt(_dot(velocity, velocity))
        if scale < 1:
            along = velocity * (scale / MAX_SPEED)
            velocity *= scale
            velocity_by_x = scale * (velocity_by_x - along * _dot(along, velocity_by_x))
            velocity_by_y = scale * (velocity_by_y - along * _dot(along, velocity_by_y))
        point += DT * velocity
        point_by_x += DT * velocity_by_x
        point_by_y += DT * velocity_by_y
        path, weight = (point, point_by_x, point_by_y), terms.clearance_weight
        _add_clearance(result, walls[row], 0.0, path, weight, terms.wall_margin)
        _add_clearance(result, obstacles[row], step * DT, path, weight, terms.obstacle_margin)
    result[RISK] = result[LOSS]
    ahead = complex(headings[row, 0], headings[row, 1])
    lack = terms.least_speed - _dot(ahead, velocity)
    slope_x, slope_y = _dot(ahead, velocity_by_x), _dot(ahead, velocity_by_y)
    _add_hinge(result, terms.progress_weight, lack, slope_x, slope_y)


@kernel
def evaluate(
    actions: Array,
    positions: Array,
    velocities: Array,
    headings: Array,
    walls: Array,
    obstacles: Array,
    terms: Terms,
) -> Array:
    """The result's columns for each episode, shape (batch, 8)."""
    results = np.zeros((len(actions), 8))
    for row in range(len(actions)):
        scene = positions, velocities, headings, walls, obstacles
        add_episode(results[row], actions[row], row, terms, *scene)
    return results
