"""Pictures of both simulators, as RGB arrays. They need no display."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from esm_sim.envs import chain
from esm_sim.envs.maze import FAR, HALF_X, HALF_Y, MAX_WALLS, RADIUS, SIZE, X, Y
from esm_sim.envs.maze_dynamics import AGENT_RADIUS, FIRST_OBSTACLE, GOAL_RADIUS
from esm_sim.jit import Array

PIXELS = 400
AGENT, REPAIR, VIOLATION, GOAL = "#1f66b0", "#f2a81d", "#d62728", "#6cbf84"
OBSTACLE, BLOCKER, _WALL = "#a3a9b1", "#9b7fc0", "#30343a"
_OVERSAMPLING = 2


class _Canvas:
    """Draws in the units of a square of side `span` around `centre`, with y upwards."""

    def __init__(self, centre: Array, span: float) -> None:
        self._side = _OVERSAMPLING * PIXELS
        self._image = Image.new("RGB", (self._side, self._side), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._centre, self._scale = centre, self._side / span

    def _pixels(self, points: Array) -> Array:
        return (points - self._centre) * (self._scale, -self._scale) + self._side / 2

    def disc(self, centre: Array, radius: float, colour: str) -> None:
        middle, reach = self._pixels(centre), radius * self._scale
        self._draw.ellipse([*(middle - reach), *(middle + reach)], colour)

    def line(self, points: Array, width: float, colour: str) -> None:
        thickness = max(1, round(width * self._scale))
        self._draw.line(self._pixels(points).ravel().tolist(), colour, thickness, joint="curve")

    def array(self) -> Array:
        return np.array(self._image.reduce(_OVERSAMPLING))


def draw_maze(
    shapes: Array,
    goal: Array,
    path: Array,
    contacts: Sequence[bool] | Array,
    budgets: Sequence[int] | Array = (),
) -> Array:
    """The maze, and the agent at the end of `path` (steps, 2), with each step's events."""
    canvas = _Canvas(np.full(2, SIZE / 2), SIZE + 0.4)
    canvas.disc(goal, GOAL_RADIUS, GOAL)
    for index, shape in reversed(list(enumerate(shapes))):
        colour = _WALL if index < MAX_WALLS else BLOCKER if index < FIRST_OBSTACLE else OBSTACLE
        centre, half = shape[[X, Y]], shape[[HALF_X, HALF_Y]]
        if shape[RADIUS] > 0:
            canvas.disc(centre, shape[RADIUS], colour)
        elif shape[X] != FAR:
            canvas.line(np.array([centre - half, centre + half]), 0.1, colour)
    for point, budget in zip(path, budgets, strict=False):
        if budget:
            canvas.disc(point, 0.05 + 0.05 * budget, REPAIR)
    canvas.line(path, 0.05, AGENT)
    for point in path[np.asarray(contacts, dtype=bool)]:
        canvas.disc(point, 0.11, VIOLATION)
    canvas.disc(path[-1], AGENT_RADIUS, VIOLATION if contacts[-1] else AGENT)
    return canvas.array()


class View(NamedTuple):
    """An orthographic camera. The rows of `axes` point right, up and at the viewer."""

    axes: Array
    centre: Array
    span: float

    @classmethod
    def of(cls, points: Array) -> "View":
        """The view in which points (count, 3) spread the most."""
        axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2]
        axes *= np.where(axes @ points.mean(0) < 0, -1.0, 1.0)[:, None]
        flat = points @ axes[:2].T
        return cls(axes, (flat.min(0) + flat.max(0)) / 2, float(np.ptp(flat, axis=0).max()) + 4.0)


def _violating_beads(torsions: Array, beads: Array) -> Array:
    close = np.linalg.norm(beads[:, None] - beads, axis=2) < chain.CONTACT_DISTANCE
    colliding = np.triu(close, chain.CONTACT_GAP)
    violating = colliding.any(0) | colliding.any(1)
    violating[2:-1] |= np.abs(torsions) > chain.JOINT_LIMIT
    return violating


def draw_chain(torsions: Array, beads: Array, target: Array, view: View | None = None) -> Array:
    """The chain over its target. Beads that collide, or whose joint is past its limit, are red."""
    view = view or View.of(target)
    canvas, points = _Canvas(view.centre, view.span), beads @ view.axes.T
    canvas.line(target @ view.axes[:2].T, 0.9, GOAL)
    violating = _violating_beads(torsions, beads)
    for bead in np.argsort(points[:, 2]):
        canvas.line(points[max(bead - 1, 0) : bead + 1, :2], 0.14, AGENT)
        canvas.disc(points[bead, :2], 0.26, AGENT)
    for point in points[violating, :2]:
        canvas.disc(point, 0.42, VIOLATION)
    return canvas.array()
