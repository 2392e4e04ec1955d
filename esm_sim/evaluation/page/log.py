"""What the page needs to know of one method's steps."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from esm_sim.correction import Statistics
from esm_sim.envs.maze import HALF_X, HALF_Y, RADIUS, X, Y
from esm_sim.envs.maze_dynamics import AGENT_RADIUS
from esm_sim.jit import Array
from esm_sim.rollout import Step

_FIELDS = (
    "budget",
    "microsteps",
    "rejected",
    "saturated",
    "euclidean_capped",
    "displacement",
    "loss",
    "decrease",
    "condition",
    "captured_energy",
)
MAZES_DRAWN = 3


def _clearance(position: Array, shapes: Array) -> Array:
    offsets, halves = position[:, None] - shapes[..., [X, Y]], shapes[..., [HALF_X, HALF_Y]]
    along = ((offsets * halves).sum(2) / (np.square(halves).sum(2) + 1e-12)).clip(-1, 1)
    distances = np.linalg.norm(offsets - along[..., None] * halves, axis=2)
    return (distances - shapes[..., RADIUS]).min(1) - AGENT_RADIUS


class Log:
    """A watcher for `roll_out`."""

    def __init__(self, method: str, in_maze: bool) -> None:
        self.method, self.statistics, self._in_maze = method, Statistics(), in_maze
        self.mazes: dict[int, tuple[Array, Array]] = {}  # the first episodes' last shapes and goal
        self._parts: list[dict[str, Array]] = []
        self._ages: dict[int, int] = {}

    def __call__(self, step: Step) -> None:
        self.statistics.add(step.report)
        part = {name: getattr(step.report, name).numpy(force=True) for name in _FIELDS}
        part["episode"], first = step.episodes, int(step.episodes[0])
        part["step"] = np.full_like(step.episodes, self._ages.get(first, 0) + 1)
        self._ages |= dict.fromkeys(step.episodes.tolist(), int(part["step"][0]))
        if self._in_maze:
            context = step.context
            shapes = np.concatenate([context["walls"], context["obstacles"]], 1)
            part |= {"position": context["position"], "violation": step.info["violation"]}
            part["clearance"] = _clearance(context["position"], shapes)
            for row in np.flatnonzero(step.episodes < MAZES_DRAWN):
                self.mazes[int(step.episodes[row])] = shapes[row], context["goal"][row]
        self._parts.append(part)

    @cached_property
    def steps(self) -> Mapping[str, Array]:
        """Each figure over all steps, once the rollout has ended."""
        return {key: np.concatenate([part[key] for part in self._parts]) for key in self._parts[0]}

    def episode(self, number: int | None = None) -> Mapping[str, Array]:
        """One episode's steps. The default is at the 90th percentile of microsteps spent."""
        if number is None:
            spent = np.bincount(self.steps["episode"], self.steps["budget"])
            number = int(np.argsort(spent)[int(0.9 * len(spent))])
        return {key: value[self.steps["episode"] == number] for key, value in self.steps.items()}
