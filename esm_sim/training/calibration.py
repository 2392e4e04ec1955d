"""Damping and radii from validation rollouts. `docs/esm-training.md` gives the procedure."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import Report, Settings
from esm_sim.correction.repair import Situation
from esm_sim.training.trials import Trials, describe

MOST_MICROSTEPS = 3
_UNCAPPED = 1e30
_DAMPINGS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # relative to the curvature along the gradient
_COVERAGES = (0.9, 0.99, 0.999)  # the shares of uncapped repairs that the radii would admit
_TIE = 0.02  # of the gain over frozen: scores this close are equal, and caution wins
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LossThreshold:
    """A stand-in for the gate: the full budget wherever the loss is above `level`."""

    level: float

    def __call__(self, situation: Situation) -> Tensor:
        problem = situation.problem
        return MOST_MICROSTEPS * (problem.loss(problem.proposal, problem.output) > self.level)


class Calibration(NamedTuple):
    settings: Settings
    record: dict[str, Any]  # the scales measured, and every trial


def _measure_scales(trials: Trials) -> tuple[float, float, float]:
    """The frozen score, median loss, and median curvature along the gradient above that loss."""
    seen = []

    def measure(situation: Situation) -> Tensor:
        problem = situation.problem
        point = problem.proposal, problem.output
        direction = torch.nn.functional.normalize(problem.gradient(problem.proposal))
        curvature = (direction * problem.pullback(*point, direction[:, None])[:, 0]).sum(1)
        seen.append(torch.stack([problem.loss(*point), curvature]))
        return torch.zeros(len(direction), dtype=torch.int64)

    frozen = trials.score(Settings.paper(), measure)["score"]
    losses, curvatures = torch.cat(seen, 1)
    level = float(losses.nanmedian())
    curvature = float(curvatures[(losses >= level) & (curvatures > 0)].nanmedian())
    if not curvature > 0:
        raise ValueError("cannot calibrate: no validation state has a loss that a repair can lower")
    return frozen, level, curvature


def _variants(settings: Settings, curvature: float) -> list[Settings]:
    """Four other ways to choose the direction or its length, at the best damping."""
    if settings.metric == "euclidean":  # a fixed step size, which is 1 / damping
        return [replace(settings, search="unit", damping=k * curvature) for k in (0.3, 1, 3, 10)]
    return [
        replace(settings, averaging=0.0),
        replace(settings, averaging=0.92),
        replace(settings, probes=16),
        replace(settings, search="unit", averaging=0.0),
    ]


def _capped(settings: Settings, lengths: Tensor, coverage: float) -> Settings:
    step, total, euclidean = lengths.quantile(coverage, 0).tolist()
    return replace(settings, step_radius=step, total_radius=total, euclidean_radius=euclidean)


def calibrate(trials: Trials, metric: Literal["sketch", "euclidean"]) -> Calibration:
    """Twelve trials, whichever the metric: five dampings, four variants, three sets of radii."""
    frozen, level, curvature = _measure_scales(trials)
    results: dict[Settings, dict[str, float]] = {}
    lengths: dict[Settings, Tensor] = {}

    def score(settings: Settings) -> float:
        if settings not in results:
            reports: list[Report] = []
            results[settings] = trials.score(
                settings, LossThreshold(level), lambda step: reports.append(step.report)
            )
            lengths[settings] = torch.cat([_lengths(report) for report in reports])
            _log.info("%s: %s", _name(settings), describe(results[settings]))
        return results[settings]["score"]

    def first_good(candidates: list[Settings]) -> Settings:
        top = max(map(score, candidates))
        enough = top - _TIE * abs(top - frozen)
        return next(settings for settings in candidates if score(settings) >= enough)

    start = Settings(
        metric=metric,
        damping=curvature,
        step_radius=_UNCAPPED,
        total_radius=_UNCAPPED,
        euclidean_radius=_UNCAPPED,
    )
    best = first_good([replace(start, damping=k * curvature) for k in _DAMPINGS])
    best = first_good([best, *_variants(best, curvature)])
    if not len(lengths[best]):
        raise ValueError("cannot calibrate: no repair was accepted on the validation episodes")
    chosen = first_good([_capped(best, lengths[best], coverage) for coverage in _COVERAGES])
    log = [{"settings": asdict(settings), **result} for settings, result in results.items()]
    return Calibration(chosen, {"median_loss": level, "curvature": curvature, "trials": log})


def _lengths(report: Report) -> Tensor:
    columns = [report.longest_microstep, report.metric_displacement, report.displacement]
    return torch.stack(columns, 1)[report.accepted > 0]


def _name(settings: Settings) -> str:
    name = f"{settings.metric}, damping {settings.damping:.2g}, {settings.search} search"
    if settings.metric == "sketch":
        name += f", {settings.probes} probes, averaging {settings.averaging}"
    if settings.euclidean_radius < _UNCAPPED:
        name += f", Euclidean radius {settings.euclidean_radius:.2g}"
    return name
