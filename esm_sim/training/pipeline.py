"""`esm train`: imitation, then each rule's calibration and gate. Finished stages are skipped."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from esm_sim.models.files import load_backbone
from esm_sim.rule_files import RULES, RuleFiles
from esm_sim.storage import reading
from esm_sim.tasks.task import Task
from esm_sim.training.calibration import calibrate
from esm_sim.training.gating import train_gate
from esm_sim.training.imitation import Plan, train_backbone
from esm_sim.training.trials import Trials

_log = logging.getLogger(__name__)


def _is_done(path: Path, load: Callable[[], tuple[Any, dict]], inputs: dict[str, Any]) -> bool:
    if path.exists() and load()[1].get("inputs") == inputs:
        _log.info("%s is up to date.", path)
        return True
    return False


def _fit_rule(files: RuleFiles, trials: Trials, mean_budget: float) -> None:
    inputs: dict[str, Any] = {"seed": trials.seed, "episodes": trials.episodes}
    if not _is_done(files.settings_path, files.load_settings, inputs):
        _log.info("Calibrating %s.", files.rule)
        settings, record = calibrate(trials, RULES[files.rule])
        files.save_settings(settings, {"inputs": inputs, **record})
    settings, record = files.load_settings()
    with reading(files.settings_path):
        median_loss = float(record["median_loss"])
    inputs |= {"settings": asdict(settings), "mean_budget": mean_budget}
    if not _is_done(files.gate_path, files.load_gate, inputs):
        gate, record = train_gate(trials, settings, median_loss, mean_budget)
        files.save_gate(gate, {"inputs": inputs, **record})


def train(task: Task, folder: Path, plan: Plan, episodes: int, mean_budget: float) -> None:
    """Make or finish a checkpoint. `episodes` is the size of each calibration trial."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"output {folder} exists and is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            train_backbone(task, folder, plan)
            backbone, record = load_backbone(folder)
            trials = Trials(task, backbone, plan.seed, episodes)
            for rule in RULES:
                _fit_rule(RuleFiles(folder, rule, record["sha256"]), trials, mean_budget)
    except filelock.Timeout:
        raise ValueError(f"another `esm train` is writing to {folder}") from None
