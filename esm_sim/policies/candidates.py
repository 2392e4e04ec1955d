"""Trials of a user's task, each judged against the frozen policy on the same episodes."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from esm_sim.correction import Gate, Model, Settings
from esm_sim.correction.controller import ControllerFactory
from esm_sim.policies.preparation import UserTask
from esm_sim.policies.verdict import Comparison
from esm_sim.rollout import Watcher, roll_out
from esm_sim.tasks.task import Episodes
from esm_sim.training.trials import Trials, summary


class Candidate(NamedTuple):
    """A tuned repair that has yet to pass its test."""

    site: str
    model: Model
    settings: Settings
    gate: Gate
    record: dict[str, Any]  # what the search found
    warnings: tuple[str, ...] = ()


def edge_warning(radius: float, is_largest: bool) -> str:
    end, risk = ("largest", "a looser") if is_largest else ("smallest", "a tighter")
    return (
        f"the chosen radius, {radius:.3g}, is the {end} that was tried, so {risk} one may be "
        "better; calibrate on scenarios as hard as those that you expect"
    )


@dataclass(frozen=True)
class PairedTrials(Trials):
    """Its score is the gain over the frozen policy, and is negative for a repair that does harm."""

    task: UserTask

    @cached_property
    def frozen(self) -> Episodes:
        make = partial(self.task.stream, self.task.given.model, Settings.paper(), 0)
        return roll_out(self.task, make, self.seeds)

    def compare(self, make: ControllerFactory, watch: Watcher | None = None) -> Comparison:
        return Comparison(self.task, self.frozen, roll_out(self.task, make, self.seeds, watch))

    def run(self, make: ControllerFactory, watch: Watcher | None = None) -> dict[str, float]:
        comparison = self.compare(make, watch)
        return summary(comparison.repaired) | {"score": comparison.merit()}
