"""The page's charts (Figures 5 to 8), each as a data URL, or None when there is nothing to show."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from esm_sim.envs.rendering import AGENT, REPAIR, VIOLATION, draw_maze
from esm_sim.evaluation.page.log import Log
from esm_sim.evaluation.results import Results
from esm_sim.jit import Array
from esm_sim.tasks.task import Column

_WINDOW = 8  # steps, for the rolling rejection rate


def _canvas(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10.5, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _errors(results: list[dict[str, Any]], key: str) -> tuple[Array, Array]:
    values = np.array([result[key] for result in results])
    return values, abs(np.array([result["intervals"][key] for result in results]).T - values)


def against_latency(column: Column, results: Results) -> str | None:
    if "mean_ms" not in next(iter(results.values())):
        return None
    figure, (axes,) = _canvas(1, 1, 4.6)
    for index, (method, result) in enumerate(results.items()):
        style = {"fmt": "os^Dv"[index % 5], "color": colormaps["tab10"](index % 9), "ms": 6}
        style |= {"fmt": "*", "color": "black", "ms": 14, "zorder": 5} if method == "esm" else {}
        axes.errorbar(result["mean_ms"], *_errors([result], column.key), label=method, **style)
    axes.set(xscale="log", xlabel="mean milliseconds a step", ylabel=column.heading)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    figure.legend(loc="outside right upper", frameon=False)
    return _url(figure)


def budgets(logs: Mapping[str, Log]) -> str | None:
    if not logs:
        return None
    figure, (axes,) = _canvas(1, 1, 2.8)
    most, width = max(log.steps["budget"].max() for log in logs.values()), 0.8 / len(logs)
    for index, (method, log) in enumerate(logs.items()):
        shares = np.bincount(log.steps["budget"], minlength=most + 1) / len(log.steps["budget"])
        axes.bar(
            np.arange(most + 1) + (index + 0.5) * width - 0.4, 100 * shares, width, label=method
        )
    axes.set(xticks=range(most + 1), xlabel="budget K", ylabel="% of steps")
    figure.legend(loc="outside right upper", frameon=False)
    return _url(figure)


def _activation(axes: Any, values: Array, opened: Array, edges: Array, label: str) -> None:
    counts = np.histogram(values, edges)[0]
    shares = np.histogram(values[opened], edges)[0] / np.maximum(counts, 1)
    axes.stairs(100 * shares, edges, fill=True, color=REPAIR)
    axes.set(xlabel=label, ylabel="gate open, % of steps")


def places(log: Log) -> str:
    steps, opened = log.steps, log.steps["budget"] > 0
    figure, grid = _canvas(1, len(log.mazes) + 1, 2.9)
    for axes, (number, (shapes, goal)) in zip(grid, sorted(log.mazes.items()), strict=False):
        own = log.episode(number)
        axes.imshow(draw_maze(shapes, goal, own["position"], own["violation"], own["budget"]))
        axes.set_title(f"episode {number}: repairs in amber", fontsize=10)
        axes.set_axis_off()
    if log.mazes:
        edges = np.linspace(0, 1.2, 13)
        _activation(grid[-1], steps["clearance"].clip(0, 1.2), opened, edges, "clearance")
    else:
        edges = np.unique(np.linspace(0, steps["step"].max(), 81).round()) + 0.5
        _activation(grid[-1], steps["step"], opened, edges, "step")
    return _url(figure)


def bursts(log: Log) -> str:
    own, (figure, (top, bottom)) = log.episode(), _canvas(2, 1, 3.8, sharex=True)
    top.plot(own["step"], own["loss"], color=VIOLATION, label="proposed")
    top.plot(own["step"], own["loss"] - own["decrease"], color=AGENT, label="committed")
    top.set(ylabel="loss", title=f"{log.method}, episode {own['episode'][0]}")
    top.legend(frameon=False)
    bottom.bar(own["step"], own["budget"], 1.0, color=REPAIR)
    bottom.set(xlabel="step", ylabel="budget K", yticks=range(own["budget"].max() + 1))
    return _url(figure)


def health(log: Log) -> str | None:
    own, (figure, grid) = log.episode(), _canvas(1, 3, 2.6, sharex=True)
    if not (opened := own["budget"] > 0).any():
        return None
    rejected, tried = (
        np.convolve(own[key], np.ones(_WINDOW))[: len(opened)] for key in ("rejected", "microsteps")
    )
    grid[0].semilogy(own["step"][opened], own["condition"][opened], ".", color=AGENT)
    grid[1].plot(own["step"][opened], 100 * own["captured_energy"][opened], ".", color=AGENT)
    grid[2].plot(own["step"], 100 * rejected / np.maximum(tried, 1), color=VIOLATION)
    grid[0].set(ylabel="condition number")
    grid[1].set(ylabel="captured energy, %", ylim=(0, 105))
    grid[2].set(ylabel=f"rejected over {_WINDOW} steps, %", ylim=(-3, 105))
    for axes in grid:
        axes.set_xlabel(f"step of episode {own['episode'][0]}")
    return _url(figure)


def ranks(sweep: Mapping[str, dict[str, Any]] | None) -> str | None:
    if not sweep:
        return None
    figure, grid = _canvas(1, 2, 2.8)
    labels = {"success": "success, %", "violations_per_1000": "violations per 1,000 steps"}
    for axes, (key, label) in zip(grid, labels.items(), strict=True):
        axes.errorbar(list(sweep), *_errors(list(sweep.values()), key), fmt="o-", color=AGENT)
        axes.set(xlabel="rank", ylabel=label)
    return _url(figure)
