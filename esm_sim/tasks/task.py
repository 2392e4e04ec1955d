"""What ties an environment to a policy and to the repair."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np
from torch import Tensor, nn

from esm_sim.correction import Model, Objective, Settings, Stream, tree
from esm_sim.correction.subproblem import Budget
from esm_sim.jit import Array
from esm_sim.seeds import Split, episode_seeds

Episodes = Mapping[str, Array]


@dataclass(frozen=True)
class Column:
    """A reported figure: the sum of `total` over episodes, divided by the sum of `per`."""

    key: str
    heading: str
    total: Callable[[Episodes], Any]
    per: Callable[[Episodes], Any] = lambda episodes: 1.0
    digits: int = 1
    sign: int = 1  # 1 where more is better, and -1 where less is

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
            sign=-1,
        ),
        *own,
        Column("mean_k", "Mean K", lambda e: e["budget"], lambda e: e["steps"], digits=2),
    )


def as_array(values: Tensor | Array) -> Array:
    """A tensor or an array as the compiled losses take it."""
    return np.array(tree.on_host(values), np.float64, order="C")


def from_context(context: Any, name: str, *shape: int | None) -> Array:
    """One array of a context, checked, since compiled code reads out of bounds silently."""
    try:
        array = as_array(context[name])
    except (KeyError, IndexError, TypeError):
        raise ValueError(f"context must hold {name!r}: pass the environment's context()") from None
    got = array.shape
    if got != shape and (got[:1], got[2:], shape[1]) != (shape[:1], shape[2:], None):
        expected = ", ".join(str(size or "any") for size in shape)
        raise ValueError(f"context[{name!r}] must have shape ({expected}), got {got}")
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
class Scenario:
    """A change to a task that training never saw."""

    name: str
    summary: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # of the environment
    distort: Callable[[Model], Model] | None = None


@dataclass(frozen=True)
class Task:
    """A vector environment with `context()`, its repair objective, and how to score on it."""

    name: str
    env_id: str
    objective: Objective
    test_seeds: tuple[int, ...]
    columns: tuple[Column, ...]
    scenario: Scenario | None = field(default=None, kw_only=True)

    @property
    def compared(self) -> tuple[str, ...]:
        """The keys of the columns that get paired differences."""
        return "success", "violations_per_1000"

    def make_envs(self, count: int, **settings: Any) -> Any:
        shifted = {} if self.scenario is None else self.scenario.settings
        return gymnasium.make_vec(self.env_id, count, **{**shifted, **settings})

    def stream(
        self, model: Model, settings: Settings, budget: Budget, *, fast: bool = True, **options: Any
    ) -> Stream:
        return Stream(model, self.objective, settings, budget, **options)

    def example(self, batch_size: int) -> tuple[Any, Any]:
        """An observation and a context to warm a stream up on."""
        envs = self.make_envs(batch_size)
        observation = envs.reset(seed=episode_seeds(Split.TRAINING, 0, range(batch_size)))[0]
        return observation, envs.context()


@dataclass(frozen=True)
class ShippedTask(Task):
    """A task with a backbone of ours, a compiled loss and baselines."""

    policy: str  # the task that its backbone is trained on
    read_scene: Callable[[Any, int], Any]
    imitation: Imitation
    scenarios: tuple[Scenario, ...]

    def under(self, name: str) -> "ShippedTask":
        scenarios = {scenario.name: scenario for scenario in self.scenarios}
        if name not in scenarios:
            known = ", ".join(scenarios) or "none"
            raise ValueError(f"unknown scenario {name!r}: {self.name} has {known}")
        return replace(self, scenario=scenarios[name])

    def distorted(self, model: Model) -> Model:
        return self.scenario.distort(model) if self.scenario and self.scenario.distort else model

    def stream(
        self, model: Model, settings: Settings, budget: Budget, *, fast: bool = True, **options: Any
    ) -> Stream:
        """On the fast path, where `fast` allows and the model is one of ours on the CPU."""
        from esm_sim.tasks.fast.stream import FastStream, compiles

        model, static = self.distorted(model), "factor" in options
        options["bounds"] = -1.0, 1.0  # both tasks' action spaces
        if static and isinstance(model, nn.Module) and not compiles(model):
            model = deepcopy(model).cpu()
        if static and not compiles(model):
            raise ValueError("method 'static' has only a fast path, which this scenario rules out")
        if not ((fast or static) and compiles(model)):
            return super().stream(model, settings, budget, **options)
        return FastStream(
            model, self.objective, settings, budget, read_scene=self.read_scene, **options
        )
