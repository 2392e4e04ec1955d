"""A new route, on a grid, around obstacles that stand still. `heading` knows only the walls."""

import math

import numpy as np

from esm_sim.envs.maze import FAR, RADIUS, SIZE, VX, VY, X, offset_from
from esm_sim.envs.maze_dynamics import AGENT_RADIUS
from esm_sim.jit import Array, kernel
from esm_sim.methods.planners.maze import sample_maze
from esm_sim.methods.planners.planner import Parameters, Request
from esm_sim.tasks.scenes import Maze
from esm_sim.tasks.task import from_context

_CELLS, _LOOK_AHEAD = 40, 4
_SIDE = SIZE / _CELLS
_BLOCKED, _TIGHT = 1e3, 3.0  # what a cell costs to cross, against 1 for a clear one


@kernel
def _mark(shapes: Array, costs: Array) -> None:
    for shape in shapes:
        if shape[X] != FAR and shape[VX] == 0 and shape[VY] == 0:
            for i in range(_CELLS):
                for j in range(_CELLS):
                    dx, dy = offset_from(shape, (i + 0.5) * _SIDE, (j + 0.5) * _SIDE)
                    gap = math.sqrt(dx * dx + dy * dy) - shape[RADIUS] - AGENT_RADIUS
                    cost = _BLOCKED if gap < 0 else _TIGHT if gap < 0.25 else 1.0
                    costs[i, j] = max(costs[i, j], cost)


@kernel
def _best_neighbour(lengths: Array, cost: float, i: int, j: int) -> tuple[float, int, int]:
    best = (math.inf, i, j)
    for a in range(max(i - 1, 0), min(i + 2, _CELLS)):
        for b in range(max(j - 1, 0), min(j + 2, _CELLS)):
            length = lengths[a, b] + cost * (1.0 if a == i or b == j else math.sqrt(2))
            if length < best[0] and (a != i or b != j):
                best = (length, a, b)
    return best


@kernel
def _cell(coordinate: float) -> int:
    return min(max(int(coordinate / _SIDE), 0), _CELLS - 1)


@kernel
def _headings(scene: Maze, goals: Array) -> Array:
    headings = scene.heading.copy()
    for episode in range(len(goals)):
        costs, lengths = np.ones((_CELLS, _CELLS)), np.full((_CELLS, _CELLS), math.inf)
        _mark(scene.walls[episode], costs)
        _mark(scene.obstacles[episode], costs)
        lengths[_cell(goals[episode, 0]), _cell(goals[episode, 1])] = 0.0
        sweep = quiet = 0
        while quiet < 1:  # relax the cells from each corner in turn, until nothing changes
            sweep, quiet = sweep + 1, quiet + 1
            for a in range(_CELLS):
                for b in range(_CELLS):
                    i, j = a if sweep & 1 else _CELLS - 1 - a, b if sweep & 2 else _CELLS - 1 - b
                    length = _best_neighbour(lengths, costs[i, j], i, j)[0]
                    if length < lengths[i, j]:
                        lengths[i, j], quiet = length, 0
        x, y = scene.position[episode]
        i, j = _cell(x), _cell(y)
        if lengths[i, j] > 2 * _LOOK_AHEAD:  # near the goal, the heading already points at it
            for _ in range(_LOOK_AHEAD):
                _, i, j = _best_neighbour(lengths, costs[i, j], i, j)
            dx, dy = (i + 0.5) * _SIDE - x, (j + 0.5) * _SIDE - y
            length = math.hypot(dx, dy) + 1e-9
            headings[episode, 0], headings[episode, 1] = dx / length, dy / length
    return headings


def reroute_and_sample(request: Request, parameters: Parameters) -> Array:
    """`sample_maze`, along the shortest route that is open."""
    context, count = request.context, len(request.nominal)
    heading = _headings(Maze.read(context, count), from_context(context, "goal", count, 2))
    return sample_maze(request._replace(context={**context, "heading": heading}), parameters)
