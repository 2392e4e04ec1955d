"""`esm ablate`: runs every variant, and saves each result as it comes."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch

from esm_sim import storage
from esm_sim.devices import placed
from esm_sim.evaluation.latency import WORK_CLOCK, time_steps
from esm_sim.evaluation.results import summarise
from esm_sim.evaluation.table import align, cell
from esm_sim.evaluation.variants import GROUPS, Variant
from esm_sim.methods.source import CheckpointSource
from esm_sim.rollout import Step, roll_out
from esm_sim.seeds import starts_of
from esm_sim.tasks.task import Task
from esm_sim.training.trials import Trials
from esm_sim.workers import Workers

Groups = dict[str, dict[str, dict[str, Any]]]
_KIND, _LATENCY_STEPS = "ablations", 500
_SHOWN = ("success", "violations_per_1000", "shape_error", "mean_k")
_log = logging.getLogger(__name__)


def _measure(
    source: CheckpointSource,
    episodes: int,
    tuning_episodes: int,
    device: torch.device,
    variant: Variant,
) -> dict[str, Any]:
    task, counts = source.task, [0, 0]

    def count(step: Step) -> None:
        counts[0] += int(step.report.rejected.sum())
        counts[1] += int(step.report.microsteps.sum())

    with placed(source.model, device):
        trials = Trials(task, source.model, 0, tuning_episodes)
        settings, budget, options = variant.build(source, trials)
        make = partial(task.stream, source.model, settings, budget, **options)
        run = roll_out(task, make, starts_of(task.test_seeds, episodes, variant.split), count)
    result = summarise(task, source.fingerprint, {"": run}, task.test_seeds)[""]
    pair = {"own": make(), "frozen": source.stream("frozen")}
    times = time_steps(
        task, pair, task.test_seeds[0], min(_LATENCY_STEPS, 10 * episodes), clock=WORK_CLOCK
    )
    return {key: value for key, value in result.items() if key not in ("minus", "by_seed")} | {
        "rejection": counts[0] / max(counts[1], 1),
        "time_over_frozen": float(times["own"].times.mean() / times["frozen"].times.mean()),
    }


def path_of(folder: Path, task: Task) -> Path:
    return folder / f"{task.name}-ablations.json"


def load_ablations(path: Path, task: Task, inputs: dict[str, Any]) -> Groups:
    """The results so far, if they were made from these `inputs`."""
    record = storage.load_record(path, _KIND)
    with storage.reading(path):
        if changed := [name for name in inputs if record["inputs"][name] != inputs[name]]:
            raise storage.CheckpointError(
                f"{path} comes from a run with another {' and '.join(changed)}: "
                "repeat its arguments, or choose another folder"
            )
        groups = {name: dict(group) for name, group in dict(record["groups"]).items()}
        for group in groups.values():
            group_rows(task, "", group)  # finds damage now
    return groups


def _grouped(results: dict[str, dict[str, Any]]) -> Groups:
    """From results by each variant's `repr`. Several groups may show one variant."""
    groups = {
        title: {name: results[repr(v)] for name, v in variants.items() if repr(v) in results}
        for title, variants in GROUPS.items()
    }
    return {title: group for title, group in groups.items() if group}


def ablate(
    source: CheckpointSource,
    folder: Path,
    episodes: int,
    tuning_episodes: int,
    device: torch.device,
    workers: Workers,
) -> Groups:
    """`episodes` counts for each seed; `tuning_episodes` for each trial of a new gate."""
    task, path = source.task, path_of(folder, source.task)
    inputs = {
        "backbone": source.fingerprint,
        "calibration": [repr(source.settings(method)) for method in ("esm", "sketch")],
        "gate": [source.files(method).load_gate()[1]["sha256"] for method in ("esm", "sketch")],
        "episodes": episodes,
        "tuning episodes": tuning_episodes,
    }
    source.options("static")  # finds a missing file early
    with storage.writing_to(folder):
        stored = load_ablations(path, task, inputs) if path.exists() else {}
        results, variants = {}, {}
        names: dict[str, str] = {}
        for title, group in GROUPS.items():
            for name, variant in group.items():
                variants[key := repr(variant)] = variant
                names.setdefault(key, f"{title}: {name}")
                if name in stored.get(title, {}):
                    results[key] = stored[title][name]
        job = partial(_measure, source, episodes, tuning_episodes, device)
        missing = [variant for key, variant in variants.items() if key not in results]
        for variant, result in workers.completed(job, missing):
            results[repr(variant)] = result
            storage.save_record(path, _KIND, {"inputs": inputs, "groups": _grouped(results)})
            _log.info("%s, %s", task.name, names[repr(variant)])
    return _grouped(results)


def group_rows(task: Task, title: str, group: dict[str, dict[str, Any]]) -> list[list[str]]:
    columns = [column for column in task.columns if column.key in _SHOWN]
    rows = [[title, *(column.heading for column in columns), "Rejected %", "Time / frozen"]]
    for name, result in group.items():
        others = f"{100 * result['rejection']:.1f}", f"{result['time_over_frozen']:.2f}"
        rows.append([name, *(cell(result, column) for column in columns), *others])
    return rows


def format_ablations(task: Task, groups: Groups) -> str:
    tables = ("\n".join(align(group_rows(task, title, group))) for title, group in groups.items())
    return "\n\n".join([f"{task.name}: ablations, with 95% intervals", *tables])
