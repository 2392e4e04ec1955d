"""Closed-loop runs on a fixed set of episodes, and the one score that all tuning uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from esm_sim.correction import Model, Settings
from esm_sim.correction.controller import ControllerFactory
from esm_sim.correction.subproblem import Budget
from esm_sim.rollout import Watcher, roll_out
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Episodes, Task

VIOLATION_PRICE = 0.1  # of one in 1,000 steps, in points of success


@dataclass(frozen=True)
class Trials:
    task: Task
    model: Model
    seed: int
    episodes: int
    split: Split = Split.VALIDATION
    options: Mapping[str, Any] = field(default_factory=dict)  # for the task's `stream`

    @property
    def seeds(self) -> list[int]:
        return episode_seeds(self.split, self.seed, range(self.episodes))

    def score(
        self, settings: Settings, budget: Budget, watch: Watcher | None = None, **options: Any
    ) -> dict[str, float]:
        options = {**self.options, **options}
        return self.run(partial(self.task.stream, self.model, settings, budget, **options), watch)

    def run(self, make: ControllerFactory, watch: Watcher | None = None) -> dict[str, float]:
        """The score is the success in percent, less a tenth of the violations per 1,000 steps."""
        result = summary(roll_out(self.task, make, self.seeds, watch))
        return result | {"score": result["success"] - VIOLATION_PRICE * result["violations"]}


def summary(episodes: Episodes) -> dict[str, float]:
    steps = int(episodes["steps"].sum())
    mean_k = int(episodes["budget"].sum()) / steps
    if "is_success" not in episodes:
        return {"mean_k": mean_k}
    success = 100 * float(episodes["is_success"].mean())
    violations = 1000 * int(episodes["violations"].sum()) / steps
    return {"success": success, "violations": violations, "mean_k": mean_k}


def describe(result: dict[str, float]) -> str:
    outcome = "success {success:.1f}%, {violations:.1f} violations/1000"
    outcome = outcome if "success" in result else "gain {score:.4g}"
    return f"{outcome}, mean K {{mean_k:.2f}}".format(**result)
