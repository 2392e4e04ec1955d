"""Where pressure comes from: nowhere, the running process, or a simulation."""

import math
import random
import time
from collections import deque
from collections.abc import Callable

import psutil

from paec_control.decoding.pressure import VALVE, Load, pressure_of, with_queue
from paec_control.progress import log, readable_size

_LATENCY_WINDOW, _THROUGHPUT_WINDOW = 10, 50
_REOPEN = 0.85  # below the valve's own threshold, or it would flutter
_MEMORY_INTERVAL = 0.05  # seconds: reading it costs as much as a search


class Gauge:
    """The pressure, and the safety valve. As it stands the load is nil, and never changes."""

    def __init__(self, published: bool = False) -> None:
        self._published = published
        self._of_load, self._queue = pressure_of(Load(), published), 0.0
        self.pressure = self._of_load
        self.overloaded = False

    def hear_queue(self, fill: float) -> None:
        """`fill` is the share of a server's queue that is taken. It never shuts the valve."""
        self._queue = fill
        self.pressure = with_queue(self._of_load, fill)

    def start_batch(self) -> None:
        """The time since the last step went on something else."""

    def advance(self, searched: float) -> None:
        """A step begins. `searched` is the share of the previous step's rows that searched."""

    def _update(self, load: Load) -> None:
        self._of_load = pressure_of(load, self._published)
        self.pressure = with_queue(self._of_load, self._queue)
        limit = _REOPEN if self.overloaded and not self._published else VALVE
        self.overloaded = max(self._of_load) > limit


class _Latencies:
    """The recent steps' times, as shares of the budget."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_THROUGHPUT_WINDOW)

    def add(self, latency: float) -> None:
        self._recent.append(latency)

    def load(self, memory: float, growth: float) -> Load:
        recent = list(self._recent)
        if len(recent) < 2:
            return Load(memory=memory, memory_growth=growth)
        window = recent[-_LATENCY_WINDOW:]
        jitter, throughput = abs(recent[-1] - recent[-2]), len(recent) / max(sum(recent), 1e-9)
        return Load(sum(window) / len(window), jitter, memory, growth, throughput)


class MeasuredGauge(Gauge):
    """This process against its budgets.

    Args:
        latency_budget: milliseconds for a decoding step.
        memory_budget: gigabytes. Mapped files do not count, as the system can take those back.
        release: frees the indexes. It is called when memory trips the valve.
    """

    def __init__(
        self,
        latency_budget: float | None,
        memory_budget: float | None,
        release: Callable[[], object] = lambda: None,
        published: bool = False,
    ) -> None:
        super().__init__(published)
        self._seconds = latency_budget and latency_budget / 1e3
        self._bytes = memory_budget and memory_budget * 1e9
        self._release, self._released = release, 0
        self._process, self._latencies = psutil.Process(), _Latencies()
        self._last_step: float | None = None
        self._memory, self._memory_read_at = 0.0, -math.inf
        self._warned = False

    def start_batch(self) -> None:
        self._last_step = None

    def advance(self, searched: float) -> None:
        now, growth = time.perf_counter(), 0.0
        if self._seconds and self._last_step is not None:
            self._latencies.add((now - self._last_step) / self._seconds)
        self._last_step = now
        if self._bytes and now - self._memory_read_at > _MEMORY_INTERVAL:
            # What was released counts as used, since searching again would need it back.
            memory = (self._used_bytes() + self._released) / self._bytes
            growth = max(memory - self._memory, 0) if self._memory else 0.0
            self._memory, self._memory_read_at = memory, now
        self._update(self._latencies.load(self._memory, growth))
        if not self.overloaded:
            self._released = 0
        elif self.pressure.memory <= VALVE:
            self._warn("decoding is slower than --latency-budget")
        elif not self._released:
            used = self._used_bytes()
            self._release()
            self._released = max(used - self._used_bytes(), 1)
            self._warn(f"{readable_size(used)} in use is over --memory-budget")

    def _warn(self, reason: str) -> None:
        if not self._warned:
            log.warning("Retrieval pauses while %s", reason)
            self._warned = True

    def _used_bytes(self) -> int:
        memory = self._process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)


class SimulatedGauge(Gauge):
    """Repeatable traffic (Remark D.3): a Gamma base load, a daily tide and Gaussian jitter.

    Searching adds to the latency, so a controller that searches less lowers its own pressure.

    Args:
        level: the mean load, as a share of the budgets.
        period: the steps in a day.
        overload: steps during which the load is `surge` times as high.
    """

    def __init__(
        self,
        seed: int = 0,
        level: float = 0.35,
        period: int = 60,
        overload: range = range(0),
        surge: float = 4.0,
        published: bool = False,
    ) -> None:
        super().__init__(published)
        self._random, self._latencies = random.Random(seed), _Latencies()
        self._level, self._period, self._overload, self._surge = level, period, overload, surge
        self._phase = self._random.uniform(0, 2 * math.pi)
        self._memory, self.steps = level, 0

    def advance(self, searched: float) -> None:
        tide = 1 + 0.7 * math.sin(2 * math.pi * self.steps / self._period + self._phase)
        traffic = self._random.gammavariate(8, 1 / 8) * tide + self._random.gauss(0, 0.05)
        traffic = max(traffic, 0.01) * self._level
        if self.steps in self._overload:
            traffic += self._level * (self._surge - 1)
        self._latencies.add(traffic * (1 + 0.3 * searched))
        growth = 0.1 * (traffic - self._memory)
        self._memory += growth
        self._update(self._latencies.load(self._memory, growth))
        self.steps += 1
