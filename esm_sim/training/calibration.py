"""Damping and radii from validation rollouts. `docs/esm-training.md` gives the procedure."""

import logging
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import Report, Settings
from esm_sim.correction.settings import MetricName
from esm_sim.correction.subproblem import Subproblem
from esm_sim.training.trials import Trials, describe
from esm_sim.workers import HERE, Workers

MOST_MICROSTEPS = 3
UNCAPPED = 1e30
_DAMPINGS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # relative to the curvature along the gradient
_SCREENED_DAMPINGS = (1e-1, 1e-3)
_COVERAGES = (0.9, 0.99, 0.999)  # the shares of uncapped repairs that the radii would admit
_TIE = 0.02  # of the gain over frozen: scores this close are equal
_SCALE_EPISODES = 100
_MOST_EXACT_OUTPUTS = 64  # beyond this, a Jacobian costs several times a sketch
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LossThreshold:
    """A stand-in for the gate: the full budget wherever the loss is above `level`."""

    level: float
    most_microsteps: int = MOST_MICROSTEPS

    def __call__(self, subproblem: Subproblem) -> Tensor:
        return self.most_microsteps * (subproblem.features(gradients=False)[:, 0] > self.level)


class Calibration(NamedTuple):
    settings: Settings
    record: dict[str, Any]  # the scales measured, and every trial


class _Scales(NamedTuple):
    median_loss: float  # of the frozen model
    curvature: float  # the median along the gradient, above that loss
    outputs: int


def _measure_scales(trials: Trials) -> _Scales:
    seen, outputs = [], 0

    def measure(subproblem: Subproblem) -> Tensor:
        nonlocal outputs
        problem = subproblem.problem
        point, outputs = (problem.proposal, problem.output), problem.output.shape[1]
        direction = torch.nn.functional.normalize(problem.gradient(problem.proposal))
        curvature = (direction * problem.pullback(*point, direction[:, None])[:, 0]).sum(1)
        seen.append(torch.stack([problem.loss(*point), curvature]).cpu())
        return direction.new_zeros(len(direction), dtype=torch.int64)

    few = replace(trials, episodes=min(trials.episodes, _SCALE_EPISODES), options={})
    few.score(Settings.paper(), measure, fast=False)
    losses, curvatures = torch.cat(seen, 1)
    level = float(losses.nanmedian())
    curvature = float(curvatures[(losses >= level) & (curvatures > 0)].nanmedian())
    if not curvature > 0:
        raise ValueError("cannot calibrate: no validation state has a loss that a repair can lower")
    return _Scales(level, curvature, outputs)


def _variants(method: str, settings: Settings, curvature: float) -> list[Settings]:
    """Four other ways to choose the direction or its length, at the best damping."""
    if method == "static":
        return [*(replace(settings, rank=r) for r in (2, 8, 64)), replace(settings, search="unit")]
    if settings.metric == "euclidean":  # a fixed step size, which is 1 / damping
        return [replace(settings, search="unit", damping=k * curvature) for k in (0.3, 1, 3, 10)]
    if settings.metric == "gauss-newton":
        return [
            *(replace(settings, damping=k * settings.damping) for k in (3, 0.3)),
            replace(settings, adaptive_damping=True),
            replace(settings, backtrack=0.5),
        ]
    return [
        replace(settings, averaging=0.0),
        replace(settings, averaging=0.92),
        replace(settings, probes=16),
        replace(settings, search="unit", averaging=0.0),
    ]


def _metric_of(method: str, outputs: int) -> MetricName:
    if method == "esm" and outputs <= _MOST_EXACT_OUTPUTS:
        return "gauss-newton"
    return "euclidean" if method == "euclidean" else "sketch"


def _capped(settings: Settings, lengths: Tensor, coverage: float) -> Settings:
    step, total, euclidean = lengths.quantile(coverage, 0).tolist()
    return replace(settings, step_radius=step, total_radius=total, euclidean_radius=euclidean)


def _try(trials: Trials, level: float, settings: Settings) -> tuple[dict[str, float], Tensor]:
    """A trial's result, and the three lengths of each repair that it accepted."""
    seen: list[Tensor] = []
    result = trials.score(
        settings, LossThreshold(level), lambda step: seen.append(_lengths(step.report))
    )
    return result, torch.cat(seen)


def _uncapped(metric: MetricName, damping: float) -> Settings:
    return Settings(
        metric=metric,
        search="unit" if metric == "gauss-newton" else "cauchy",  # there the two are equal
        damping=damping,
        step_radius=UNCAPPED,
        total_radius=UNCAPPED,
        euclidean_radius=UNCAPPED,
    )


def screen(trials: Trials) -> float:
    """A quick measure of what `calibrate` could reach: the better score of two dampings."""
    level, curvature, outputs = _measure_scales(trials)
    candidates = (_uncapped(_metric_of("esm", outputs), k * curvature) for k in _SCREENED_DAMPINGS)
    return max(trials.score(settings, LossThreshold(level))["score"] for settings in candidates)


def calibrate(trials: Trials, method: str, workers: Workers = HERE) -> Calibration:
    """Twelve trials, whichever the method: five dampings, four variants, three sets of radii."""
    level, curvature, outputs = _measure_scales(trials)
    frozen, metric = trials.score(Settings.paper(), 0)["score"], _metric_of(method, outputs)
    results: dict[Settings, dict[str, float]] = {}
    lengths: dict[Settings, Tensor] = {}

    def scores(candidates: list[Settings]) -> list[float]:
        new = [settings for settings in dict.fromkeys(candidates) if settings not in results]
        results.update({settings: {} for settings in new})  # fixes the order of the log
        for settings, outcome in workers.completed(partial(_try, trials, level), new):
            results[settings], lengths[settings] = outcome
            _log.info("%s: %s", _name(settings), describe(results[settings]))
        return [results[settings]["score"] for settings in candidates]

    def good(candidates: list[Settings], tie: float = _TIE) -> list[Settings]:
        top = max(own := scores(candidates))
        enough = top - tie * abs(top - frozen)
        return [each for each, score in zip(candidates, own, strict=True) if score >= enough]

    tied = good([_uncapped(metric, k * curvature) for k in _DAMPINGS])
    # An inexact metric leans on its damping. An exact one is safest far from both extremes.
    best = tied[len(tied) // 2 if metric == "gauss-newton" else 0]
    best = good([best, *_variants(method, best, curvature)])[0]
    if not len(lengths[best]):
        raise ValueError("cannot calibrate: no repair was accepted on the validation episodes")
    # No tie here: a cap that binds on one repair in a hundred binds on the hardest episodes.
    chosen = good([_capped(best, lengths[best], coverage) for coverage in _COVERAGES], tie=0)[0]
    log = [{"settings": asdict(settings), **result} for settings, result in results.items()]
    return Calibration(chosen, {"median_loss": level, "curvature": curvature, "trials": log})


def _lengths(report: Report) -> Tensor:
    columns = [report.longest_microstep, report.metric_displacement, report.displacement]
    return torch.stack(columns, 1)[report.accepted > 0].cpu()


def _name(settings: Settings) -> str:
    name = f"{settings.metric}, damping {settings.damping:.2g}, {settings.search} search"
    if settings.metric == "sketch":
        name += f", rank {settings.rank}, {settings.probes} probes, averaging {settings.averaging}"
    if settings.adaptive_damping:
        name += ", adaptive"
    if settings.euclidean_radius < UNCAPPED:
        name += f", Euclidean radius {settings.euclidean_radius:.2g}"
    return name
