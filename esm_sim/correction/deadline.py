"""What a stream has measured of its own costs, and how much work fits in the time left."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

# An estimate rises on a slower run and sinks on a quicker one, which settles it near the 98th
# percentile. One stall moves it by a tenth, however long the stall.
_RISE, _SINK = 1.1, 0.998
_MARGIN = 1.25  # over the warm-up's median
NO_TIME = -1  # not even the gate fits


class Deadline:
    """Costs are in seconds, by level: the gate and the commit, with 0, 1, 2... microsteps."""

    def __init__(self, milliseconds: float) -> None:
        if not (isinstance(milliseconds, Real) and 0 < float(milliseconds) < math.inf):
            raise ValueError(f"deadline_ms must be positive and finite, got {milliseconds!r}")
        self.seconds: float = milliseconds / 1000
        self._costs: list[float] = []
        self._floors: list[float] = []

    def start(self, samples: Mapping[int, Sequence[float]], most: int) -> None:
        """Take the warm-up's times. A level that it never reached costs as its first did."""
        medians = {level: sorted(times)[len(times) // 2] for level, times in samples.items()}
        costs = [medians[0]]
        first = max(medians.get(1, 0.0) - costs[0], 0.0)
        for level in range(1, most + 1):
            costs.append(max(costs[-1], medians.get(level, costs[-1] + first)))
        self._floors = [_MARGIN * cost for cost in costs]
        self._costs = self._floors.copy()

    def allowance(self, elapsed: float) -> int:
        """The most microsteps that fit, or `NO_TIME`."""
        left, costs = self.seconds - elapsed, self._costs
        for level, cost in enumerate(costs):
            if cost > left:
                # What is refused is never measured again, so let a slow spell be forgotten.
                costs[level] = max(_SINK * cost, min(cost, self._floors[level]))
                return level - 1
        return len(costs) - 1

    def record(self, level: int, seconds: float) -> None:
        self._costs[level] *= _RISE if seconds > self._costs[level] else _SINK
