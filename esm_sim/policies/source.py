"""A user's `module:factory`, as the `esm` command runs it."""

import importlib.util
import logging
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from esm_sim.correction import Settings, Stream
from esm_sim.devices import placed
from esm_sim.evaluation import results
from esm_sim.evaluation.table import format_table
from esm_sim.methods.registry import DEFAULT_METHODS, MEAN_BUDGET, METHODS, get_method
from esm_sim.policies.calibration import RIVALS, Calibrator
from esm_sim.policies.preparation import prepared
from esm_sim.policies.repair import Repair, fingerprint
from esm_sim.policies.task import PolicyTask
from esm_sim.policies.verdict import CalibrationError
from esm_sim.storage import writing_to
from esm_sim.training import calibration
from esm_sim.training.files import MethodFiles
from esm_sim.training.gate import train_gate
from esm_sim.training.pipeline import fit_repair
from esm_sim.workers import Workers

_log = logging.getLogger(__name__)


def _folder_of(checkpoint: Path, method: str) -> Path:
    """Each rival is a saved repair of its own."""
    return checkpoint / method if method in RIVALS else checkpoint


class UserSource:
    """Takes each repair from `folder`, or else from the task's own, or else calibrates it."""

    def __init__(
        self,
        given: PolicyTask,
        name: str,
        folder: Path | None = None,
        scenario: str | None = None,
    ) -> None:
        self._given, self._folder, self._unfaulted = given, folder, prepared(given, name)
        self.task = self._unfaulted if scenario is None else self._unfaulted.under(scenario)
        self.model, self.fingerprint = given.model, fingerprint(given.model)
        self.is_logged = given.episodes is not None
        self._repairs = {"esm": given.repair} if given.repair and folder is None else {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_calibrator"}

    def train(
        self,
        folder: Path,
        *,
        seed: int,
        episodes: int | None,
        mean_budget: float,
        scenarios: Sequence[str],
        device: torch.device | None,
        workers: Workers,
    ) -> None:
        """Calibrate the repair and its rivals, but for those that are up to date."""
        options: dict[str, Any] = {"seed": seed, "episodes": episodes, "mean_budget": mean_budget}
        calibrator = Calibrator(self._unfaulted, scenarios=scenarios, workers=workers, **options)
        inputs = options | {"scenarios": list(scenarios)}
        with writing_to(folder), placed(self.model, device):
            for method in ("esm", *self._rivals()):
                place = _folder_of(folder, method)
                if (place / "esm.json").exists() and self._load(place).record.get(
                    "inputs"
                ) == inputs:
                    _log.info("%s is up to date.", method)
                    continue
                try:
                    repair = _calibrated(calibrator, method)
                except CalibrationError as error:
                    if method == "esm":
                        raise
                    _log.info("%s", error)
                else:
                    replace(repair, record={"inputs": inputs, **repair.record}).save(place)
            if not self._given.goals:
                files = MethodFiles(folder, "euclidean", self.fingerprint)
                fit_repair(files, calibrator.trials, mean_budget, workers)

    def available(self) -> list[str]:
        return [*self._streams(), *self._tunable_rivals()]

    def default_methods(self) -> list[str]:
        return [*(m for m in DEFAULT_METHODS if m in self._streams()), *self._tunable_rivals()]

    def settings(self, method: str) -> Settings:
        repair = self.repair_behind(method)
        return Settings.paper() if repair is None else repair.settings

    def site(self, method: str) -> str | None:
        """What the method repairs."""
        repair = self.repair_behind(method)
        return None if repair is None else repair.record.get("site", "latent")

    def stream(self, method: str, *, batch_size: int = 1, **options: Any) -> Stream:
        repair, budget = self.repair_behind(method), get_method(method).budget
        is_gated = budget == "gate" or method in RIVALS
        return self.task.stream(
            self.model if repair is None else repair.model,
            self.settings(method),
            repair.gate if repair and is_gated else int(budget),
            batch_size=batch_size,
            example=self.task.example(batch_size)
            if batch_size == 1 or options.get("compile")
            else None,
            **options,
        )

    def exportable(self, batch_size: int) -> Stream:
        """The compiled stream of `esm`, whose `step` repairs before it acts."""
        repair = self._repair("esm")
        repair = replace(
            repair,
            example=repair.example or self.task.sample(),
            bounds=repair.bounds or self.task.bounds,
        )
        return repair.stream(batch_size=batch_size, compile=True)

    def controller(self, method: str, *, batch_size: int = 1, fast: bool = True) -> Stream:
        return self.stream(method, batch_size=batch_size)

    def _streams(self) -> list[str]:
        if self._given.goals:
            return ["frozen", "esm"]
        return [name for name, method in METHODS.items() if not method.tuned and name not in RIVALS]

    def _rivals(self) -> list[str]:
        names = [] if self.is_logged else list(RIVALS)
        return [name for name in names if RIVALS[name] != "command" or self._given.command]

    def _tunable_rivals(self) -> list[str]:
        self._repair("esm")  # first, as a refusal makes the rivals needless
        names = []
        for name in self._rivals():
            try:
                self._repair(name)
            except CalibrationError as error:
                _log.info("%s", error)
            else:
                names.append(name)
        return names

    def repair_behind(self, method: str) -> Repair | None:
        owner = method if method in RIVALS else get_method(method).calibration
        if method not in (known := [*self._streams(), *self._rivals()]):
            raise ValueError(f"this task of your own has the methods {', '.join(known)}")
        return None if owner is None else self._repair(owner)

    def _repair(self, owner: str) -> Repair:
        if owner not in self._repairs:
            self._repairs[owner] = self._saved(owner) or self._new(owner)
        return self._repairs[owner]

    def _saved(self, owner: str) -> Repair | None:
        if self._folder is None:
            return None
        if owner == "euclidean":
            self._repair("esm")  # which checks that the folder is this policy's
            files = MethodFiles(self._folder, owner, self.fingerprint)
            if not files.settings_path.exists():
                return None
            settings, gate = files.load_settings()[0], files.load_gate()[0]
            return Repair(self.model, self.task.objective, settings, gate)
        place = _folder_of(self._folder, owner)
        return self._load(place) if owner == "esm" or place.exists() else None

    def _load(self, folder: Path) -> Repair:
        return Repair.load(folder, self.model, self._given.objective)

    def _new(self, owner: str) -> Repair:
        _log.info("Calibrating %s. `esm train %s -o DIR` would keep it.", owner, self.task.name)
        if owner != "euclidean":
            return _calibrated(self._calibrator, owner)
        trials = self._calibrator.trials
        settings, record = calibration.calibrate(trials, owner)
        gate = train_gate(trials, settings, record["median_loss"], MEAN_BUDGET)[0]
        return Repair(self.model, self.task.objective, settings, gate)

    @cached_property
    def _calibrator(self) -> Calibrator:
        """It never sees the scenario that is being evaluated."""
        return Calibrator(self._unfaulted)


def _calibrated(calibrator: Calibrator, method: str) -> Repair:
    if method in RIVALS:
        _log.info("Tuning %s.", method)
        return calibrator.rival(method)
    repair = calibrator.repair()
    for warning in repair.record["warnings"]:
        _log.warning("Warning: %s.", warning)
    return repair


def module_name(task: str) -> str:
    """The name in `sys.modules` of the task's module, once `open_source` has imported it."""
    place = task.rpartition(":")[0]
    return f"esm_task_{Path(place).stem}" if place.endswith(".py") else place


def _imported(task: str) -> ModuleType:
    """A file imports from its own folder, as a script does; a module, from the current one."""
    place, name = task.rpartition(":")[0], module_name(task)
    path = Path(place).expanduser().resolve()
    if (folder := str(Path.cwd() if name == place else path.parent)) not in sys.path:
        sys.path.insert(0, folder)
    if name == place:
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def open_source(name: str, folder: Path | None = None, scenario: str | None = None) -> UserSource:
    """Import the module or the file, call its factory and check the result."""
    place, _, factory = name.rpartition(":")
    is_module = all(part.isidentifier() for part in place.split("."))
    if not ((is_module or place.endswith(".py")) and factory.isidentifier()):
        raise ValueError(f"task {name!r} must look like package.module:factory or file.py:factory")
    try:
        task = getattr(_imported(name), factory)()
        if not isinstance(task, PolicyTask):
            raise TypeError(f"the factory must return a PolicyTask, got {type(task).__name__}")
        return UserSource(task, name, folder, scenario)
    except Exception as error:  # it is the user's code, which can raise anything
        places = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == module_name(name)
        ]
        cause = f"{type(error).__name__}: {error}{''.join(places[-1:])}"
        raise ValueError(f"task {name!r}: {cause}") from error


def evaluate(
    task: PolicyTask,
    *,
    episodes: int = 20,
    scenario: str | None = None,
    methods: Sequence[str] = ("frozen", "esm"),
) -> str:
    """The table of `esm evaluate`, on that many episodes of each of five seeds."""
    if task.env is None or episodes < 1:
        raise ValueError("evaluate needs a task with an env, and episodes of 1 or more")
    name = task.env if isinstance(task.env, str) else "task"
    source = UserSource(task, name, scenario=scenario)
    figures = results.evaluate(source, methods, source.task.test_seeds, episodes, 0)
    return format_table(source.task, figures)
