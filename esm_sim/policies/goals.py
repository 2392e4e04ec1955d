"""What a user can measure, and what it should be."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

Target = str | float | Sequence[float]


@dataclass(frozen=True)
class Goal:
    """A measurement that should equal a target, or stay within limits.

    Each target is a number, one number for each entry of the measurement, or the name of another
    reading, such as a command. Readings come by name from the environment's `info` in calibration,
    and from the stream's context at run time. One that is NaN or None is missing.

    Attributes:
        measured: the name of a reading: a number, or a vector whose entries have like scales.
    """

    measured: str
    _: KW_ONLY
    equals: Target | None = None
    at_least: Target | None = None
    at_most: Target | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.measured, str):
            raise ValueError(f"a goal's measurement must be a name, got {self.measured!r}")
        if (self.equals is None) == (self.at_least is None and self.at_most is None):
            raise ValueError(f"goal {self.measured!r} needs either equals, or at_least or at_most")
        for name in ("equals", "at_least", "at_most"):
            if not isinstance(target := getattr(self, name), str | None):
                object.__setattr__(self, name, _numbers(f"goal {self.measured!r}: {name}", target))
        low, high = self.ends
        if not (isinstance(low, str) or isinstance(high, str)) and np.greater(low, high).any():
            raise ValueError(f"goal {self.measured!r}: at_least is above at_most")

    @property
    def is_limit(self) -> bool:
        return self.equals is None

    @property
    def ends(self) -> tuple[Target, Target]:
        if self.equals is not None:
            return self.equals, self.equals
        low, high = self.at_least, self.at_most
        return (-math.inf,) if low is None else low, (math.inf,) if high is None else high

    @property
    def readings(self) -> list[str]:
        return [self.measured, *(end for end in self.ends if isinstance(end, str))]

    def error(self, readings: Mapping[str, Tensor], margin: Tensor | float = 0.0) -> Tensor:
        """By how much each entry should rise, shape (batch, n): NaN if a reading is missing.

        A limit is drawn in by `margin`, though never past the middle of a range.
        """
        value = readings[self.measured]
        low, high = (
            readings[end] if isinstance(end, str) else value.new_tensor(end) for end in self.ends
        )
        inset = ((high - low) / 2).clamp(min=0).clamp(max=margin)
        error = torch.minimum(torch.maximum(value, low + inset), high - inset) - value
        return error.where(error.isfinite(), torch.nan)


def _numbers(name: str, target: Any) -> tuple[float, ...]:
    try:
        numbers = np.asarray(target, float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([math.nan])
    if not len(numbers) or np.isnan(numbers).any():
        raise ValueError(f"{name} must be numbers or the name of a reading, got {target!r}")
    return tuple(numbers.tolist())


def goals_of(objective: Any) -> tuple[Goal, ...]:
    """The goals that a task's objective is: none, if it is anything else."""
    goals = tuple(objective) if isinstance(objective, list | tuple) else (objective,)
    if not all(isinstance(goal, Goal) for goal in goals):
        return ()
    if len({goal.measured for goal in goals}) < len(goals):
        raise ValueError("two goals name one measurement: give one goal at_least and at_most")
    return goals


def check_widths(goals: Sequence[Goal], widths: Mapping[str, int]) -> None:
    """Each target has one entry, or as many as its measurement."""
    for goal in goals:
        for end in goal.ends:
            width = widths[end] if isinstance(end, str) else np.size(end)
            if width not in (1, widths[goal.measured]):
                raise ValueError(
                    f"goal {goal.measured!r} measures {widths[goal.measured]} numbers, "
                    f"and its target {end!r} has {width}"
                )
