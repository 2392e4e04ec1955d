"""The layout of the state (appendix A), and the Lyapunov function of its errors."""

from typing import NamedTuple

from torch import Tensor


class State(NamedTuple):
    """The names of a state tensor's last dimension."""

    drift: float
    """1 − the cosine between the embeddings of the source and of the output so far."""
    uncovered: float
    """The share of the source's entities that the output lacks."""
    surprisal: float
    repetition: float
    latency: float
    memory: float
    throughput: float
    focus: float
    """The attention on uncovered entities."""
    consistency: float
    stability: float
    volatility: float


SIZE = len(State._fields)
ERRORS, PRESSURES, CONTEXT = slice(0, 4), slice(4, 7), slice(7, 11)
PREDICTED = [0, 1, 2, 3, 7, 8, 9, 10]
"""Pressure comes from outside, so the dynamics model does not predict it."""
LARGEST_ERRORS = (2.0, 1.0, 1.0, 1.0)
FAILURE = 0.5
"""A translation whose last V is above this has failed (4.1)."""


def energy(states: Tensor, weights: Tensor | None = None) -> Tensor:
    """V (equation 3.4) of unscaled states or errors. `weights` is P's diagonal; by default ones."""
    squares = states[..., ERRORS].square()
    return squares.sum(-1) if weights is None else squares @ weights
