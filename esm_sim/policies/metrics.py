"""A user's own figures, from what their environment puts in `info`."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from esm_sim.jit import Array
from esm_sim.tasks.task import Column

# How a step's value joins those before it. A mean is a sum until the episode's end.
_JOINS: dict[str, Callable[[Array, Array], Array]] = {
    "mean": np.add,
    "sum": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "last": lambda _, new: new,
    "any": np.maximum,
}


@dataclass(frozen=True)
class Metric:
    """A figure for each episode, which is then averaged over the episodes.

    Attributes:
        key: of a number or a flag in `info`, and of the figure in the JSON. Steps may omit it.
        over: how an episode's steps are joined. "any" gives the percent of episodes with the flag.
        better: which way is an improvement.
        tolerance: by how much the figure may get worse, where it is a guard.
    """

    key: str
    _: KW_ONLY
    over: Literal["mean", "sum", "max", "min", "last", "any"] = "mean"
    better: Literal["lower", "higher"] = "lower"
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        for name, choices in (("over", tuple(_JOINS)), ("better", ("lower", "higher"))):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"a metric's {name} must be one of {choices}, got {value!r}")
        if not 0 <= self.tolerance < math.inf:
            raise ValueError(f"a metric's tolerance must be 0 or more, got {self.tolerance!r}")

    @property
    def record(self) -> str:
        """Its name among an episode's arrays."""
        return f"metric {self.key}"

    def column(self) -> Column:
        record, is_percent = self.record, self.over == "any"
        return Column(
            self.key,
            self.key.replace("_", " ").capitalize() + " %" * is_percent,
            total=lambda episodes: np.nan_to_num(episodes[record]),
            per=lambda episodes: np.isfinite(episodes[record]),
            digits=1 if is_percent else 3,
            sign=1 if self.better == "higher" else -1,
        )


class Tally:
    """A metric's running value in each episode of a batch: NaN until a step gives one."""

    def __init__(self, metric: Metric, episodes: int) -> None:
        self.metric = metric
        self._joined, self._counts = np.full(episodes, np.nan), np.zeros(episodes)

    def add(self, values: Array) -> None:
        """One step's values, NaN where it gave none."""
        given = ~np.isnan(values)
        values = 100.0 * (values != 0) if self.metric.over == "any" else values
        joined = np.where(self._counts, _JOINS[self.metric.over](self._joined, values), values)
        self._joined, self._counts = np.where(given, joined, self._joined), self._counts + given

    def values(self) -> Array:
        return self._joined / (self._counts.clip(min=1) if self.metric.over == "mean" else 1)
