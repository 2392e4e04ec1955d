"""`esm train`: imitation, then each method's calibration and gate. Finished stages are skipped."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from esm_sim.correction import Settings
from esm_sim.devices import placed
from esm_sim.models.files import load_backbone
from esm_sim.storage import reading, writing_to
from esm_sim.tasks.task import ShippedTask
from esm_sim.training.calibration import calibrate
from esm_sim.training.files import TRAINED, MethodFiles
from esm_sim.training.gate import train_gate
from esm_sim.training.imitation import Plan, train_backbone
from esm_sim.training.trials import Trials
from esm_sim.workers import HERE, Workers

_log = logging.getLogger(__name__)


def is_done(path: Path, load: Callable[[], tuple[Any, dict]], inputs: dict[str, Any]) -> bool:
    if not path.exists():
        return False
    with reading(path):
        stored = dict(load()[1].get("inputs", {}))
        if "settings" in stored:  # an older release had fewer
            stored["settings"] = asdict(Settings(**stored["settings"]))
    if stored == inputs:
        _log.info("%s is up to date.", path)
    return stored == inputs


def fit_repair(
    files: MethodFiles, trials: Trials, mean_budget: float, workers: Workers = HERE
) -> None:
    """Calibrate a method and train its gate, unless its files are up to date."""
    inputs: dict[str, Any] = {"seed": trials.seed, "episodes": trials.episodes}
    if not is_done(files.settings_path, files.load_settings, inputs):
        _log.info("Calibrating %s.", files.method)
        settings, record = calibrate(trials, files.method, workers)
        files.save_settings(settings, {"inputs": inputs, **record})
    settings, record = files.load_settings()
    with reading(files.settings_path):
        median_loss = float(record["median_loss"])
    inputs |= {"settings": asdict(settings), "mean_budget": mean_budget}
    if not is_done(files.gate_path, files.load_gate, inputs):
        gate, record = train_gate(trials, settings, median_loss, mean_budget)
        files.save_gate(gate, {"inputs": inputs, **record})


def fit_repairs(
    folder: Path,
    backbone: str,
    trials: Trials,
    mean_budget: float,
    device: torch.device | None,
    workers: Workers,
) -> None:
    """The methods of `esm train`, for the model whose checksum is `backbone`."""
    with placed(trials.model, device):
        for method in TRAINED:
            fit_repair(MethodFiles(folder, method, backbone), trials, mean_budget, workers)


def train(
    task: ShippedTask,
    folder: Path,
    plan: Plan,
    episodes: int,
    mean_budget: float,
    device: torch.device,
    workers: Workers,
) -> None:
    """Make or finish a checkpoint. `episodes` is the size of each calibration trial."""
    with writing_to(folder):
        train_backbone(task, folder, plan, device)
        backbone, record = load_backbone(folder)
        trials = Trials(task, backbone, plan.seed, episodes)
        fit_repairs(folder, record["sha256"], trials, mean_budget, device, workers)
