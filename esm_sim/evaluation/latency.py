"""Time for each step at batch size one, with the methods interleaved (B.8)."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from esm_sim.correction.controller import Controller
from esm_sim.jit import Array
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Task

WARM_UP = 200
# Methods take turns. A turn's first steps are not timed: they fetch what the last turn evicted.
_TURN, _LEAD_IN = 50, 3
Clock = Callable[[], float]
# It leaves out what other processes take. On Windows it ticks too slowly to time a step.
WORK_CLOCK: Clock = time.perf_counter if sys.platform == "win32" else time.process_time


class Timing(NamedTuple):
    times: Array  # in milliseconds
    repaired: int  # of those steps


def _milliseconds(
    task: Task, controller: Controller, seed: int, period: float, clock: Clock
) -> Iterator[tuple[float, bool]]:
    """Run test episodes without end. Each step gives its time, and whether it was repaired.

    Only the controller is timed, not the simulator.
    """
    envs, due = task.make_envs(1), 0.0
    for episode in itertools.count():
        seeds = episode_seeds(Split.TEST, seed, [episode])
        observation, finished = envs.reset(seed=seeds)[0], False
        controller.reset(seeds=seeds)
        while not finished:
            context = envs.context()
            if period:
                due = max(due + period, now := time.perf_counter())
                time.sleep(due - now)
            start = clock()
            action = controller.step(observation, context).cpu()  # this waits for a GPU
            spent = 1000 * (clock() - start)
            yield spent, hasattr(controller, "report") and bool(controller.report.accepted[0])
            observation, _, terminated, truncated, _ = envs.step(action.numpy(force=True))
            finished = terminated[0] or truncated[0]


def time_steps(
    task: Task,
    controllers: Mapping[str, Controller],
    seed: int,
    steps: int,
    period: float = 0.0,
    clock: Clock = time.perf_counter,
) -> dict[str, Timing]:
    """Each method's milliseconds for `steps` steps, after a warm-up of up to 200.

    With a `period`, in seconds, the loop sleeps until each step is due.
    """
    runs = {
        name: _milliseconds(task, own, seed, period, clock) for name, own in controllers.items()
    }
    times: dict[str, list[tuple[float, bool]]] = {name: [] for name in runs}
    for run in runs.values():
        list(itertools.islice(run, min(WARM_UP, steps)))
    for done in range(0, steps, _TURN):
        for name, run in runs.items():
            times[name] += itertools.islice(run, _LEAD_IN, _LEAD_IN + min(_TURN, steps - done))
    tables = {name: np.array(own) for name, own in times.items()}
    return {name: Timing(table[:, 0], int(table[:, 1].sum())) for name, table in tables.items()}


def describe_times(times: Array) -> dict[str, float]:
    percentiles = {f"p{n}_ms": float(np.percentile(times, n)) for n in (50, 90, 99)}
    return {"mean_ms": float(times.mean()), **percentiles, "max_ms": float(times.max())}
