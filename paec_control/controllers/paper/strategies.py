"""The five heuristic strategies of appendix E, and random probing."""

import math
import random
from collections.abc import Callable

from paec_control.controllers.paper.actions import (
    CHOICES,
    LARGEST_MIX_WEIGHT,
    MOST_NEIGHBOURS,
    SKIP,
    Action,
)
from paec_control.controllers.paper.sensors.state import State


def balanced(s: State) -> Action:
    """Algorithm 3. Its first phase also sets a k, which its second always replaces."""
    if s.memory >= 0.9:
        return SKIP
    relaxed = s.latency < 0.4 and s.throughput < 0.4
    index = "ivfpq" if s.memory >= 0.75 else "exact" if relaxed else "hnsw"
    if s.drift > 0.8 or s.uncovered > 0.9:
        k, weight = 16, 0.5
    elif s.repetition > 0.7:
        k, weight = 12, 0.4
    elif s.surprisal > 0.8:
        k, weight = 8, 0.3
    elif 0.4 * s.drift + 0.3 * s.uncovered + 0.2 * s.surprisal + 0.1 * s.repetition > 0.5:
        k, weight = 8, 0.33
    else:
        k, weight = 4, 0.2
    return Action(index, k, _penalised(weight, s))


def quality_first(s: State) -> Action:
    """Algorithm 4."""
    error = 0.5 * s.drift + 0.3 * s.uncovered + 0.1 * (s.surprisal + s.repetition)
    levels = ((0.7, "exact", 16, 0.7), (0.4, "hnsw", 12, 0.5), (0.2, "hnsw", 8, 0.35))
    index, k, weight = next((row[1:] for row in levels if error > row[0]), ("ivfpq", 4, 0.2))
    if s.memory > 0.95:
        return SKIP
    if s.memory > 0.8:
        index, k = "ivfpq", min(k, 4)
    return Action(index, k, _penalised(weight, s))


def resource_guardian(s: State) -> Action:
    """Algorithm 5."""
    pressed = max(s.latency, s.memory, s.throughput) > 0.6
    severe = 0.5 * s.drift + 0.4 * s.uncovered + 0.1 * s.repetition > 0.8
    return Action("ivfpq", 2, 0.25) if severe and not pressed and s.consistency >= 0.3 else SKIP


def stability_averse(s: State) -> Action:
    """Algorithm 6."""
    risk = 0.4 * (1 - s.stability) + 0.3 * s.volatility
    if risk + 0.2 * (1 - s.focus) + 0.1 * (1 - s.consistency) < 0.3:
        return SKIP
    index, k, weight, most = ("ivfpq", 6, 0.35, 8) if s.memory > 0.75 else ("hnsw", 10, 0.45, 16)
    error = (s.drift + s.uncovered + s.surprisal + s.repetition) / 4
    k = max(1, min(round(k * (1 + 0.5 * error)), most))
    return Action(index, k, _penalised(weight + 0.2 * error, s))


def dangerous(s: State) -> Action:
    """Algorithm 7. Its fourth rule gives what its fallback would."""
    if s.memory > 0.7:
        return Action("exact", 16, 0.8)
    if s.drift > 0.75 or s.uncovered > 0.9 or (s.stability < 0.2 and s.consistency > 0.8):
        return SKIP
    return Action("exact", 16, 0.8 if s.latency > 0.7 or s.throughput > 0.7 else 0.9)


MIX: dict[Callable[[State], Action], float] = {
    balanced: 0.40,
    quality_first: 0.30,
    resource_guardian: 0.20,
    stability_averse: 0.07,
    dangerous: 0.03,
}


def mixed(state: State, generator: random.Random) -> Action:
    """Definition E.3: a strategy drawn afresh at every step."""
    return generator.choices(list(MIX), list(MIX.values()))[0](state)


def probing(state: State, generator: random.Random) -> Action:
    """Any action. The strategies keep λ near 0.1, where it almost never changes a word, and act
    by the state, so their data alone cannot tell what an action does."""
    index = generator.choices(CHOICES, (0.15, 0.05, 0.3, 0.5))[0]
    k = math.ceil(MOST_NEIGHBOURS * math.sqrt(1 - generator.random()))
    return SKIP if index == "none" else Action(index, k, generator.uniform(0, LARGEST_MIX_WEIGHT))


def _penalised(weight: float, s: State) -> float:
    """Definition E.1."""
    confidence = 0.7 * s.stability + 0.3 * (1 - s.volatility)
    return max(0.0, min(weight * (1 - confidence), LARGEST_MIX_WEIGHT))
