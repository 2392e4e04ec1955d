"""`esm bench`: the time of one step on one thread, back to back and paced."""

import logging
import platform
import re
import statistics
import time
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import CompileError, DeadlineError, tree
from esm_sim.evaluation.latency import WORK_CLOCK, describe_times, time_steps
from esm_sim.evaluation.table import align
from esm_sim.methods.source import Source
from esm_sim.tasks.task import ShippedTask

_KEYS = ("mean_ms", "p50_ms", "p90_ms", "p99_ms", "max_ms")
# For the method that is deployed, each ratio's key, what it is taken over, and of which figure.
_RATIOS = {
    "esm": (
        ("mean_over_frozen", "frozen", "mean_ms"),
        ("p99_over_frozen", "frozen", "p99_ms"),
        ("mean_over_eager", "esm-eager", "mean_ms"),
    ),
    "esm-compiled": (
        ("mean_over_eager", "esm", "mean_ms"),
        ("mean_over_original", "original", "mean_ms"),
        ("p99_over_original", "original", "p99_ms"),
        ("mean_over_frozen", "frozen-compiled", "mean_ms"),
    ),
}
_log = logging.getLogger(__name__)


class _Original:
    """The user's frozen policy, called as they would call it: with no stream, and no checks."""

    def __init__(self, model: Any) -> None:
        self._model, self._state = model, model.initial_state(1)
        self._like = next(iter(tree.leaves(self._state)), torch.zeros(()))
        self._plain = self._like.is_cpu and self._like.dtype == torch.float32
        self._call = getattr(model, "original", self._through_methods)

    def reset(self, seeds: Any = None) -> None:
        """Its state runs on: a new copy of TorchScript would be optimised anew, and slow."""

    @torch.no_grad()
    def step(self, observation: Any, context: Any = None) -> Tensor:
        if isinstance(observation, np.ndarray) and observation.dtype == np.float32 and self._plain:
            return self._call(torch.from_numpy(observation))
        return self._call(tree.batched("observation", observation, 1, self._like))

    def _through_methods(self, observation: Any) -> Tensor:
        latent, rest = self._model.propose(self._state, observation)
        self._state = self._model.commit(latent, rest)
        return self._model.decode(latent, rest)


def processor() -> str:
    info = Path("/proc/cpuinfo")
    # The first core's line of the form `model name : AMD EPYC`.
    found = re.search(r"^model name\s*: (.*)", info.read_text() if info.exists() else "", re.M)
    name = found[1] if found else platform.processor() or platform.machine()
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}"


def _read_once(model: Any) -> dict[str, float]:
    """The size of the weights, and the time to read a copy of them: a floor for any step."""
    parts = [part.detach().cpu().float().flatten() for part in getattr(model, "parameters", list)()]
    if not parts:
        return {}
    weights = torch.cat(parts).numpy().copy()
    seconds = statistics.median(timeit.repeat(weights.max, number=1, repeat=51))
    return {"weights_mb": weights.nbytes / 1e6, "read_weights_ms": 1000 * seconds}


def _controllers(source: Source, methods: Sequence[str], deadline_ms: float) -> dict[str, Any]:
    """The methods, then `frozen` and `esm` on the other path, and `esm` under a deadline."""
    found: dict[str, Any] = {name: source.controller(name) for name in methods}
    paired, options = [name for name in ("frozen", "esm") if name in methods], {}
    if not isinstance(source.task, ShippedTask):
        found["original"] = _Original(source.model)
        try:
            for name in paired:
                found[f"{name}-compiled"] = source.stream(name, compile=True)
            options["compile"] = True
        except CompileError as error:
            _log.warning("Timing PyTorch only: %s", error)
    try:
        if "esm" in methods:
            found["esm-deadline"] = source.stream("esm", deadline_ms=deadline_ms, **options)
    except DeadlineError as error:
        _log.warning("Leaving out esm-deadline: %s", error)
    if isinstance(source.task, ShippedTask):
        found |= {f"{name}-eager": source.stream(name, fast=False) for name in paired}
    return found


def bench(
    source: Source, methods: Sequence[str], steps: int, rate: float, cpu_time: bool = False
) -> dict[str, dict]:
    """The deadline is one period. `cpu_time` leaves out the time that other processes take."""
    threads, task = torch.get_num_threads(), source.task
    clock = WORK_CLOCK if cpu_time else time.perf_counter
    torch.set_num_threads(1)
    try:
        controllers = _controllers(source, methods, 1000 / rate)
        free, paced = (
            time_steps(task, controllers, task.test_seeds[0], steps, period, clock)
            for period in (0.0, 1 / rate)
        )
        machine = {"processor": processor(), **_read_once(source.model)}
    finally:
        torch.set_num_threads(threads)
    results: dict[str, dict] = {}
    for name in controllers:
        missed = {"rate_hz": rate, "missed": int((paced[name].times > 1000 / rate).sum())}
        results[name] = describe_times(free[name].times) | {"steps": steps, **machine}
        results[name]["repaired"] = free[name].repaired
        results[name]["paced"] = describe_times(paced[name].times) | missed
        results[name]["paced"]["repaired"] = paced[name].repaired
    for name, ratios in _RATIOS.items():
        for key, other, figure in ratios:
            if name in results and other in results:
                results[name][key] = results[name][figure] / results[other][figure]
    return results


def format_bench(name: str, results: dict[str, dict]) -> str:
    first = next(iter(results.values()))
    headings = [*(key.removesuffix("_ms") for key in _KEYS), "repaired"]
    free = [["Back to back", *headings]]
    paced = [[f"At {first['paced']['rate_hz']:g} Hz", *headings, "missed"]]

    def cells(figures: dict) -> list[str]:
        return [*(f"{figures[key]:.3f}" for key in _KEYS), str(figures["repaired"])]

    for method, result in results.items():
        free.append([method, *cells(result)])
        paced.append([method, *cells(result["paced"]), str(result["paced"]["missed"])])
    lines = [
        f"{name}: milliseconds a step, {first['steps']} steps, one thread of {first['processor']}"
    ]
    if "weights_mb" in first:
        lines.append(
            "Reading the {weights_mb:.2f} MB of weights once: {read_weights_ms:.3f}".format(**first)
        )
    lines += ["", *align(free), "", *align(paced), ""]
    for method, ratios in _RATIOS.items():
        for key, other, figure in ratios:
            if key in results.get(method, {}):
                of = figure.removesuffix("_ms")
                lines.append(f"{method} {of} / {other} {of}: {results[method][key]:.3f}")
    return "\n".join(lines).rstrip()
