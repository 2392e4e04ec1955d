"""Whether the paper's guarantees hold on real decoding of sentences that training never saw.

The model was trained to predict that V falls, so its own predictions prove nothing.
"""

import math
import warnings
from typing import Any

import torch
from numpy.typing import ArrayLike
from scipy import stats
from torch import Tensor

from paec_control.controllers.paper import actions
from paec_control.controllers.paper.losses import excess
from paec_control.controllers.paper.networks import Dynamics
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.planner import Planner
from paec_control.controllers.paper.sensors.state import (
    ERRORS,
    LARGEST_ERRORS,
    PREDICTED,
    State,
    energy,
)
from paec_control.controllers.paper.trainer import jacobian_norms
from paec_control.controllers.paper.trajectories import Trajectories

FORMAT_VERSION = 1
RISK = 0.05
"""δ of Theorem 3.2."""
REQUIRED_RATE = 1 - RISK
_ROLLOUT = 20
_JACOBIAN_ROWS = 512


@torch.no_grad()
def certify(
    parts: Parts, shuffled: Dynamics, steered: Trajectories, varied: Trajectories
) -> dict[str, Any]:
    """The certificate, as JSON.

    Args:
        shuffled: the dynamics model, trained on shuffled actions.
        steered: held-out decoding by the student.
        varied: held-out decoding under actions like those of training.
    """
    recipe, weights = parts.recipe, parts.dynamics.weights
    rate, values = recipe.final_rate, energy(steered.true_state, weights)
    situations = steered.situations(steered.true_state, parts.scaler, recipe.window)
    predicted = parts.scaler.inverse(parts.dynamics(situations, steered.action))
    rows = steered.continues.nonzero()[:, 0]
    real = stability_metrics(values, steered.sentence, rate)
    imagined = _share(excess(energy(predicted, weights), values, rate)[rows] <= 0)

    # The bounds are worked out on half of the sentences, and checked on the other half.
    first_half = steered.sentence % 2 == 0
    residuals = (steered.true_state.roll(-1, 0) - predicted)[first_half & steered.continues, ERRORS]
    distillation, gaps = _distillation(parts, steered)
    limits = {
        "equation_3_6": ultimate_bound(residuals, weights, rate),
        "theorem_d_5": float(gaps[first_half].max().clamp(min=0)) / rate,
    }
    largest = float(energy(torch.tensor(LARGEST_ERRORS), weights))
    last = values[~steered.continues & ~first_half]
    bounds: dict[str, Any] = {
        name: {"bound": limit, "inside": _share(last <= limit), "vacuous": limit >= largest}
        for name, limit in limits.items()
    }
    some = torch.linspace(0, len(steered) - 1, min(_JACOBIAN_ROWS, len(steered))).long()
    norms = jacobian_norms(parts.dynamics, situations.take(some), steered.action[some])
    return {
        "format_version": FORMAT_VERSION,
        "certified": real["clf_rate"] >= REQUIRED_RATE
        and any(not b["vacuous"] and b["inside"] >= REQUIRED_RATE for b in bounds.values()),
        "sentences": int((steered.position == 0).sum()),
        "steps": len(steered),
        "over_auto": recipe.over_auto,
        "rate": rate,
        "weights": weights.tolist(),
        "largest_energy": largest,
        "stability": real,
        "predicted_clf_rate": imagined,
        "bounds": bounds,
        "lipschitz": {
            "mean": float(norms.mean()),
            "p99": float(norms.quantile(0.99)),
            "max": float(norms.max()),
            "scaler": parts.scaler.lipschitz_constant(),
        },
        "prediction": prediction_errors(parts, {"shuffled_actions": shuffled}, varied),
        "estimates": _estimates(steered),
        "distillation": distillation,
        "actions": _actions(steered),
        "energy_chrf_correlation": correlation(
            values[~steered.continues], steered.chrf[~steered.continues]
        ),
        "risk_chrf_correlation": _risk_correlation(parts, steered.take(~steered.continues)),
    }


def stability_metrics(values: Tensor, sentence: Tensor, rate: float) -> dict[str, float]:
    """The five of F.3.2, from V at each step. A rollout is a sentence's first 20 transitions."""
    _, lengths = sentence.unique_consecutive(return_counts=True)
    runs = [run for run in values.split(lengths.tolist()) if len(run) > 1] or [torch.ones(2)]
    rollouts = [run[: _ROLLOUT + 1] for run in runs]
    return {
        "clf_rate": _share(torch.cat([excess(run[1:], run[:-1], rate) for run in runs]) <= 0),
        "positive_drift": _share(torch.cat([run.diff() for run in runs]) > 0),
        "coverage": _share(torch.cat([run.diff() for run in rollouts]) < 0),
        "monotonic": _share(torch.stack([(run.diff() < 0).all() for run in rollouts])),
        "endpoint_violation": _share(
            torch.stack([run[-1] > (1 - rate) ** (len(run) - 1) * run[0] for run in rollouts])
        ),
    }


def ultimate_bound(residuals: Tensor, weights: Tensor, rate: float) -> float:
    """Equation 3.6. Model error and noise cannot be told apart, so the largest residual stands
    for the one, and the residuals' covariance for the other's."""
    noise = float(residuals.var(0, correction=0).sum())
    disturbance = float(residuals.norm(dim=1).max()) + math.sqrt(noise / RISK)
    most, least = float(weights.max()), float(weights.min())
    return 2 * most * disturbance**2 / rate * (1 + 2 * most * (1 - rate) / (rate * least))


@torch.no_grad()
def prediction_errors(
    parts: Parts, rivals: dict[str, Dynamics], data: Trajectories
) -> dict[str, dict[str, Any]]:
    """RMSE on the scaled state, and the p-value that the model is no better than each rival, by a
    signed-rank test over sentences."""
    situations = data.situations(data.true_state, parts.scaler, parts.recipe.window)
    guesses = {"model": parts.dynamics(situations, data.action), "no_change": situations.state}
    guesses |= {name: rival(situations, data.action) for name, rival in rivals.items()}
    truth, kept = situations.state.roll(-1, 0), data.continues
    squares = {name: (g - truth)[kept][:, PREDICTED].square() for name, g in guesses.items()}
    result: dict[str, dict[str, Any]] = {}
    for name, square in squares.items():
        by_component = square.mean(0).sqrt().tolist()
        result[name] = {
            "rmse": float(square.mean().sqrt()),
            "components": {
                State._fields[i]: e for i, e in zip(PREDICTED, by_component, strict=True)
            },
        }
        if name != "model":
            lead = torch.bincount(data.sentence[kept], (square - squares["model"]).mean(1))
            result[name]["p_value"] = (
                float(stats.wilcoxon(lead, alternative="greater").pvalue) if lead.any() else 1.0
            )
    return result


def _distillation(parts: Parts, data: Trajectories) -> tuple[dict[str, float], Tensor]:
    """How the student differs from the planner, and at each step how far its predicted V is
    above that of the best candidate (D.45)."""
    planner = Planner(parts)
    situations = data.situations(data.seen_state(parts.recipe), parts.scaler, parts.recipe.window)
    student, teacher = parts.student.act(situations), planner.plan(situations, data.clues)
    student = actions.with_full_weight(student) if parts.recipe.over_auto else student
    context = parts.dynamics.encoder(situations)
    chosen, lowest = (
        planner.predicted_energy(context, situations.state, options).amin(1)
        for options in (student[:, None], planner.candidates(situations))
    )
    gaps = chosen - lowest
    errors = (student - teacher)[:, actions.AMOUNTS].abs().mean(0)
    return {
        "same_index": _share((student == teacher)[:, actions.INDEX].all(1)),
        "k_error": float(errors[0]) * actions.MOST_NEIGHBOURS,
        "mix_weight_error": float(errors[1]),
        "largest_gap": float(gaps.max()),
    }, gaps


def _risk_correlation(parts: Parts, ends: Trajectories) -> float | None:
    if parts.risk is None:
        return None
    states = parts.scaler(ends.seen_state(parts.recipe))[:, None]
    return correlation(parts.risk.of(states, ends.clues)[:, 0], ends.chrf)


def _estimates(data: Trajectories) -> dict[str, float | None]:
    """The share of each costly sensor's variance that its estimate explains."""
    result: dict[str, float | None] = {}
    for place, name in enumerate(State._fields[:2]):
        truth, guess = data.true_state[:, place], data.state[:, place]
        variance = float(truth.var(correction=0))
        result[name] = 1 - float((truth - guess).square().mean()) / variance if variance else None
    return result


def _actions(data: Trajectories) -> dict[str, Any]:
    mix_weights, shares = data.action[:, -1], data.action[:, actions.INDEX].mean(0).tolist()
    inputs = dict(zip(State._fields, data.true_state.T, strict=True))
    inputs |= {"neighbour_distance": data.clues[:, 3], "model_confidence": data.clues[:, -3]}
    return {
        "index_shares": dict(zip(actions.CHOICES, shares, strict=True)),
        "effort_mean": float(data.action[:, 4].sum() / (1 - data.action[:, 0]).sum().clamp(min=1)),
        "k_mean": float(data.action[:, 4].mean()) * actions.MOST_NEIGHBOURS,
        "mix_weight_mean": float(mix_weights.mean()),
        "mix_weight_deviation": float(mix_weights.std(correction=0)),
        "mix_weight_correlations": {
            name: correlation(mix_weights, v) for name, v in inputs.items()
        },
    }


def correlation(first: ArrayLike, second: ArrayLike) -> float | None:
    """Spearman's; None if either is constant."""
    with warnings.catch_warnings(action="ignore"):
        value = float(stats.spearmanr(first, second).statistic)
    return None if math.isnan(value) else value


def _share(flags: Tensor) -> float:
    return float(flags.float().mean())
