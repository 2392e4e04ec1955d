"""A repair beside the frozen policy on the same episodes: its gain, and any harm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from esm_sim.evaluation.table import align
from esm_sim.jit import Array
from esm_sim.policies.preparation import TERMINATED, UserTask
from esm_sim.tasks.task import Column, Episodes
from esm_sim.training.trials import VIOLATION_PRICE

CONFIDENCE = 0.99  # of each interval, and of the test of the gain, which is made up to four times
_SIGN_FLIPS = 4000
_TIE = 0.04  # of the gain: a smaller lead counts for nothing
_SLACK = 0.1  # the share of the overall gain that one scenario may lose


class CalibrationError(ValueError):
    """No repair was shown to be better than the frozen policy without doing harm."""

    is_tabular = True  # the command line keeps its lines


class Change(NamedTuple):
    """A paired mean, with half the width of its t interval."""

    mean: float
    reach: float

    @classmethod
    def of(cls, differences: Array) -> "Change":
        known = differences[np.isfinite(differences)]
        if len(known) < 2:
            return cls(float(known.sum()), math.inf)
        quantile = stdtrit(len(known) - 1, (1 + CONFIDENCE) / 2)
        return cls(float(known.mean()), float(quantile * known.std(ddof=1) / len(known) ** 0.5))


def p_value(differences: Array) -> float:
    """How often random signs give as high a mean: the paired permutation test, one-sided.

    Unlike a t test, it loses no power when a few of the gains are very large.
    """
    known = differences[np.isfinite(differences)]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_SIGN_FLIPS, len(known)))
    reached = signs @ known >= known.sum() - 1e-9 * np.abs(known).sum()
    return (1 + int(reached.sum())) / (1 + _SIGN_FLIPS)


def _values(column: Column, episodes: Episodes) -> Array:
    total, per = column.parts(episodes)
    return total / np.where(per > 0, per, np.nan)


def _mean(values: Array) -> float:
    return Change.of(values).mean


@dataclass(frozen=True)
class Comparison:
    task: UserTask
    frozen: Episodes
    repaired: Episodes

    @property
    def gain(self) -> Change:
        return Change.of(self._gains())

    @property
    def chance(self) -> float:
        """The p-value of the gain."""
        return p_value(self._gains())

    @property
    def is_better(self) -> bool:
        return self.chance <= 1 - CONFIDENCE

    def harms(self, *, proven: bool) -> dict[str, float]:
        """What got worse, each with a size from 0 to 1.

        A guard may not get worse at all, over all episodes or on those with no fault. In any one
        scenario, neither a guard nor the score may; with `proven`, only significant losses count.
        """
        found, gains, groups = {}, self._gains(), self._groups()
        slack = _SLACK * max(self.gain.mean, 0.0)
        for number, (name, rows) in enumerate(groups):
            where = f" ({name})" if len(groups) > 1 else ""
            is_overall = number == len(groups) - 1
            for column, tolerance in self._guards():
                loss = Change.of(-column.sign * self._differences(column)[rows])
                doubt = loss.reach if proven and number and not is_overall else 0.0
                if (excess := loss.mean - doubt - tolerance) > 1e-12:
                    usual = 10.0 if column is TERMINATED else _mean(_values(column, self.frozen))
                    found[f"{column.heading} got worse{where}"] = excess / (excess + abs(usual))
            loss = Change.of(-gains[rows])
            if not is_overall and (excess := loss.mean - (loss.reach if proven else 0) - slack) > 0:
                found[f"the score got worse{where}"] = excess / (excess + _mean(np.abs(gains)))
        return found

    def merit(self) -> float:
        """What a search maximises: the gain, or with any harm, less than the frozen policy's 0."""
        harms, gain = self.harms(proven=False), self.gain.mean
        if not harms:
            return gain
        return min(gain, 0.0) - sum(harms.values()) * self._spread()

    def beats(self, other: "Comparison") -> bool:
        """Whether its merit is higher; between two that do no harm, by a standard error."""
        merit, rival = self.merit(), other.merit()
        if merit <= 0 or rival <= 0:
            return merit > rival
        leads = self._gains() - other._gains()
        error = float(np.nanstd(leads)) / len(leads) ** 0.5
        return merit - rival > max(_TIE * rival, error)

    def figures(self) -> list[dict[str, Any]]:
        """A row of the table for each scenario and each figure that counts."""
        columns = {c.key: c for c in (*self._scored(), *(guard for guard, _ in self._guards()))}
        return [
            {
                "scenario": name,
                "figure": column.heading,
                "frozen": _mean(_values(column, self.frozen)[rows]),
                "repaired": _mean(_values(column, self.repaired)[rows]),
                "reach": Change.of(self._differences(column)[rows]).reach,
            }
            for name, rows in self._groups()
            for column in columns.values()
        ]

    def _spread(self) -> float:
        """A size of the score that is the same for every repair."""
        terms = self._terms()
        return sum(abs(w) * _mean(np.abs(_values(c, self.frozen))) for w, c in terms) or 1.0

    def _differences(self, column: Column) -> Array:
        return _values(column, self.repaired) - _values(column, self.frozen)

    def _scored(self) -> Sequence[Column]:
        given, columns = self.task.given, self.task.columns
        if given.score:
            return columns[:1]
        return columns[: len(given.goals) or 1 + self.task.instruments.scored]

    def _terms(self) -> list[tuple[float, Column]]:
        """The score's columns, with their weights. A goal's error counts relative to frozen's."""
        columns, given = self._scored(), self.task.given
        weights = [1.0, VIOLATION_PRICE]
        if given.goals and not given.score:
            weights = [1 / (_mean(_values(column, self.frozen)) or 1.0) for column in columns]
        return [(weight * c.sign, c) for weight, c in zip(weights, columns, strict=False)]

    def _gains(self) -> Array:
        """Each episode's gain in the score."""
        return np.sum([weight * self._differences(column) for weight, column in self._terms()], 0)

    def _guards(self) -> list[tuple[Column, float]]:
        task = self.task
        tolerances = {metric.key: metric.tolerance for metric in task.instruments.metrics}
        guards = [(task.column(key), tolerances.get(key, 0.0)) for key in task.given.guards]
        if task.log is None and task.given.termination_is_failure:
            guards.insert(0, (TERMINATED, 0.0))
        return guards

    def _groups(self) -> list[tuple[str, Array]]:
        """Each condition's episodes, beginning with no fault; then, if there are several, all."""
        conditions, every = self.task.conditions, np.ones(len(self.frozen["steps"]), bool)
        if len(conditions) < 2:
            return [(conditions[0].name if conditions else "log", every)]
        turns = self.frozen["condition"]
        return [*((c.name, turns == turn) for turn, c in enumerate(conditions)), ("all", every)]


def format_figures(figures: Sequence[dict[str, Any]]) -> str:
    rows = [["Scenario", "Figure", "Frozen", "Repaired", f"Change, {CONFIDENCE:.0%} interval"]]
    for row in figures:
        frozen, repaired = row["frozen"], row["repaired"]
        change = f"{repaired - frozen:+.3g} ±{row['reach']:.2g}"
        rows.append([row["scenario"], row["figure"], f"{frozen:.4g}", f"{repaired:.4g}", change])
    return "\n".join(align(rows))
