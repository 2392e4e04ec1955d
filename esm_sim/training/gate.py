"""Training of a task's gate on closed-loop rollouts, and the choice of its quantile."""

import logging
from dataclasses import replace
from typing import Any

from esm_sim.correction import Gate, Settings
from esm_sim.correction.gate_training import Recorder, fit_gate, price_for, scale_temperature
from esm_sim.seeds import Split
from esm_sim.training.calibration import MOST_MICROSTEPS, LossThreshold
from esm_sim.training.trials import Trials, describe

_QUANTILES = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.3, 0.1, 0.0)  # the last never opens
_CANDIDATES = 3
# Shares of the allowed mean budget: for the labels, and for validation, which leaves a margin.
_LABEL_SHARE, _VALIDATION_SHARE = 0.7, 0.92
_log = logging.getLogger(__name__)


def check_mean_budget(name: str, value: float) -> None:
    if not 0 < value <= MOST_MICROSTEPS:
        raise ValueError(f"{name} must be above 0 and at most {MOST_MICROSTEPS}, got {value}")


def _choose_quantile(
    trials: Trials, settings: Settings, gate: Gate, mean_budget: float
) -> list[dict[str, float]]:
    """Set the best of the three highest quantiles that keep the budget; return all results."""
    results, affordable = [], []
    for gate.quantile in _QUANTILES:
        result = {"quantile": gate.quantile, **trials.score(settings, gate)}
        _log.info("Gate quantile %.2f: %s", gate.quantile, describe(result))
        results.append(result)
        if result["mean_k"] <= _VALIDATION_SHARE * mean_budget:
            affordable.append(result)
        if len(affordable) == _CANDIDATES:
            break
    price = 1.0 if "success" in results[0] else 0.0  # of a microstep; a return has no known scale
    gate.quantile = max(affordable, key=lambda r: r["score"] - price * r["mean_k"])["quantile"]
    return results


def train_gate(
    trials: Trials,
    settings: Settings,
    median_loss: float,
    mean_budget: float,
    *,
    most_microsteps: int = MOST_MICROSTEPS,
    gradients: bool = True,
    closed_loop: bool = True,
    share: float = 1.0,
) -> tuple[Gate, dict[str, Any]]:
    """Fit a gate on training episodes: first under a loss threshold, then under its own control.

    Without `closed_loop`, every state comes from the frozen policy, as in section 7. `share` is
    that of the best decrease which a label must reach; section 7 takes 0.9.
    """
    start = LossThreshold(median_loss, most_microsteps) if closed_loop else 0
    recorder = Recorder(most_microsteps, start, gradients)
    few = replace(trials, episodes=(trials.episodes + 1) // 2)
    for round_ in range(2):
        _log.info("Labelling states for the gate, round %d of 2.", round_ + 1)
        replace(few, split=Split.TRAINING, seed=trials.seed + round_).score(settings, recorder)
        examples = recorder.examples()
        price = price_for(examples.decreases, _LABEL_SHARE * mean_budget, share)
        gate = fit_gate(examples, price, trials.seed, gradients, share)
        recorder.behaviour = gate if closed_loop else 0
    held_out = Recorder(most_microsteps, recorder.behaviour, gradients)
    replace(few, episodes=(few.episodes + 1) // 2).score(settings, held_out)
    scale_temperature(gate, held_out.examples(), price, share)
    results = _choose_quantile(trials, settings, gate, mean_budget)
    return gate, {"price": price, "states": len(examples.features), "trials": results}
