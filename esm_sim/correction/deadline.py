"""What a stream has measured of its own costs, and how much work fits in the time left."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from statistics import median_high

# An estimate rises on a slower run and sinks on a quicker one, which settles it near the 98th
# percentile. One stall moves it by a tenth, however long the stall.
_RISE, _SINK = 1.1, 0.998
_MARGIN = 1.25  # over the warm-up's median
_PATIENCE = 20  # steps in a row with no room for a repair, before the first warning
NO_TIME = -1  # not even the gate fits


class DeadlineError(ValueError):
    """A deadline leaves no room for any repair."""


class Deadline:
    """Costs are in seconds, by level: the gate and the commit, with 0, 1, 2... microsteps."""

    def __init__(self, milliseconds: float) -> None:
        if not (isinstance(milliseconds, Real) and 0 < float(milliseconds) < math.inf):
            raise ValueError(f"deadline_ms must be positive and finite, got {milliseconds!r}")
        self.seconds: float = milliseconds / 1000
        self.starved: int = 0
        self._patience: int = _PATIENCE
        self._proposal: float = 0.0
        self._least_repair: float = 0.0
        self._costs: list[float] = []
        self._floors: list[float] = []

    def start(
        self, proposals: Sequence[float], repairs: Mapping[int, Sequence[float]], most: int
    ) -> None:
        """Take the warm-up's times. A level that it never reached costs as its first did."""
        medians = {level: median_high(times) for level, times in repairs.items()}
        costs = [medians[0]]
        first = max(medians.get(1, 0.0) - costs[0], 0.0)
        for level in range(1, most + 1):
            costs.append(max(costs[-1], medians.get(level, costs[-1] + first)))
        self._floors = [_MARGIN * cost for cost in costs]
        if most:
            self._proposal, self._least_repair = median_high(proposals), costs[1]
            # The margin must not itself rule out the one microstep that fits.
            room = self.seconds - _MARGIN * self._proposal
            self._floors[:2] = [min(floor, max(room, costs[1])) for floor in self._floors[:2]]
        self._costs = self._floors.copy()
        self.require_room(in_one_call=False)

    def require_room(self, in_one_call: bool) -> None:
        """`step` proposes and repairs in one call. `predict` and `observe` have a deadline each."""
        if in_one_call * self._proposal + self._least_repair > self.seconds:
            raise DeadlineError(
                f"deadline_ms={1000 * self.seconds:g} leaves no room for any repair: the frozen "
                f"step took {1000 * self._proposal:.3g} ms, and the gate with one microstep "
                f"{1000 * self._least_repair:.3g} ms more. Allow more time, or for a policy of "
                "your own pass compile=True"
            )

    def allowance(self, elapsed: float) -> int:
        """The most microsteps that fit, or `NO_TIME`."""
        left, costs = self.seconds - elapsed, self._costs
        for level, cost in enumerate(costs):
            if cost > left:
                # What is refused is never measured again, so let a slow spell be forgotten.
                costs[level] = max(_SINK * cost, min(cost, self._floors[level]))
                self._note(level <= 1, left, cost)
                return level - 1
        self.starved = 0
        return len(costs) - 1

    def record(self, level: int, seconds: float) -> None:
        self._costs[level] *= _RISE if seconds > self._costs[level] else _SINK

    def _note(self, starved: bool, left: float, needed: float) -> None:
        self.starved = self.starved + 1 if starved and len(self._costs) > 1 else 0
        if self.starved >= self._patience:
            self._patience *= 4  # a control loop must not spend its time on warnings
            warnings.warn(
                f"the stream has had no time to repair for {self.starved} steps, and acts as the "
                f"frozen model: {1000 * max(left, 0):.3g} ms of its deadline were left, and it "
                f"needs {1000 * needed:.3g}",
                RuntimeWarning,
                stacklevel=5,
            )
