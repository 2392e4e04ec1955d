"""A user's `module:factory`, as the `esm` command runs it."""

import importlib
import logging
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from esm_sim.correction import Gate, Settings, Stream
from esm_sim.evaluation import results
from esm_sim.evaluation.table import format_table
from esm_sim.methods.registry import MEAN_BUDGET, METHODS, get_method
from esm_sim.policies.repair import EPISODES, fingerprint, fit, trials_of
from esm_sim.policies.task import PolicyTask, prepared
from esm_sim.storage import writing_to
from esm_sim.training.files import MethodFiles
from esm_sim.training.pipeline import fit_repairs
from esm_sim.workers import Workers

_log = logging.getLogger(__name__)


class UserSource:
    """Takes each calibration from `folder`, or else from the task's own repair, or makes it."""

    def __init__(self, given: PolicyTask, name: str, folder: Path | None = None) -> None:
        self._given, self._folder = given, folder
        self.task, self.model = prepared(self._given, name), self._given.model
        self.fingerprint, self.is_logged = fingerprint(self.model), self._given.episodes is not None
        self._calibrations: dict[str, tuple[Settings, Gate]] = {}
        if folder is None and (repair := self._given.repair):
            self._calibrations["esm"] = repair.settings, repair.gate

    def train(
        self,
        folder: Path,
        seed: int,
        episodes: int | None,
        mean_budget: float,
        device: torch.device | None,
        workers: Workers,
    ) -> None:
        trials = trials_of(self._given, self.task, seed, episodes or EPISODES)
        with writing_to(folder):
            fit_repairs(folder, self.fingerprint, trials, mean_budget, device, workers)

    def available(self) -> list[str]:
        return [name for name, method in METHODS.items() if not method.tuned]

    def settings(self, method: str) -> Settings:
        calibration = METHODS[method].calibration
        return Settings.paper() if calibration is None else self._calibration(calibration)[0]

    def stream(self, method: str, *, batch_size: int = 1, **options: Any) -> Stream:
        if get_method(method).tuned:
            raise ValueError(f"a task of your own has the methods {', '.join(self.available())}")
        calibration, fixed = METHODS[method].calibration, METHODS[method].budget
        budget = self._calibration(str(calibration))[1] if fixed == "gate" else fixed
        example = self.task.example(1) if batch_size == 1 else None
        return self.task.stream(
            self.model,
            self.settings(method),
            budget,
            batch_size=batch_size,
            example=example,
            **options,
        )

    def controller(self, method: str, *, batch_size: int = 1, fast: bool = True) -> Stream:
        return self.stream(method, batch_size=batch_size)

    def _calibration(self, calibration: str) -> tuple[Settings, Gate]:
        if calibration not in self._calibrations and self._folder is not None:
            files = MethodFiles(self._folder, calibration, self.fingerprint)
            self._calibrations[calibration] = files.load_settings()[0], files.load_gate()[0]
        if calibration not in self._calibrations:
            _log.info(
                "Calibrating %s. `esm train %s -o DIR` would keep it.", calibration, self.task.name
            )
            trials = trials_of(self._given, self.task, 0, EPISODES)
            self._calibrations[calibration] = fit(trials, calibration, MEAN_BUDGET)
        return self._calibrations[calibration]


def open_source(name: str, folder: Path | None = None) -> UserSource:
    """Import the module, from the current folder too, call its factory and check the result."""
    module, _, factory = name.partition(":")
    if not (all(part.isidentifier() for part in module.split(".")) and factory.isidentifier()):
        raise ValueError(f"task {name!r} must look like package.module:factory")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        task = getattr(importlib.import_module(module), factory)()
        if not isinstance(task, PolicyTask):
            raise TypeError(f"the factory must return a PolicyTask, got {type(task).__name__}")
        return UserSource(task, name, folder)
    except Exception as error:  # it is the user's code, which can raise anything
        places = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == module
        ]
        cause = f"{type(error).__name__}: {error}{''.join(places[-1:])}"
        raise ValueError(f"task {name!r}: {cause}") from error


def evaluate(task: PolicyTask, *, episodes: int = 20) -> str:
    """The table of `esm evaluate` for `frozen` and `esm`, on that many episodes of five seeds."""
    if task.env is None or episodes < 1:
        raise ValueError("evaluate needs a task with an env, and episodes of 1 or more")
    source = UserSource(task, task.env if isinstance(task.env, str) else "task")
    figures = results.evaluate(source, ("frozen", "esm"), source.task.test_seeds, episodes, 0)
    return format_table(source.task, figures)
