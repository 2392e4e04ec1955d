"""What ties an environment to a policy and to the repair."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from torch import Tensor

from esm_sim.correction import Objective
from esm_sim.envs.jit import Array

Episodes = Mapping[str, Array]


@dataclass(frozen=True)
class Column:
    """A reported figure: the sum of `total` over episodes, divided by the sum of `per`."""

    key: str
    heading: str
    total: Callable[[Episodes], Any]
    per: Callable[[Episodes], Any] = lambda episodes: 1.0
    digits: int = 1

    def parts(self, episodes: Episodes) -> Array:
        """Each episode's numerator and denominator, shape (2, episodes)."""
        return np.array(np.broadcast_arrays(self.total(episodes), self.per(episodes)), dtype=float)


def shared_columns(violations: str, *own: Column) -> tuple[Column, ...]:
    """The columns of every task, around a task's `own`. `violations` is its word for them."""
    return (
        Column("success", "Success %", lambda e: 100.0 * e["is_success"]),
        Column("reached", "Reached %", lambda e: 100.0 * e["reached"]),
        Column("reached_clean", "Clean %", lambda e: 100.0 * e["reached"] * (e["violations"] == 0)),
        Column(
            "violations_per_1000",
            f"{violations}/1000",
            lambda e: 1000 * e["violations"],
            lambda e: e["steps"],
        ),
        *own,
        Column("mean_k", "Mean K", lambda e: e["budget"], lambda e: e["steps"], digits=2),
    )


def as_array(tensor: Tensor) -> Array:
    """A tensor as the compiled losses take it."""
    return np.ascontiguousarray(tensor.numpy(force=True), dtype=np.float64)


def from_context(context: Any, name: str, *shape: int | None) -> Array:
    """One array of a context, checked, since compiled code reads out of bounds silently."""
    if not isinstance(context, Mapping) or name not in context:
        raise ValueError(f"context must hold {name!r}: pass the environment's context()")
    array = as_array(context[name])
    if array.ndim != len(shape) + 1 or any(
        size not in (None, actual) for size, actual in zip(shape, array.shape[1:], strict=True)
    ):
        expected = ", ".join(str(size or "any") for size in shape)
        raise ValueError(
            f"context[{name!r}] must have shape (batch, {expected}), got {array.shape}"
        )
    return array


@dataclass(frozen=True)
class Imitation:
    """How a task's backbone learns from its expert."""

    make_expert: Callable[[], Callable[[dict[str, Array]], Array]]
    loss: Callable[[Tensor, Tensor], Tensor]
    updates: int
    batch_size: int
    window: int  # steps of backpropagation through time; the state itself is never cut
    least_observation_scale: float
    least_expert_share: float  # of the episodes, once the policy has taken over
    feedthrough: bool = False


@dataclass(frozen=True)
class Task:
    """An environment with `context()`, its repair objective, and how to train and score on it."""

    name: str
    env_id: str
    objective: Objective
    imitation: Imitation
    test_seeds: tuple[int, ...]
    columns: tuple[Column, ...]

    def make_envs(self, count: int, **settings: Any) -> Any:
        return gymnasium.make_vec(self.env_id, count, **settings)
