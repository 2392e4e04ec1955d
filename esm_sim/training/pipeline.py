"""`esm train`: imitation, then each rule's calibration and gate. Finished stages are skipped."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from esm_sim.correction import Settings
from esm_sim.models.files import load_backbone
from esm_sim.rule_files import RULES, RuleFiles
from esm_sim.storage import reading
from esm_sim.tasks.task import ShippedTask
from esm_sim.training.calibration import calibrate
from esm_sim.training.gating import train_gate
from esm_sim.training.imitation import Plan, train_backbone
from esm_sim.training.trials import Trials

_log = logging.getLogger(__name__)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"output {folder} exists and is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise ValueError(
            f"another `esm train`, `tune` or `ablate` is writing to {folder}"
        ) from None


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


def fit_rule(files: RuleFiles, trials: Trials, mean_budget: float) -> None:
    """Calibrate a rule and train its gate, unless its files are up to date."""
    inputs: dict[str, Any] = {"seed": trials.seed, "episodes": trials.episodes}
    if not is_done(files.settings_path, files.load_settings, inputs):
        _log.info("Calibrating %s.", files.rule)
        settings, record = calibrate(trials, files.rule)
        files.save_settings(settings, {"inputs": inputs, **record})
    settings, record = files.load_settings()
    with reading(files.settings_path):
        median_loss = float(record["median_loss"])
    inputs |= {"settings": asdict(settings), "mean_budget": mean_budget}
    if not is_done(files.gate_path, files.load_gate, inputs):
        gate, record = train_gate(trials, settings, median_loss, mean_budget)
        files.save_gate(gate, {"inputs": inputs, **record})


def train(task: ShippedTask, folder: Path, plan: Plan, episodes: int, mean_budget: float) -> None:
    """Make or finish a checkpoint. `episodes` is the size of each calibration trial."""
    with writing_to(folder):
        train_backbone(task, folder, plan)
        backbone, record = load_backbone(folder)
        trials = Trials(task, backbone, plan.seed, episodes)
        for rule in RULES:
            fit_rule(RuleFiles(folder, rule, record["sha256"]), trials, mean_budget)
