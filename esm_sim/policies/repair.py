"""A calibrated repair of a user's policy."""

from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from esm_sim import storage
from esm_sim.correction import Gate, Model, Objective, Settings, Stream
from esm_sim.methods.registry import MEAN_BUDGET
from esm_sim.policies.task import PolicyTask, prepared
from esm_sim.tasks.task import Task
from esm_sim.training import calibration
from esm_sim.training.files import MethodFiles
from esm_sim.training.gate import check_mean_budget, train_gate
from esm_sim.training.trials import Trials

EPISODES = 50  # in each trial


def fingerprint(model: Model) -> str:
    """The checksum of the weights that the model shows through `state_dict`, if any."""
    return storage.fingerprint(getattr(model, "state_dict", dict)())


@dataclass(frozen=True)
class Repair:
    """Settings and a gate, with the model and the objective that they were fitted to."""

    model: Model
    objective: Objective
    settings: Settings
    gate: Gate

    def stream(self, **options: Any) -> Stream:
        """A new stream. The options are `Stream`'s, such as `batch_size` and `deadline_ms`."""
        return Stream(self.model, self.objective, self.settings, self.gate, **options)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `esm.json` and `esm-gate.safetensors`. The model and the objective stay yours."""
        files = MethodFiles(Path(folder), "esm", fingerprint(self.model))
        files.save_gate(self.gate, {})
        files.save_settings(self.settings, {})

    @classmethod
    def load(cls, folder: str | PathLike[str], model: Model, objective: Objective) -> "Repair":
        """Raises `CheckpointError` if a file is missing or damaged, or the weights have changed."""
        files = MethodFiles(Path(folder), "esm", fingerprint(model))
        return cls(model, objective, files.load_settings()[0], files.load_gate()[0])


def trials_of(given: PolicyTask, task: Task, seed: int, episodes: int) -> Trials:
    """A log with fewer episodes gives all that it has."""
    count = episodes if given.episodes is None else min(episodes, len(given.episodes))
    return Trials(task, given.model, seed, count)


def fit(trials: Trials, method: str, mean_budget: float) -> tuple[Settings, Gate]:
    settings, record = calibration.calibrate(trials, method)
    return settings, train_gate(trials, settings, record["median_loss"], mean_budget)[0]


def calibrate(
    task: PolicyTask, *, episodes: int = EPISODES, mean_budget: float = MEAN_BUDGET, seed: int = 0
) -> Repair:
    """Choose the damping and the radii, and train the gate, in about twenty closed-loop trials.

    Args:
        episodes: in each trial. A log with fewer gives all that it has.
        mean_budget: the most microsteps a step that the gate may average.

    Raises:
        ValueError: the loss does not depend on the state, is not differentiable, or is always 0.
    """
    if not (isinstance(episodes, Integral) and episodes >= 1):
        raise ValueError(f"episodes must be 1 or more, got {episodes!r}")
    check_mean_budget("mean_budget", mean_budget)
    trials = trials_of(task, prepared(task, "task"), seed, episodes)
    return Repair(task.model, task.objective, *fit(trials, "esm", mean_budget))
