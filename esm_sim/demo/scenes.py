"""One matched episode of a task, under several methods, as frames."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from esm_sim.envs import rendering
from esm_sim.envs.maze_dynamics import GOAL_RADIUS
from esm_sim.envs.rendering import View, draw_chain, draw_maze
from esm_sim.envs.torsion import SHAPE_TOLERANCE
from esm_sim.jit import Array
from esm_sim.rollout import Step

Trace = Mapping[str, Array]  # each key of the context and the info, and `budget`, over the steps


class Scene(NamedTuple):
    traces: Mapping[str, Trace]
    draw: Callable[[Trace, int], Array]
    draw_still: Callable[[Trace, int], Array]
    still: int | None  # the step that the picture shows; None for each method's last
    curve: Callable[[Trace], Array]
    curve_name: str
    tolerance: float  # success needs the curve to end below it
    legend: Mapping[str, str]


def trace_of(steps: Sequence[Step], episode: int) -> Trace:
    records = []
    for step in steps:
        arrays = {**step.context, **step.info, "budget": step.report.budget.numpy()}
        for row in np.flatnonzero(step.episodes == episode):
            records.append({key: value[row] for key, value in arrays.items()})
    return {key: np.array([record[key] for record in records]) for key in records[0]}


def _maze_scene(traces: Mapping[str, Trace]) -> Scene:
    def draw(trace: Trace, step: int) -> Array:
        shapes = np.concatenate([trace["walls"][step], trace["obstacles"][step]])
        history = (trace[key][: step + 1] for key in ("position", "violation", "budget"))
        return draw_maze(shapes, trace["goal"][step], *history)

    def distance(trace: Trace) -> Array:
        return np.linalg.norm(trace["goal"] - trace["position"], axis=1)

    legend = {
        "agent": rendering.AGENT,
        "goal": rendering.GOAL,
        "moving obstacle": rendering.OBSTACLE,
        "doorway blocker": rendering.BLOCKER,
        "contact": rendering.VIOLATION,
        "repair (size: microsteps)": rendering.REPAIR,
    }
    return Scene(traces, draw, draw, None, distance, "distance to goal", GOAL_RADIUS, legend)


def _chain_scene(traces: Mapping[str, Trace]) -> Scene:
    frozen = traces["frozen"]
    whole = View.of(np.concatenate([frozen["target"], frozen["beads"]]).reshape(-1, 3))

    def draw(view: View | None, trace: Trace, step: int) -> Array:
        shown = trace["target"][max(step - 1, 0)]  # the target that this step's action aimed at
        return draw_chain(trace["torsions"][step], trace["beads"][step], shown, view)

    still = int(max(np.flatnonzero(frozen["violation"]), default=len(frozen["violation"]) - 1))
    legend = {
        "chain": rendering.AGENT,
        "target": rendering.GOAL,
        "collision or joint limit": rendering.VIOLATION,
        "repair (height: microsteps)": rendering.REPAIR,
    }
    return Scene(
        traces,
        draw=partial(draw, whole),
        draw_still=partial(draw, None),
        still=still,
        curve=itemgetter("shape_error"),
        curve_name="shape error",
        tolerance=SHAPE_TOLERANCE,
        legend=legend,
    )


SCENES = {"navigation": _maze_scene, "torsion": _chain_scene}
