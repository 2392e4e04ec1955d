"""What the agent senses in the maze."""

import math

import numpy as np

from esm_sim.envs import maze as m
from esm_sim.envs.maze import HALF_X, HALF_Y, RADIUS, X, Y
from esm_sim.jit import Array, clip, in_place, kernel, uniform

RAYS = 16
RAY_RANGE = 6.0
OBSERVATION_SIZE = RAYS + 8
_MISS = np.float32(RAY_RANGE)
_ANGLES = np.arange(RAYS) * 2 * math.pi / RAYS
_COS, _SIN = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


def observe(worlds: Array, mazes: Array, tables: Array) -> Array:
    """The ray scan, the goal vector, the velocity and the last two actions of every episode."""
    observations = np.empty((len(worlds), OBSERVATION_SIZE), dtype=np.float32)
    _observe(worlds, mazes, tables, _COS, _SIN, np.empty((2, RAYS), dtype=np.float32), observations)
    return observations


@in_place
def _observe(
    worlds: Array,
    mazes: Array,
    tables: Array,
    cos: Array,
    sin: Array,
    scratch: Array,
    observations: Array,
) -> None:
    ranges, before = scratch[0], scratch[1]
    for row in range(len(worlds)):
        world, observation = worlds[row], observations[row]
        ranges.fill(RAY_RANGE)
        for index in range(tables.shape[1]):
            shape = tables[row, index]
            if shape[X] == m.FAR:
                continue
            ranges, before = before, ranges  # an update in place compiles to a slow masked store
            # Single precision and loops without branches let all rays share vector instructions.
            x = np.float32(shape[X] - world["position"][0])
            y = np.float32(shape[Y] - world["position"][1])
            if shape[RADIUS] > 0:
                outside = x * x + y * y - np.float32(shape[RADIUS] ** 2)
                for ray in range(len(ranges)):
                    along = x * cos[ray] + y * sin[ray]
                    square = along * along - outside
                    reach = along - np.sqrt(abs(square))
                    hit = (square >= 0) & (along > 0)
                    ranges[ray] = min(before[ray], reach if hit else _MISS)
            else:
                half_x, half_y = np.float32(shape[HALF_X]), np.float32(shape[HALF_Y])
                for ray in range(len(ranges)):
                    cross = cos[ray] * half_y - sin[ray] * half_x
                    reach = (x * half_y - y * half_x) / cross
                    within = abs(x * sin[ray] - y * cos[ray]) <= abs(cross)
                    hit = within & (reach >= 0)
                    ranges[ray] = min(before[ray], reach if hit else _MISS)
        for ray in range(RAYS):
            observation[ray] = max(ranges[ray], 0.0) / RAY_RANGE
        for axis in range(2):
            observation[RAYS + axis] = (mazes[row]["goal"][axis] - world["position"][axis]) / m.SIZE
            observation[RAYS + 2 + axis] = world["velocity"][axis]
        for index in range(4):
            observation[RAYS + 4 + index] = world["actions"][index]


@kernel
def headings(worlds: Array, mazes: Array) -> Array:
    """The direction of every episode's shortest route on its static map."""
    result = np.empty((len(worlds), 2))
    for row in range(len(worlds)):
        position = worlds[row]["position"]
        result[row, 0], result[row, 1] = m.heading(mazes[row], position[0], position[1])
    return result


@kernel
def blur_rays(worlds: Array, noise: float, observations: Array) -> None:
    """The noise has a stream of its own, so the episode is otherwise the same as without it."""
    key = np.empty(1, np.uint64)
    for row in range(len(worlds)):
        key[0] = ~worlds[row]["key"][0] + np.uint64(1e6 * worlds[row]["path_length"])
        for ray in range(RAYS):
            error = uniform(key, -noise, noise) / RAY_RANGE
            observations[row, ray] = clip(observations[row, ray] + error, 0.0, 1.0)
