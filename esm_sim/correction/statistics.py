"""Running statistics of a stream's reports (C.4), in constant memory."""

import math
from collections import Counter
from typing import NamedTuple

from esm_sim.correction.report import Outcome, Report


class Summary(NamedTuple):
    """Rates are shares from 0 to 1. A figure that no step has defined yet is NaN."""

    steps: int
    activation: float  # of the steps, those with a budget
    mean_budget: float
    saturation: float  # of the opened steps, those that a cap shortened
    rejection: float  # of the microsteps, those rejected
    gain_ratio: float  # the realised decrease over the predicted one
    condition: float  # a geometric mean over the opened steps
    worst_condition: float
    spread: float  # a geometric mean
    captured_energy: float
    mean_hard_run: float  # steps in a row with the gate open
    longest_hard_run: int
    late: int  # steps that overran the deadline
    curtailed: int
    held: int  # steps whose observation or proposal was not finite
    not_finite: int  # steps whose loss or one of its derivatives was not
    missing: int  # steps whose context held a NaN


def _ratio(total: float, count: float) -> float:
    return total / count if count else math.nan


class Statistics:
    """Call `add(stream.report)` after each step, and `summary()` at any time."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._worst_condition, self._longest_run = math.nan, 0

    def add(self, report: Report) -> None:
        opened = report.budget > 0
        parts = {
            "steps": opened | ~opened,
            "late": report.late,
            "curtailed": report.curtailed,
            "held": report.outcome == Outcome.HELD,
            "not_finite": report.outcome == Outcome.NOT_FINITE,
            "missing": report.missing,
        }
        if opened.any():
            names = ("budget", "microsteps", "rejected", "saturated", "captured_energy")
            parts |= {name: getattr(report, name) for name in (*names, "decrease", "predicted")}
            parts |= {"opened": opened, "runs": report.hard_run == 1}
            parts |= {"condition": report.condition.log(), "spread": report.spread.log()}
            worst = float(report.condition[opened].max())
            self._worst_condition = max(worst, self._worst_condition)  # NaN, as second, loses
            self._longest_run = max(self._longest_run, int(report.hard_run.max()))
        self._sums.update({name: part.nansum().item() for name, part in parts.items()})

    def summary(self) -> Summary:
        sums = self._sums
        return Summary(
            steps=sums["steps"],
            activation=_ratio(sums["opened"], sums["steps"]),
            mean_budget=_ratio(sums["budget"], sums["steps"]),
            saturation=_ratio(sums["saturated"], sums["opened"]),
            rejection=_ratio(sums["rejected"], sums["microsteps"]),
            gain_ratio=_ratio(sums["decrease"], sums["predicted"]),
            condition=math.exp(_ratio(sums["condition"], sums["opened"])),
            worst_condition=self._worst_condition,
            spread=math.exp(_ratio(sums["spread"], sums["opened"])),
            captured_energy=_ratio(sums["captured_energy"], sums["opened"]),
            mean_hard_run=_ratio(sums["opened"], sums["runs"]),
            longest_hard_run=self._longest_run,
            late=sums["late"],
            curtailed=sums["curtailed"],
            held=sums["held"],
            not_finite=sums["not_finite"],
            missing=sums["missing"],
        )
