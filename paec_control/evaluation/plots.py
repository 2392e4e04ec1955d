"""The report's pictures, as data addresses."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from paec_control.controllers.paper.sensors.state import FAILURE
from paec_control.types import TracedStep

_MARKERS = {None: "x", "exact": "s", "hnsw": "^", "ivfpq": "o"}
# A user's controller may be called anything, and "$" must not start a formula.
_STYLE: list[Any] = [
    "default",
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False},
]


@style.context(_STYLE)
def sentence_plot(systems: Mapping[str, tuple[np.ndarray, Sequence[TracedStep]]]) -> str:
    """V, λ and k along one sentence."""
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=[3, 2, 1.3])
    handles, indexes = [], set()
    for number, (energies, steps) in enumerate(systems.values()):
        colour = f"C{number % 10}"
        # Systems often agree, so earlier lines are wider and stay visible under later ones.
        handles += top.plot(energies, color=colour, linewidth=1 + 0.7 * (len(systems) - number - 1))
        if not any(step.index for step in steps):
            continue
        middle.plot([step.mix_weight for step in steps], color=colour, linewidth=0.8)
        bottom.step(range(len(steps)), [s.k for s in steps], where="mid", color=colour, linewidth=1)
        for index in {step.index for step in steps}:
            chosen = [(t, step.mix_weight) for t, step in enumerate(steps) if step.index == index]
            middle.scatter(*zip(*chosen, strict=True), s=14, marker=_MARKERS[index], color=colour)
            indexes.add(index)
    handles.append(top.axhline(FAILURE, color="grey", linestyle=":"))
    shown = [index for index in _MARKERS if index in indexes]
    handles += [Line2D([], [], color="grey", marker=_MARKERS[i], linestyle="") for i in shown]
    labels = [*systems, "failure", *(index or "no search" for index in shown)]
    figure.legend(handles, labels, loc="outside right upper", frameon=False)
    top.set(ylabel="V", ylim=(0, None))
    middle.set(ylabel="λ", ylim=(-0.05, 1.05))
    bottom.set(ylabel="k", xlabel="Tokens written")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _address(figure)


@style.context(_STYLE)
def rank_plot(names: Sequence[str], shares: np.ndarray) -> str:
    figure = Figure(figsize=(9, 0.9 + 0.36 * len(names)), layout="constrained")
    axes, colours = figure.subplots(), colormaps["RdYlBu_r"](np.linspace(0.1, 0.9, len(names)))
    lefts = 100 * (shares.cumsum(1) - shares)
    for rank, colour in enumerate(colours):
        widths = 100 * shares[:, rank]
        bars = axes.barh(names, widths, left=lefts[:, rank], color=colour, label=f"Rank {rank + 1}")
        axes.bar_label(bars, [f"{w:.0f}" if w >= 3 else "" for w in widths], label_type="center")
    axes.set(xlim=(0, 100), xlabel="Lines, %")
    axes.invert_yaxis()
    figure.legend(loc="outside right upper", frameon=False)
    return _address(figure)


@style.context(_STYLE)
def coverage_plot(systems: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> str:
    """From each line's risk and whether it is bad: the error among the least risky lines."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes, handles = figure.subplots(), []
    for risks, bad in systems.values():
        counts = np.arange(1, len(risks) + 1)
        errors = bad[risks.argsort(kind="stable")].cumsum() / counts
        first = len(risks) // 20  # a share of a handful of lines is noise
        handles += axes.plot(100 * counts[first:] / len(risks), 100 * errors[first:])
    axes.set(xlabel="Coverage: lines that pass, the least risky first, %", xlim=(0, 100))
    axes.set(ylabel="Bad among them, %", ylim=(0, None))
    axes.grid(color="0.9")
    figure.legend(handles, list(systems), loc="outside right upper", frameon=False)
    return _address(figure)


def _address(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
