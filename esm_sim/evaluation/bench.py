"""`esm bench`: the time of one step on one thread, back to back and paced."""

import platform
import re
import statistics
import timeit
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from esm_sim.correction import DeadlineError
from esm_sim.correction.controller import Controller
from esm_sim.evaluation.latency import describe_times, time_steps
from esm_sim.evaluation.table import align
from esm_sim.methods.source import Source
from esm_sim.tasks.task import ShippedTask

_KEYS = ("mean_ms", "p50_ms", "p90_ms", "p99_ms", "max_ms")
_RATIOS = {
    "mean_over_frozen": ("esm mean / frozen mean", "frozen", "mean_ms"),
    "p99_over_frozen": ("esm p99 / frozen p99", "frozen", "p99_ms"),
    "mean_over_eager": ("esm mean / esm-eager mean", "esm-eager", "mean_ms"),
}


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


def bench(source: Source, methods: Sequence[str], steps: int, rate: float) -> dict[str, dict]:
    """`esm` also runs with a deadline of one period, and it and `frozen` on the eager path."""
    threads, task = torch.get_num_threads(), source.task
    torch.set_num_threads(1)
    try:
        controllers: dict[str, Controller] = {name: source.controller(name) for name in methods}
        if "esm" in methods:
            with suppress(DeadlineError):
                controllers["esm-deadline"] = source.stream("esm", deadline_ms=1000 / rate)
        for name in ("frozen", "esm") if isinstance(task, ShippedTask) else ():
            if name in methods:
                controllers[f"{name}-eager"] = source.stream(name, fast=False)
        free, paced = (
            time_steps(task, controllers, task.test_seeds[0], steps, period)
            for period in (0.0, 1 / rate)
        )
        machine = {"processor": processor(), **_read_once(source.model)}
    finally:
        torch.set_num_threads(threads)
    results: dict[str, dict] = {}
    for name in controllers:
        missed = {"rate_hz": rate, "missed": int((paced[name] > 1000 / rate).sum())}
        results[name] = describe_times(free[name]) | {"steps": steps, **machine}
        results[name]["paced"] = describe_times(paced[name]) | missed
    for key, (_, other, figure) in _RATIOS.items():
        if "esm" in results and other in results:
            results["esm"][key] = results["esm"][figure] / results[other][figure]
    return results


def format_bench(name: str, results: dict[str, dict]) -> str:
    first = next(iter(results.values()))
    headings = [key.removesuffix("_ms") for key in _KEYS]
    free, paced = (
        [["Back to back", *headings]],
        [[f"At {first['paced']['rate_hz']:g} Hz", *headings]],
    )
    paced[0].append("missed")
    for method, result in results.items():
        free.append([method, *(f"{result[key]:.3f}" for key in _KEYS)])
        cells = [f"{result['paced'][key]:.3f}" for key in _KEYS]
        paced.append([method, *cells, str(result["paced"]["missed"])])
    lines = [
        f"{name}: milliseconds a step, {first['steps']} steps, one thread of {first['processor']}"
    ]
    if "weights_mb" in first:
        lines.append(
            "Reading the {weights_mb:.2f} MB of weights once: {read_weights_ms:.3f}".format(**first)
        )
    lines += ["", *align(free), "", *align(paced), ""]
    own = results.get("esm", {})
    lines += [f"{label}: {own[key]:.2f}" for key, (label, _, _) in _RATIOS.items() if key in own]
    return "\n".join(lines).rstrip()
