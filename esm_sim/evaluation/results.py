"""Matched episodes as figures with intervals."""

import math
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import torch
from tqdm import tqdm

from esm_sim.devices import placed
from esm_sim.evaluation.bootstrap import Bootstrap, Estimate
from esm_sim.evaluation.latency import describe_times, time_steps
from esm_sim.methods.source import Source
from esm_sim.rollout import BATCH_SIZE, joined, roll_out
from esm_sim.seeds import starts_of
from esm_sim.tasks.task import Episodes, Task
from esm_sim.workers import HERE, Workers

Results = dict[str, dict[str, Any]]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _difference(one: Estimate, other: Estimate) -> dict[str, Any]:
    difference = one.minus(other)
    return {"value": _finite(difference.value), "interval": difference.interval()}


def _ratio(total: float, per: float) -> float | None:
    return float(total / per) if per else None


def _by_seed(task: Task, run: Episodes, seeds: Sequence[int]) -> dict[str, dict[str, Any]]:
    sums = {
        column.key: column.parts(run).reshape(2, len(seeds), -1).sum(2)
        for column in task.columns
        if column.key in task.compared
    }
    return {
        str(seed): {key: _ratio(*parts[:, index]) for key, parts in sums.items()}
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
                name: {key: _difference(own[key], other[key]) for key in task.compared}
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


def _run_share(
    source: Source,
    fast: bool,
    starts: Sequence[int],
    watchers: Mapping[str, Any],
    share: tuple[str, range],
) -> tuple[Episodes, Any]:
    method, rows = share
    make, watcher = partial(source.controller, method, fast=fast), watchers.get(method)
    return roll_out(source.task, make, starts[rows.start : rows.stop], watcher), watcher


def evaluate(
    source: Source,
    methods: Sequence[str],
    seeds: Sequence[int],
    episodes: int,
    latency_steps: int,
    *,
    fast: bool = True,
    watchers: MutableMapping[str, Any] | None = None,
    device: torch.device | None = None,
    workers: Workers = HERE,
) -> Results:
    """Run every method on the same `episodes` test episodes of each seed.

    A job is one batch, whoever runs it, so the results do not depend on `workers`. A watched method
    is one job, and its entry in `watchers` is replaced by the copy that watched.
    """
    task, starts, watchers = source.task, starts_of(seeds, episodes), watchers or {}
    singles = {m: source.controller(m, fast=fast) for m in methods}  # finds a bad file early
    shares = []
    for method in methods:
        size = len(starts) if method in watchers else BATCH_SIZE
        shares += [(method, range(first, first + size)) for first in range(0, len(starts), size)]
    job, batches = partial(_run_share, source, fast, starts, watchers), {}
    with placed(source.model, device):
        done = workers.completed(job, shares)
        for share, (batch, watcher) in tqdm(done, task.name, len(shares), False, disable=None):
            batches[share] = batch
            if watcher is not None:
                watchers[share[0]] = watcher
    runs = {m: joined([batches[share] for share in shares if share[0] == m]) for m in methods}
    results = summarise(task, source.fingerprint, runs, seeds)
    for method in methods:
        if site := getattr(source, "site", lambda _: None)(method):
            results[method]["site"] = site
    if latency_steps:
        for method, timing in time_steps(task, singles, seeds[0], latency_steps).items():
            results[method] |= describe_times(timing.times)
    return results
