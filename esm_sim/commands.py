"""What each subcommand of `esm` does. `cli.py` imports this only once one runs."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch

from esm_sim import cluster
from esm_sim.devices import CPU, choose_device
from esm_sim.methods.registry import ATTENTION, DEFAULT_METHODS, METHODS, TUNED_METHODS
from esm_sim.methods.source import CheckpointSource, Source
from esm_sim.storage import require_folder
from esm_sim.tasks import TASK_NAMES, get_task
from esm_sim.tasks.task import ShippedTask
from esm_sim.training.gate import check_mean_budget
from esm_sim.workers import HERE, Workers

_log = logging.getLogger(__name__)


def _source(arguments: Namespace, scenario: str | None = None) -> Source:
    if ":" not in arguments.task:
        task = get_task(arguments.task)
        return CheckpointSource(task.under(scenario) if scenario else task, arguments.checkpoint)
    from esm_sim.policies.source import open_source

    return open_source(arguments.task, arguments.checkpoint, scenario)


def _analytic_task(name: str) -> ShippedTask:
    if name not in TASK_NAMES:
        own = name.removesuffix("-mujoco")
        hint = f"; {name} runs the checkpoint of {own}" if own in TASK_NAMES else ""
        raise ValueError(f"unknown task {name!r}: choose from {', '.join(TASK_NAMES)}{hint}")
    return get_task(name)


def _device(arguments: Namespace) -> torch.device:
    if arguments.ray_address is None:
        return choose_device(arguments.device)
    if arguments.device not in ("auto", "cpu"):
        raise ValueError(f"--device {arguments.device}: Ray's workers run on the CPU only")
    return CPU


def _own_device(arguments: Namespace) -> torch.device | None:
    """Unless told otherwise, a user's model stays where its factory put it, as its loss expects."""
    told = arguments.device != "auto" or arguments.ray_address is not None
    return _device(arguments) if told else None


@contextmanager
def _workers(arguments: Namespace) -> Iterator[Workers]:
    if arguments.ray_address is None:
        yield HERE
        return
    from esm_sim.policies.source import module_name

    own_module = sys.modules.get(module_name(arguments.task or ""))
    with (
        redirect_stdout(sys.stderr),  # Ray tells of a dead worker on stdout, which is for results
        cluster.connect(arguments.ray_address, own_module) as workers,
    ):
        yield workers


def _methods(arguments: Namespace, source: Source) -> list[str]:
    if arguments.methods is None:
        return getattr(source, "default_methods", lambda: list(DEFAULT_METHODS))()
    return source.available() if arguments.methods == ["all"] else arguments.methods


def _show(arguments: Namespace, results: Any, text: str) -> None:
    print(json.dumps(results, indent=2) if arguments.json else text, flush=True)


def demo(arguments: Namespace) -> None:
    from esm_sim.demo import require_no_pictures, run_demo

    require_no_pictures(arguments.output)
    for name in TASK_NAMES:
        text = run_demo(get_task(name), arguments.output, arguments.episodes)
        print(text, end="\n\n", flush=True)


def train(arguments: Namespace) -> None:
    check_mean_budget("--mean-budget", arguments.mean_budget)
    folder, episodes = arguments.output, arguments.calibration_episodes
    if ":" in arguments.task:
        from esm_sim.policies.source import open_source

        device, source = _own_device(arguments), open_source(arguments.task)
        with _workers(arguments) as workers:
            source.train(
                folder,
                seed=arguments.seed,
                episodes=episodes,
                mean_budget=arguments.mean_budget,
                scenarios=arguments.scenarios,
                device=device,
                workers=workers,
            )
    else:
        from esm_sim.training import imitation, pipeline

        if arguments.scenarios:
            raise ValueError("--scenarios is for a task of your own")
        task, device = _analytic_task(arguments.task), _device(arguments)
        plan = imitation.Plan(
            updates=arguments.updates or task.imitation.updates,
            batch_size=arguments.batch_size or task.imitation.batch_size,
            width=arguments.width,
            seed=arguments.seed,
            validation_episodes=arguments.validation_episodes,
        )
        with _workers(arguments) as workers:
            budget = arguments.mean_budget
            pipeline.train(task, folder, plan, episodes or 500, budget, device, workers)
    print(f"Trained. Try: esm evaluate {arguments.task} --checkpoint {folder}")


def tune(arguments: Namespace) -> None:
    from esm_sim.evaluation import tuning

    task, methods = _analytic_task(arguments.task), arguments.methods
    if methods is None or methods == ["all"]:
        left_out = ATTENTION if methods is None else ()
        own = (m for m in TUNED_METHODS if METHODS[m].only_for in (None, task.name))
        methods = [method for method in own if method not in left_out]
    if others := [method for method in methods if method not in TUNED_METHODS]:
        raise ValueError(f"--methods: {others[0]} needs no tuning beyond `esm train`")
    device = _device(arguments)
    with _workers(arguments) as workers:
        tuning.tune(task, arguments.output, methods, arguments.episodes, device, workers)
    print(f"Tuned. Try: esm evaluate {task.name} --checkpoint {arguments.output} --methods all")


def _check_writable(path: Path) -> None:
    """Before the run, so that a mistyped path does not cost its results."""
    from esm_sim.evaluation.page import is_page

    if path.is_dir() or not next(p for p in path.absolute().parents if p.exists()).is_dir():
        raise ValueError(f"--report: cannot write a file at {path}")
    if path.exists() and path.stat().st_size and not is_page(path):
        raise ValueError(f"--report: {path} exists and is not an earlier report: choose another")


def evaluate(arguments: Namespace) -> None:
    from esm_sim.evaluation import results as evaluation
    from esm_sim.evaluation.table import format_table

    if arguments.ablations and not arguments.report:
        raise ValueError("--ablations adds to a page, so it needs --report")
    device = _own_device(arguments) if ":" in arguments.task else _device(arguments)
    source = _source(arguments, arguments.scenario)
    if getattr(source, "is_logged", False):
        raise ValueError(f"task {arguments.task!r} has no env, and a log has no test episodes")
    task, methods, logs, ablations = source.task, _methods(arguments, source), {}, {}
    if arguments.report:
        from esm_sim.evaluation import ablations as studies
        from esm_sim.evaluation.page import Log, write_page

        _check_writable(arguments.report)
        if arguments.ablations:
            path = studies.path_of(arguments.ablations, task)
            ablations = studies.load_ablations(path, task, {"backbone": source.fingerprint})
        in_maze = getattr(task, "policy", None) == "navigation"
        gated = (m for m in methods if METHODS[m].budget == "gate")
        logs = {method: Log(method, in_maze) for method in gated}
    with _workers(arguments) as workers:
        results = evaluation.evaluate(
            source,
            methods,
            seeds=arguments.seeds or task.test_seeds,
            episodes=arguments.episodes,
            latency_steps=arguments.latency_steps,
            fast=not arguments.eager,
            watchers=logs,
            device=device,
            workers=workers,
        )
    _show(arguments, results, format_table(task, results))
    if arguments.report:
        write_page(arguments.report, source, results, logs, ablations)
        _log.info("Wrote %s", arguments.report)


def ablate(arguments: Namespace) -> None:
    from esm_sim.evaluation import ablations

    if arguments.checkpoint and not arguments.task:
        raise ValueError("--checkpoint belongs to one task: name it")
    names, device = [arguments.task] if arguments.task else TASK_NAMES, _device(arguments)
    sources = [CheckpointSource(_analytic_task(name), arguments.checkpoint) for name in names]
    results, texts = {}, []
    with _workers(arguments) as workers:
        for name, source in zip(names, sources, strict=True):
            results[name] = ablations.ablate(
                source,
                arguments.output,
                episodes=arguments.episodes,
                tuning_episodes=arguments.tuning_episodes,
                device=device,
                workers=workers,
            )
            texts.append(ablations.format_ablations(source.task, results[name]))
    _show(arguments, results, "\n\n".join(texts))


def bench(arguments: Namespace) -> None:
    from esm_sim.evaluation import bench

    source = _source(arguments)
    results = bench.bench(
        source, _methods(arguments, source), arguments.steps, arguments.rate, arguments.cpu_time
    )
    _show(arguments, results, bench.format_bench(source.task.name, results))


def export(arguments: Namespace) -> None:
    require_folder(arguments.output)
    stream = _source(arguments).exportable(arguments.batch_size)
    stream.export(arguments.output, overwrite=arguments.overwrite)
    print(f"Exported. {arguments.output / 'example.cpp'} says how to build and check the package.")
