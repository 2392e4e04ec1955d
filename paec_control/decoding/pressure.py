"""From load to pressure (Definition A.6)."""

import math
from typing import NamedTuple

VALVE = 0.9
"""Above this pressure the safety valve stops every search (G.1.1)."""

_CLIP = 1e-6
_AT_BUDGET = math.log(VALVE / (1 - VALVE))
_CALM_QUEUE, _AT_FULL_QUEUE = 0.5, 0.88


class Load(NamedTuple):
    """Each as a share of its budget."""

    latency: float = 0.0
    """The moving average of a step's time."""
    jitter: float = 0.0
    """How far the last step's time was from the one before."""
    memory: float = 0.0
    memory_growth: float = 0.0
    throughput: float = 1.0


class Pressure(NamedTuple):
    """Φ: each between 0 and 1."""

    latency: float
    memory: float
    throughput: float


def pressure_of(load: Load, published: bool = False) -> Pressure:
    """With the published weights, pressure is 0.5 on an idle machine and memory trips the valve at
    73% of its budget. Otherwise it is 0.1 when idle, and reaches the valve at the budget."""
    if published:
        latency = 2 * load.latency + 1.5 * load.jitter
        memory = 3 * load.memory + 2 * load.memory_growth
    else:
        # One slow step is the scheduler's doing more often than not, so jitter counts for little.
        latency = _AT_BUDGET * (2 * (load.latency + 0.075 * load.jitter) - 1)
        memory = _AT_BUDGET * (2 * (load.memory + load.memory_growth * 2 / 3) - 1)
    gap = 1 - load.throughput
    throughput = (2 if gap > 0 else 0.1) * gap - 1
    return Pressure(*map(_sigmoid, (latency, memory, throughput)))


def with_queue(pressure: Pressure, fill: float) -> Pressure:
    """A queue up to half full changes nothing. From there it raises the pressure on throughput, in
    a straight line, to just below the valve."""
    if fill <= _CALM_QUEUE:
        return pressure
    share = (min(fill, 1) - _CALM_QUEUE) / (1 - _CALM_QUEUE)
    room = max(_AT_FULL_QUEUE - pressure.throughput, 0)
    return pressure._replace(throughput=pressure.throughput + share * room)


def _sigmoid(value: float) -> float:
    return min(max(0.5 + 0.5 * math.tanh(value / 2), _CLIP), 1 - _CLIP)
