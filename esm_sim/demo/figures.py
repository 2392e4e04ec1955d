"""A scene as a picture (like Figures 3 and 4) and as an animation."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageDraw, ImageFont

from esm_sim.demo.scenes import Scene, Trace
from esm_sim.envs.rendering import AGENT, GOAL, PIXELS, REPAIR, VIOLATION

MARK = "Drawn by esm demo"
_CAPTION_HEIGHT, _FRAME_MS, _LAST_FRAME_MS = 48, 140, 2000


def _caption(method: str, trace: Trace, step: int) -> str:
    verdict = "success" if trace["is_success"][-1] else "failure"
    violations, microsteps = trace["violations"][step], trace["budget"][: step + 1].sum()
    return (
        f"{method} ({verdict})\nstep {step + 1}, violations {violations}, microsteps {microsteps}"
    )


def _plot_timeline(axes: Axes, curve: np.ndarray, trace: Trace) -> None:
    steps, full_height = np.arange(1, len(curve) + 1), axes.get_xaxis_transform()
    violating = steps[trace["violation"]]
    axes.bar(violating, 1.0, 1.0, color=VIOLATION, alpha=0.3, transform=full_height)
    axes.bar(steps, 0.1 * trace["budget"], 1.0, color=REPAIR, transform=full_height)
    axes.plot(steps, curve, color=AGENT)
    axes.set_xlabel("step")
    axes.spines[["top", "right"]].set_visible(False)


def save_picture(path: Path, scene: Scene, title: str) -> None:
    figure = Figure(figsize=(4.1 * len(scene.traces), 6.8), layout="constrained")
    grid = figure.subplots(2, len(scene.traces), height_ratios=[3, 1], sharex="row", sharey="row")
    curves = {method: scene.curve(trace) for method, trace in scene.traces.items()}
    for (panel, timeline), (method, trace) in zip(grid.T, scene.traces.items(), strict=True):
        step = len(trace["budget"]) - 1 if scene.still is None else scene.still
        panel.imshow(scene.draw_still(trace, step))
        panel.set_title(_caption(method, trace, step), fontsize=11)
        panel.set_axis_off()
        _plot_timeline(timeline, curves[method], trace)
        timeline.axvline(step + 1, color="grey", linestyle=":")
        timeline.axhline(scene.tolerance, color=GOAL, linestyle="--")
    top = 1.05 * max(scene.tolerance, *(curve.max() for curve in curves.values()))
    grid[1, 0].set(ylabel=scene.curve_name, ylim=(0, top))
    patches = [Patch(color=colour, label=label) for label, colour in scene.legend.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches), frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=100, metadata={"Comment": MARK})


def save_animation(path: Path, scene: Scene) -> None:
    font, frames = ImageFont.load_default(16), []
    for tick in range(0, max(len(trace["budget"]) for trace in scene.traces.values()) + 1, 2):
        frame = Image.new("RGB", (PIXELS * len(scene.traces), PIXELS + _CAPTION_HEIGHT), "white")
        for index, (method, trace) in enumerate(scene.traces.items()):
            step, left = min(tick, len(trace["budget"]) - 1), index * PIXELS
            frame.paste(Image.fromarray(scene.draw(trace, step)), (left, _CAPTION_HEIGHT))
            ImageDraw.Draw(frame).text((left + 10, 4), _caption(method, trace, step), "black", font)
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    frames[0].save(
        path,
        save_all=True,
        append_images=frames[1:],
        duration=durations,
        loop=0,
        optimize=False,
        comment=MARK,
    )
