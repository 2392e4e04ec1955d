"""The warm-up and the deadline, which the eager and the fast stream share."""

from abc import ABC, abstractmethod
from collections import defaultdict
from time import perf_counter
from typing import Any

from torch import Tensor

from esm_sim.correction.deadline import NO_TIME, Deadline

_WARM_UP_ROUNDS = 9
UNLIMITED = 2**31


class Timed(ABC):
    """Runs a stream's two phases, the proposal and the repair, against the clock."""

    def __init__(
        self, example: tuple[Any, Any] | None, deadline_ms: float | None, most: int
    ) -> None:
        self._deadline = None if deadline_ms is None else Deadline(deadline_ms)
        self.overruns = 0
        if example is not None:
            self._warm_up(example, most)
        elif deadline_ms is not None:
            raise ValueError("deadline_ms needs example=(observation, context), to measure costs")

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def _check(self, observation: Any, context: Any) -> None: ...

    @abstractmethod
    def _propose(self, observation: Any) -> None: ...

    @abstractmethod
    def _repair(self, context: Any, least: int, most: int) -> Tensor: ...

    @abstractmethod
    def _tried(self) -> int:
        """The most microsteps that the last repair tried in any episode."""

    @abstractmethod
    def _mark_late(self) -> None: ...

    @staticmethod
    def _now() -> float:
        return perf_counter()

    def _warm_up(self, example: tuple[Any, Any], most: int) -> None:
        """Run every budget on the example, to load its code and to measure its cost."""
        if not (isinstance(example, tuple | list) and len(example) == 2):
            raise ValueError("example must be a pair (observation, context)")
        observation, context = example
        if most:
            self._check(observation, context)
        samples = defaultdict(list)
        for level in [*range(most + 1)] * (_WARM_UP_ROUNDS if self._deadline else 1):
            self.reset()
            self._propose(observation)
            started = perf_counter()
            self._repair(context, level, level)
            samples[self._tried()].append(perf_counter() - started)
        if self._deadline:
            self._deadline.start(samples, most)
        self.reset()

    def _repair_in_time(self, context: Any, started: float) -> Tensor:
        if self._deadline is None:
            return self._repair(context, 0, UNLIMITED)
        began = perf_counter()
        most = self._deadline.allowance(began - started)
        output = self._repair(context, 0, most)
        if most != NO_TIME:
            self._deadline.record(self._tried(), perf_counter() - began)
        self._check_time(started)
        return output

    def _check_time(self, started: float) -> None:
        if self._deadline and perf_counter() - started > self._deadline.seconds:
            self.overruns += 1
            self._mark_late()
