"""Matched episodes as figures with intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tqdm import tqdm

from esm_sim.evaluation.bootstrap import Bootstrap, Estimate
from esm_sim.evaluation.latency import describe_times, time_steps
from esm_sim.evaluation.rollout import Step, roll_out
from esm_sim.repertoire import Source
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Episodes, Task

Results = dict[str, dict[str, Any]]
_COMPARED = ("success", "violations_per_1000", "return")


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _difference(one: Estimate, other: Estimate) -> dict[str, Any]:
    difference = one.minus(other)
    return {"value": difference.value, "interval": difference.interval()}


def _by_seed(task: Task, run: Episodes, seeds: Sequence[int]) -> dict[str, dict[str, float]]:
    sums = {
        column.key: column.parts(run).reshape(2, len(seeds), -1).sum(2)
        for column in task.columns
        if column.key in _COMPARED
    }
    return {
        str(seed): {key: float(parts[0, index] / parts[1, index]) for key, parts in sums.items()}
        for index, seed in enumerate(seeds)
    }


def _escalations(runs: Mapping[str, Episodes]) -> dict[str, float | None]:
    """The percent of episodes that escalated: of all, and of those that ESM alone solves."""
    fired = runs["esm-escalating"]["escalated"] > 0
    figures: dict[str, float | None] = {"escalated": 100 * float(fired.mean())}
    if "esm" in runs:
        solved = fired[runs["esm"]["is_success"]]
        figures["escalated_when_esm_succeeds"] = 100 * float(solved.mean()) if len(solved) else None
    return figures


def summarise(
    task: Task, fingerprint: str, runs: Mapping[str, Episodes], seeds: Sequence[int]
) -> Results:
    """Each method's columns, their 95% intervals, and its paired differences from the others."""
    episodes = len(next(iter(runs.values()))["steps"]) // len(seeds)
    bootstrap = Bootstrap(len(seeds), episodes)
    estimates = {
        method: {column.key: bootstrap.ratio(column.parts(run)) for column in task.columns}
        for method, run in runs.items()
    }
    scenario = "" if task.scenario is None else f"|scenario:{task.scenario.name}"
    signature = (
        f"env:{task.env_id}{scenario}|seeds:{','.join(map(str, seeds))}|episodes:{episodes}"
        f"|backbone:{fingerprint[:8]}"
    )
    results: Results = {
        method: {
            **{key: _finite(estimate.value) for key, estimate in own.items()},
            "intervals": {key: estimate.interval() for key, estimate in own.items()},
            "minus": {
                name: {key: _difference(own[key], other[key]) for key in _COMPARED if key in own}
                for name, other in estimates.items()
                if name != method
            },
            "by_seed": _by_seed(task, runs[method], seeds),
            "episodes": episodes * len(seeds),
            "signature": signature,
        }
        for method, own in estimates.items()
    }
    if "esm-escalating" in runs:
        results["esm-escalating"] |= _escalations(runs)
    return results


def starts_of(seeds: Sequence[int], episodes: int, split: Split = Split.TEST) -> list[int]:
    return [start for seed in seeds for start in episode_seeds(split, seed, range(episodes))]


def evaluate(
    source: Source,
    methods: Sequence[str],
    seeds: Sequence[int],
    episodes: int,
    latency_steps: int,
    fast: bool = True,
    watchers: Mapping[str, Callable[[Step], object]] | None = None,
) -> Results:
    """Run every method on the same `episodes` test episodes of each seed."""
    task, starts = source.task, starts_of(seeds, episodes)
    makers = {method: partial(source.controller, method, fast=fast) for method in methods}
    singles = {method: make() for method, make in makers.items()}  # finds a bad file early
    runs = {
        method: roll_out(task, makers[method], starts, (watchers or {}).get(method))
        for method in tqdm(methods, task.name, unit="method", leave=False, disable=None)
    }
    results = summarise(task, source.fingerprint, runs, seeds)
    if latency_steps:
        for method, times in time_steps(task, singles, seeds[0], latency_steps).items():
            results[method] |= describe_times(times)
    return results
