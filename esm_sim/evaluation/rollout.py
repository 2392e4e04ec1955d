"""Episodes run to their end as one batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from esm_sim.correction import Report, Stream
from esm_sim.envs.jit import Array
from esm_sim.tasks.task import Episodes, Task

_BATCH_SIZE = 500

StreamFactory = Callable[..., Stream]  # takes `batch_size`


class Step(NamedTuple):
    """What a watcher sees after each step, for the episodes that took it."""

    episodes: Array  # their places among the seeds
    report: Report
    context: dict[str, Array]
    info: dict[str, Array]


def roll_out(
    task: Task,
    make_stream: StreamFactory,
    seeds: Sequence[int],
    watch: Callable[[Step], object] | None = None,
) -> Episodes:
    """Run one episode for each seed.

    Returns an array over episodes for each key of the last info, for each key of the first info
    (as `initial_<key>`), for `steps`, and for `budget`, the sum over its steps.
    """
    batches = [
        _run_batch(task, make_stream, seeds[first : first + _BATCH_SIZE], first, watch)
        for first in range(0, len(seeds), _BATCH_SIZE)
    ]
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def _rows_of(arrays: dict[str, Array], rows: Array) -> dict[str, Array]:
    return {key: value[rows] for key, value in arrays.items() if not key.startswith("_")}


def _run_batch(
    task: Task,
    make_stream: StreamFactory,
    seeds: Sequence[int],
    first: int,
    watch: Callable[[Step], object] | None,
) -> Episodes:
    envs, stream = task.make_envs(len(seeds)), make_stream(batch_size=len(seeds))
    observations, info = envs.reset(seed=seeds)
    stream.reset(seeds=seeds)
    rows, actions = np.arange(len(seeds)), np.zeros(envs.action_space.shape)
    episodes = _rows_of(info, rows)
    episodes |= {f"initial_{key}": value.copy() for key, value in episodes.items()}
    episodes |= {"steps": np.zeros_like(rows), "budget": np.zeros_like(rows)}
    context = _rows_of(envs.context(), rows)
    while True:
        actions[rows] = stream.step(observations[rows], context).numpy()
        observations, _, terminated, truncated, info = envs.step(actions)
        context, info = _rows_of(envs.context(), rows), _rows_of(info, rows)
        episodes["steps"][rows] += 1
        episodes["budget"][rows] += stream.report.budget.numpy()
        for key, value in info.items():
            episodes[key][rows] = value
        if watch is not None:
            watch(Step(first + rows, stream.report, context, info))
        going = ~(terminated | truncated)[rows]
        if not going.any():
            return episodes
        if not going.all():
            stream.keep(going)
            rows, context = rows[going], _rows_of(context, going)
