"""Matched episodes as figures with intervals."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tqdm import tqdm

from esm_sim.checkpoint import Checkpoint
from esm_sim.evaluation.bootstrap import Bootstrap, Estimate
from esm_sim.evaluation.latency import measure_latency
from esm_sim.evaluation.rollout import roll_out
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Episodes, Task

Results = dict[str, dict[str, Any]]
_COMPARED = ("success", "violations_per_1000")


def _difference(one: Estimate, other: Estimate) -> dict[str, Any]:
    difference = one.minus(other)
    return {"value": difference.value, "interval": difference.interval()}


def summarise(
    task: Task, checkpoint: Checkpoint, runs: Mapping[str, Episodes], seeds: Sequence[int]
) -> Results:
    """Each method's columns, their 95% intervals, and its paired differences from the others."""
    episodes = len(next(iter(runs.values()))["steps"]) // len(seeds)
    bootstrap = Bootstrap(len(seeds), episodes)
    estimates = {
        method: {column.key: bootstrap.ratio(column.parts(run)) for column in task.columns}
        for method, run in runs.items()
    }
    signature = (
        f"env:{task.env_id}|seeds:{','.join(map(str, seeds))}|episodes:{episodes}"
        f"|backbone:{checkpoint.fingerprint[:8]}"
    )
    return {
        method: {
            **{key: e.value if math.isfinite(e.value) else None for key, e in own.items()},
            "intervals": {key: estimate.interval() for key, estimate in own.items()},
            "minus": {
                name: {key: _difference(own[key], other[key]) for key in _COMPARED}
                for name, other in estimates.items()
                if name != method
            },
            "episodes": episodes * len(seeds),
            "signature": signature,
        }
        for method, own in estimates.items()
    }


def evaluate(
    task: Task,
    checkpoint: Checkpoint,
    methods: Sequence[str],
    seeds: Sequence[int],
    episodes: int,
    latency_steps: int,
) -> Results:
    """Run every method on the same `episodes` test episodes of each seed."""
    streams = {method: checkpoint.stream(method) for method in methods}  # finds a bad file early
    starts = [start for seed in seeds for start in episode_seeds(Split.TEST, seed, range(episodes))]
    runs = {
        method: roll_out(task, partial(checkpoint.stream, method), starts)
        for method in tqdm(methods, task.name, unit="method", leave=False, disable=None)
    }
    results = summarise(task, checkpoint, runs, seeds)
    if latency_steps:
        for method, times in measure_latency(task, streams, seeds[0], latency_steps).items():
            results[method] |= times
    return results
