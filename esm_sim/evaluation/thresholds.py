"""How much trouble each rule of escalation bears: what ordinary successful episodes show."""

from dataclasses import replace
from functools import partial

import numpy as np

from esm_sim.correction.tree import on_host
from esm_sim.methods.baselines import RULE_NAMES, rules_from
from esm_sim.methods.planners.planner import Parameters
from esm_sim.methods.source import CheckpointSource
from esm_sim.rollout import Step, roll_out
from esm_sim.training.trials import Trials

_QUIET_SHARE = 0.99  # of successful episodes, for each of the four rules
_USUAL_LOSS = 0.95  # of their steps
_LEAST_PATIENCE = 3


def choose_thresholds(source: CheckpointSource, trials: Trials) -> tuple[Parameters, list[dict]]:
    """Each patience is just over the count that 99% of successful episodes stay under."""
    trials = replace(trials, episodes=2 * trials.episodes)  # a 99th percentile needs many
    seeds = trials.seeds
    steps: list[Step] = []

    def note(step: Step) -> None:
        steps.append(step._replace(report=replace(step.report, _cores=None), context=None))

    good = roll_out(trials.task, partial(source.stream, "esm"), seeds, note)["is_success"]
    ordinary = good if good.any() else ~good
    left = [on_host(s.report.loss - s.report.decrease)[ordinary[s.episodes]] for s in steps]
    parameters = {"loss": float(np.quantile(np.concatenate(left), _USUAL_LOSS))}
    rules = rules_from(parameters | dict.fromkeys(RULE_NAMES, 1.0))
    for name in RULE_NAMES:
        counts, peaks = np.zeros((2, len(seeds)))
        for step in steps:
            change = 2 * on_host(rules[name].sign(step.report)) - 1
            counts[step.episodes] = (counts[step.episodes] + change).clip(min=0)
            peaks = np.maximum(peaks, counts)
        usual = int(np.quantile(peaks[ordinary], _QUIET_SHARE, method="higher"))
        parameters[name] = max(usual + 1, _LEAST_PATIENCE)
    return parameters, [{"episodes": len(seeds), "successes": int(good.sum())}]
