"""From a task to a repair: choose the site, tune it, and test it against the frozen policy."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import torch

from esm_sim.correction import tree
from esm_sim.devices import device_of
from esm_sim.methods.registry import MEAN_BUDGET
from esm_sim.policies.candidates import Candidate, PairedTrials
from esm_sim.policies.episodes import Condition, goal_metric
from esm_sim.policies.goal_search import GoalSearch
from esm_sim.policies.loss_search import LossSearch
from esm_sim.policies.preparation import UserTask, maker, prepared
from esm_sim.policies.repair import Repair
from esm_sim.policies.sites import Site, sites_of
from esm_sim.policies.task import Env, PolicyTask, check_env
from esm_sim.policies.verdict import CalibrationError, Comparison, format_figures
from esm_sim.seeds import Split
from esm_sim.training.gate import check_mean_budget
from esm_sim.workers import HERE, Workers

LOSS_EPISODES, GOAL_EPISODES = 50, 24  # in each trial
# Each rival is the same feedback, with the same tuning, at the site of this name.
RIVALS = {
    "output-correction": "output",
    "observation-correction": "observation",
    "command-pi": "command",
}
_FINALISTS = 2
_CLOSE = 0.9  # of the best site's gain: a second with more may overtake it once both are tuned
_LEAD = 0.05  # of the gain, by which another site must beat a model's own latent
_TEST_EPISODES, _TEST_EPISODES_EACH = 32, 24  # the fewest in all, and of each scenario
_SECOND_LOOK = 3  # times as many, where a gain is in doubt
Scenarios = Sequence[Env] | Mapping[str, Env]
_log = logging.getLogger(__name__)


class CalibrationWarning(UserWarning):
    """The repair passed its test, but the test leaves something open."""


def _conditions(task: UserTask, scenarios: Scenarios) -> Iterator[Condition]:
    if isinstance(scenarios, str) or not isinstance(scenarios, Sequence | Mapping):
        raise ValueError(f"scenarios must be a list or a dict, got {scenarios!r}")
    if scenarios and task.log is not None:
        raise ValueError("scenarios need an env: a log cannot respond")
    if isinstance(scenarios, Mapping):
        for name, env in scenarios.items():
            check_env(f"scenario {name!r}", env)
            yield Condition(name, maker(env))
        return
    for number, each in enumerate(scenarios, 1):
        check_env(name := f"scenario {number}", each)
        yield task.condition(each) if isinstance(each, str) else Condition(name, each)


class Calibrator:
    """One task's search, which the default repair and its rivals share. See `calibrate`."""

    def __init__(
        self,
        task: UserTask,
        *,
        episodes: int | None = None,
        mean_budget: float = MEAN_BUDGET,
        seed: int = 0,
        scenarios: Scenarios = (),
        workers: Workers = HERE,
    ) -> None:
        if not (episodes is None or (isinstance(episodes, Integral) and episodes >= 1)):
            raise ValueError(f"episodes must be 1 or more, got {episodes!r}")
        check_mean_budget("mean_budget", mean_budget)
        task = replace(task, conditions=(*task.conditions, *_conditions(task, scenarios)))
        count = episodes or (GOAL_EPISODES if task.given.goals else LOSS_EPISODES)
        if task.log is not None:
            count = min(count, len(task.log.early.ends))
        self.trials = PairedTrials(task, task.given.model, seed, max(count, len(task.conditions)))
        self._task, self._mean_budget, self._workers = task, mean_budget, workers
        self._tuned: dict[Site, Candidate | None] = {}

    @cached_property
    def sites(self) -> dict[str, Site]:
        given = self._task.given
        like = torch.zeros((), device=device_of(given.model))
        floats = [
            leaf for leaf in tree.leaves(given.model.initial_state(1)) if leaf.is_floating_point()
        ]
        observation = tree.batched("observation", self._task.example(1)[0], 1, (*floats, like)[0])
        found = sites_of(given.model, observation, with_latent=not given.goals)
        return {site.name: site for site in found}

    def repair(self, sites: Sequence[str] | None = None) -> Repair:
        """The best repair that passes its test."""
        tables = []
        for number, candidate in enumerate(self._finalists(sites)):
            comparison = self._test(candidate, number)
            figures, harms = comparison.figures(), list(comparison.harms(proven=True))
            if not comparison.is_better:
                harms.insert(0, "it is not significantly better")
            table = f"{self._title(candidate, comparison)}\n{format_figures(figures)}"
            if not harms:
                print(table, file=sys.stderr)
                notes = [*candidate.warnings, *self._open_questions(comparison)]
                return self._as_repair(candidate, {"test": figures, "warnings": notes})
            tables.append(f"{table}\nRefused: {'; '.join(harms)}.")
            tables += [f"Note: {note}." for note in self._open_questions(comparison)]
        cause = "\n".join(tables) or "No site of the policy moves the goals' measurements."
        raise CalibrationError(f"no repair beat the frozen policy without harm.\n{cause}")

    def rival(self, method: str) -> Repair:
        """It is tuned, and returned whatever harm it does."""
        name = RIVALS[method]
        site = self._command() if name == "command" else self.sites.get(name)
        if site is None or (candidate := self._tune(site)) is None:
            raise CalibrationError(f"{method} cannot be tuned: the {name} has no effect to use")
        return self._as_repair(candidate, {})

    @cached_property
    def _search(self) -> GoalSearch | LossSearch:
        if self._task.given.goals:
            return GoalSearch(self.trials, list(self.sites.values()), self._workers)
        return LossSearch(self.trials, self._mean_budget, self._workers)

    def _tune(self, site: Site) -> Candidate | None:
        if site not in self._tuned:
            self._tuned[site] = self._search.tune(site)
        return self._tuned[site]

    def _command(self) -> Site:
        command, whole = self._task.given.command, self.sites.get("observation")
        entries = range(whole.width)[command] if command and whole else range(0)
        if not entries or entries.step != 1:
            raise ValueError(f"command must be a slice within the observation, got {command}")
        return Site("command", "observation", entries.start, len(entries))

    def _finalists(self, names: Sequence[str] | None) -> Iterator[Candidate]:
        names = list(self.sites) if names is None else names
        if not names or not set(names) <= self.sites.keys():
            raise ValueError(f"sites must list some of {', '.join(self.sites)}; got {names!r}")
        merits = {}
        for site in map(self.sites.__getitem__, names):
            if (merit := self._search.screen(site)) is not None:
                merits[site] = merit + _LEAD * abs(merit) * (site.part == "latent")
        best = sorted(merits, key=lambda site: -merits[site])[:_FINALISTS]
        tuned = filter(None, map(self._tune, best))  # the second only if the first fails
        is_close = len(best) > 1 and merits[best[1]] >= _CLOSE * merits[best[0]]
        if not (self._task.given.goals and is_close):
            return tuned
        return iter(sorted(tuned, key=lambda candidate: -candidate.record["merit"]))

    def _test(self, candidate: Candidate, number: int) -> Comparison:
        """On episodes that no search has seen, and that `esm evaluate` does not use."""
        trials = self._search.trials
        task = replace(trials.task, held_out=True)
        make = partial(task.stream, candidate.model, candidate.settings, candidate.gate)
        if task.log is not None:
            return replace(trials, task=task, episodes=len(task.log.held_out.ends)).compare(make)
        least = max(trials.episodes, _TEST_EPISODES, _TEST_EPISODES_EACH * len(task.conditions))
        for look, count in enumerate((least, _SECOND_LOOK * least)):
            _log.info("Testing %s on %d fresh episodes.", candidate.site, count)
            seed = 2 * (_FINALISTS * trials.seed + number) + look
            fresh = replace(trials, episodes=count, seed=seed, split=Split.ACCEPTANCE)
            comparison = fresh.compare(make)
            if comparison.is_better or comparison.gain.mean <= 0 or comparison.harms(proven=True):
                break
        return comparison

    def _title(self, candidate: Candidate, comparison: Comparison) -> str:
        count = len(comparison.frozen["steps"])
        data = "held-out parts of the log" if self._task.log else "fresh paired episodes"
        title = f"Repair of {candidate.site}, on {count} {data}: p = {comparison.chance:.2g}"
        if "fit" not in candidate.record:
            return title
        fits = ", ".join(f"{fit:.2f}" for fit in candidate.record["fit"])
        return f"{title}\nHeld-out R² of its sensitivity: {fits}"

    def _open_questions(self, comparison: Comparison) -> Iterator[str]:
        frozen = comparison.frozen
        if self._task.log is not None:
            yield "closed-loop safety is untested: a log cannot show what a repair would lead to"
        if not (self._task.given.goals or comparison.repaired["budget"].any()):
            yield "the gate never opened within the mean budget: raise it, or use more episodes"
        never = "the frozen policy never {} in calibration: add a scenario in which it does"
        if self._task.instruments.reports_violations and not frozen["violations"].any():
            yield never.format("had a violation")
        for goal in self._task.given.goals:
            if goal.is_limit and not (frozen[goal_metric(goal).record] > 0).any():
                yield never.format(f"broke the limit on {goal.measured!r}")

    def _as_repair(self, candidate: Candidate, test: dict[str, Any]) -> Repair:
        record = {"site": candidate.site, **candidate.record, **test}
        return Repair(
            candidate.model,
            self._task.objective,
            candidate.settings,
            candidate.gate,
            example=self._task.sample(),
            bounds=self._task.bounds,
            record=record,
        )


def calibrate(
    task: PolicyTask,
    *,
    episodes: int | None = None,
    mean_budget: float = MEAN_BUDGET,
    seed: int = 0,
    scenarios: Scenarios = (),
    sites: Sequence[str] | None = None,
) -> Repair:
    """Find what to repair and how, and print frozen beside repaired on fresh episodes, to stderr.

    Args:
        episodes: in each trial: by default 24 for goals and 50 for a loss. A log with fewer gives
            all that it has.
        mean_budget: for a loss, the most microsteps a step that the gate may average.
        scenarios: faults to tune and test on, beside the task's own `env`: names of the task's
            scenarios, functions that make an environment, or a dict of those by name. For goals,
            the default is a random steady bias of the observation, and one of the output.
        sites: the names of the sites to try, such as "state.0" or "output". The default is all.

    Raises:
        CalibrationError: no repair was significantly better than the frozen policy with no guard
            made worse. Its message holds the table.
        ValueError: the loss does not depend on the state, is not differentiable, or is always 0.
    """
    calibrator = Calibrator(
        prepared(task, "task"),
        episodes=episodes,
        mean_budget=mean_budget,
        seed=seed,
        scenarios=scenarios,
    )
    repair = calibrator.repair(sites)
    for warning in repair.record["warnings"]:
        warnings.warn(warning, CalibrationWarning, stacklevel=2)
    return repair
