"""Closed-loop runs on a fixed set of episodes, and the one score that all tuning uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from esm_sim.correction import Model, Settings, Stream
from esm_sim.correction.repair import Budget
from esm_sim.evaluation.rollout import Step, roll_out
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Task


@dataclass(frozen=True)
class Trials:
    task: Task
    model: Model
    seed: int
    episodes: int
    split: Split = Split.VALIDATION

    def score(
        self, settings: Settings, budget: Budget, watch: Callable[[Step], object] | None = None
    ) -> dict[str, float]:
        """The score is the success in percent, less a tenth of the violations per 1,000 steps."""
        seeds = episode_seeds(self.split, self.seed, range(self.episodes))
        make_stream = partial(Stream, self.model, self.task.objective, settings, budget)
        episodes = roll_out(self.task, make_stream, seeds, watch)
        steps = int(episodes["steps"].sum())
        success = 100 * float(episodes["is_success"].mean())
        violations = 1000 * int(episodes["violations"].sum()) / steps
        return {
            "success": success,
            "violations": violations,
            "mean_k": int(episodes["budget"].sum()) / steps,
            "score": success - 0.1 * violations,
        }


def describe(result: dict[str, float]) -> str:
    return "success {success:.1f}%, {violations:.1f} violations/1000, mean K {mean_k:.2f}".format(
        **result
    )
