"""`esm demo`: a small evaluation of the shipped checkpoints, and one of its episodes drawn."""

from functools import partial
from pathlib import Path

import numpy as np

from esm_sim.demo.figures import MARK, save_animation, save_picture
from esm_sim.demo.scenes import SCENES, trace_of
from esm_sim.evaluation.results import summarise
from esm_sim.evaluation.table import format_table
from esm_sim.methods.source import CheckpointSource
from esm_sim.rollout import Step, roll_out
from esm_sim.seeds import starts_of
from esm_sim.storage import require_folder
from esm_sim.tasks.task import ShippedTask

__all__: list[str] = []

_METHODS = ("frozen", "euclidean", "esm")


def require_no_pictures(folder: Path) -> None:
    """Outside `esm-demo`, which is the demo's own, it replaces only pictures that it drew."""
    require_folder(folder)
    for path in (folder / f"{name}.{suffix}" for name in SCENES for suffix in ("png", "gif")):
        if folder.name != "esm-demo" and path.exists() and MARK.encode() not in path.read_bytes():
            raise ValueError(f"{path} exists, and the demo did not draw it: choose another folder")


def run_demo(task: ShippedTask, folder: Path, episodes: int) -> str:
    """Write the task's picture and animation to `folder`, and return the text to print."""
    folder.mkdir(parents=True, exist_ok=True)
    source, seed = CheckpointSource(task), task.test_seeds[0]
    starts = starts_of([seed], episodes)
    steps: dict[str, list[Step]] = {method: [] for method in _METHODS}
    runs = {  # eagerly: compiling the fast path would take longer than these episodes do
        method: roll_out(task, partial(source.stream, method, fast=False), starts, seen.append)
        for method, seen in steps.items()
    }
    rescued = runs["esm"]["is_success"] & ~runs["frozen"]["is_success"]
    episode = int(np.argmax(rescued))
    title = f"{task.name}, test seed {seed}, episode {episode}"
    if rescued.any():
        title += ": the first that frozen fails and esm solves"
    scene = SCENES[task.name]({method: trace_of(steps[method], episode) for method in _METHODS})
    picture, animation = (folder / f"{task.name}.{suffix}" for suffix in ("png", "gif"))
    save_picture(picture, scene, title)
    save_animation(animation, scene)
    table = format_table(task, summarise(task, source.fingerprint, runs, [seed]))
    return f"{table}\nDrew episode {episode}: {picture} and {animation}"
