"""Episodes run to their end as one batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from esm_sim.correction import Escalation, Report, tree
from esm_sim.correction.controller import ControllerFactory
from esm_sim.jit import Array
from esm_sim.tasks.task import Episodes, Task

BATCH_SIZE = 500


class Step(NamedTuple):
    """What a watcher sees after each step, for the episodes that took it."""

    episodes: Array  # their places among the seeds
    report: Report
    context: Any
    info: dict[str, Array]


Watcher = Callable[[Step], object]


def roll_out(
    task: Task,
    make_stream: ControllerFactory,
    seeds: Sequence[int],
    watch: Watcher | None = None,
) -> Episodes:
    """Run one episode for each seed.

    Returns an array over episodes for each key of the last info, for each key of the first info
    (as `initial_<key>`), and for the sums over its steps: `steps`, `return`, `budget`,
    `saturated` and `escalated`.
    """
    batches = [
        _run_batch(task, make_stream, seeds[first : first + BATCH_SIZE], first, watch)
        for first in range(0, len(seeds), BATCH_SIZE)
    ]
    return joined(batches)


def joined(batches: Sequence[Episodes]) -> Episodes:
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def _rows_of(arrays: dict[str, Array], rows: Array) -> dict[str, Array]:
    return {key: value[rows] for key, value in arrays.items() if not key.startswith("_")}


def _run_batch(
    task: Task,
    make_stream: ControllerFactory,
    seeds: Sequence[int],
    first: int,
    watch: Watcher | None,
) -> Episodes:
    envs, stream = task.make_envs(len(seeds)), make_stream(batch_size=len(seeds))
    observations, info = envs.reset(seed=seeds)
    stream.reset(seeds=seeds)
    rows, actions = np.arange(len(seeds)), None
    episodes = _rows_of(info, rows)
    episodes |= {f"initial_{key}": value.copy() for key, value in episodes.items()}
    episodes |= {key: np.zeros_like(rows) for key in ("steps", "budget", "saturated", "escalated")}
    episodes["return"], context = np.zeros(len(rows)), envs.context()
    while True:
        output = stream.step(tree.select(observations, rows), context).numpy(force=True)
        actions = np.zeros_like(output) if actions is None else actions
        actions[rows] = output
        observations, rewards, terminated, truncated, info = envs.step(actions)
        context, info = tree.select(envs.context(), rows), _rows_of(info, rows)
        episodes["steps"][rows] += 1
        episodes["return"][rows] += rewards[rows]
        episodes["budget"][rows] += stream.report.budget.numpy(force=True)
        episodes["saturated"][rows] += stream.report.saturated.numpy(force=True)
        if isinstance(stream, Escalation):
            episodes["escalated"][rows] += stream.escalated.numpy()
        for key, value in info.items():
            episodes[key][rows] = value
        if watch is not None:
            watch(Step(first + rows, stream.report, context, info))
        going = ~(terminated | truncated)[rows]
        if not going.any():
            return episodes
        if not going.all():
            stream.keep(going)
            rows, context = rows[going], tree.select(context, going)
