"""The two-level bootstrap of B.1: resample the seeds, then the episodes within each."""

from typing import NamedTuple

import numpy as np

from esm_sim.jit import Array

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A ratio of sums, and its value in each resample. Paired estimates can be subtracted."""

    value: float
    resampled: Array

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    def interval(self) -> list[float] | None:
        """The central 95% of the resamples in which the ratio is defined."""
        defined = self.resampled[np.isfinite(self.resampled)]
        return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) else None


class Bootstrap:
    """Fixed resamples of `seeds` groups of `episodes` each, shared by all methods and columns."""

    def __init__(self, seeds: int, episodes: int) -> None:
        random = np.random.default_rng(0)
        picks = random.multinomial(seeds, np.full(seeds, 1 / seeds), _RESAMPLES)
        counts = random.multinomial(picks * episodes, np.full(episodes, 1 / episodes))
        self._counts = counts.reshape(_RESAMPLES, -1).astype(float)

    def ratio(self, parts: Array) -> Estimate:
        """`parts` holds numerators and denominators, shape (2, seeds * episodes), seed by seed."""
        with np.errstate(invalid="ignore", divide="ignore"):
            value = parts[0].sum() / parts[1].sum()
            return Estimate(float(value), (self._counts @ parts[0]) / (self._counts @ parts[1]))
