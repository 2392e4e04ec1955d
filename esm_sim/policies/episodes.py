"""A user's environments, behind the interface of our vector environments."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.jit import Array
from esm_sim.policies.goals import Goal
from esm_sim.policies.metrics import Metric, Tally
from esm_sim.policies.sites import Site

_MOST_STEPS = 100_000


def joined(items: Sequence[Any], join: Callable[[list[Array]], Array]) -> Any:
    first = items[0]
    if first is None:
        return None
    if isinstance(first, Mapping):
        return {key: joined([item[key] for item in items], join) for key in first}
    if isinstance(first, tuple):
        return tuple(joined(group, join) for group in zip(*items, strict=True))
    return join(list(map(tree.on_host, items)))


def _usual_action(space: gymnasium.Space, output: Array) -> Any:
    if isinstance(space, gymnasium.spaces.Box):
        return output.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, gymnasium.spaces.Discrete):
        return int(space.start + output.argmax())
    raise ValueError(f"give the task an `action` function: there is no default for {space}")


def _is_set(flags: Any) -> bool:
    """Whether a flag is true, or any in a dict, list or array of them."""
    if isinstance(flags, Mapping):
        return any(map(_is_set, flags.values()))
    if isinstance(flags, list | tuple):
        return any(map(_is_set, flags))
    return bool(tree.on_host(flags).any())


def numbers_in(readings: Mapping[str, Any], name: str) -> Array | None:
    """A reading as a vector, or None if it is missing."""
    if (value := readings.get(name)) is None:
        return None
    try:
        return tree.on_host(value).astype(float).ravel()
    except (TypeError, ValueError):
        raise ValueError(f"{name!r} must be a number or an array, got {value!r}") from None


def goal_metric(goal: Goal) -> Metric:
    """The mean distance of the measurement from its target, or beyond its limits."""
    return Metric(f"{goal.measured}_error")


class Bias(NamedTuple):
    """A steady error in the observation or the output, drawn anew for each episode."""

    site: Site
    directions: Tensor  # (count, width); each gets a uniform weight of variance 1

    def draw(self, seed: int) -> Tensor:
        weights = np.random.default_rng([seed, 1]).uniform(-1, 1, len(self.directions))
        return 3**0.5 * torch.from_numpy(weights).float() @ self.directions


class Condition(NamedTuple):
    """A scenario, as episodes are run under it."""

    name: str
    make_env: Callable[[], gymnasium.Env]
    bias: Bias | None = None


@dataclass(frozen=True)
class Instruments:
    """What is read from each environment, and how it is driven. `PolicyTask` explains most."""

    context: Callable[[gymnasium.Env, Any], Any] | None
    action: Callable[[Array], Any] | None
    scored: bool = False  # whether `info` tells of success or violations
    reports_violations: bool = False
    metrics: Sequence[Metric] = ()
    goals: Sequence[Goal] = ()
    widths: Mapping[str, int] = field(default_factory=dict)  # of the goals' readings


class Environments:
    """Steps each environment until its episode ends, and then leaves it be.

    The rows take the conditions in turn.
    """

    def __init__(
        self, conditions: Sequence[Condition], instruments: Instruments, count: int
    ) -> None:
        self._conditions, self._instruments = conditions, instruments
        self._turns = np.arange(count) % len(conditions)
        try:
            self.envs = [conditions[turn].make_env() for turn in self._turns.tolist()]
        except gymnasium.error.Error as error:
            raise ValueError(f"cannot make env: {error}") from error

    def reset(self, *, seed: Sequence[int]) -> tuple[Any, dict[str, Array]]:
        starts = [env.reset(seed=own) for env, own in zip(self.envs, seed, strict=True)]
        self._observations, self.infos = map(list, zip(*starts, strict=True))
        self._seeds, self._steps, count = seed, 0, len(seed)
        self._finished, self._failed = np.zeros((2, count), bool)
        self._violations = np.zeros(count, np.int64)
        self._metrics = [Tally(metric, count) for metric in self._instruments.metrics]
        self._errors = [Tally(goal_metric(goal), count) for goal in self._instruments.goals]
        self._offsets = [
            (bias.site, torch.stack([*map(bias.draw, seed)]) * torch.tensor(rows[:, None]))
            for turn, (_, _, bias) in enumerate(self._conditions)
            if bias and (rows := self._turns == turn).any()
        ]
        self._readings = self._read_goals()
        return self._seen(), self._info()

    def step(self, outputs: Array) -> tuple[Any, Array, Array, Array, dict[str, Array]]:
        rewards, self._steps = np.zeros(len(outputs)), self._steps + 1
        if self._steps > _MOST_STEPS:
            raise ValueError(f"an episode passed {_MOST_STEPS} steps: add a gymnasium TimeLimit")
        going, outputs = ~self._finished, self._biased("output", outputs)
        for row in np.flatnonzero(going).tolist():
            rewards[row] = self._step_one(row, outputs[row])
        for tally in self._metrics:
            tally.add(np.where(going, self._figures(tally.metric.key), np.nan))
        self._readings = self._read_goals()
        tensors = tree.tree_map(torch.from_numpy, self._readings)
        for goal, tally in zip(self._instruments.goals, self._errors, strict=True):
            error = goal.error(tensors).numpy()
            is_read = going & np.isfinite(error).any(1)
            tally.add(np.where(is_read, np.linalg.norm(np.nan_to_num(error), axis=1), np.nan))
        ended = self._finished.copy()
        return self._seen(), rewards, ended, ended, self._info()

    def context(self) -> Any:
        if self._instruments.goals:
            return self._readings
        return joined(self._contexts(self._observations), np.stack)

    def readings(self) -> list[Mapping[str, Any]]:
        """What each environment offers the goals: its `info`, or the task's own context."""
        readings = self._contexts(self.infos)
        if not isinstance(readings[0], Mapping):
            raise ValueError(f"for goals, context must return a dict, got {readings[0]!r}")
        return readings

    def _step_one(self, row: int, output: Array) -> float:
        env, to_action = self.envs[row], self._instruments.action
        action = to_action(output) if to_action else _usual_action(env.action_space, output)
        self._observations[row], reward, terminated, truncated, info = env.step(action)
        if not math.isfinite(reward := np.asarray(reward, float).item()):
            raise ValueError(f"the reward is {reward} {self._place(row)}")
        self.infos[row], self._finished[row] = info, terminated or truncated
        self._failed[row] = terminated and not info.get("is_success")
        if "violation" in info:
            self._violations[row] += _is_set(info["violation"])
        return reward

    def _place(self, row: int) -> str:
        return f"on step {self._steps} of the episode with seed {self._seeds[row]}"

    def _contexts(self, default: list[Any]) -> list[Any]:
        context = self._instruments.context
        return default if context is None else list(map(context, self.envs, self._observations))

    def _read_goals(self) -> dict[str, Array]:
        widths, count = self._instruments.widths, len(self.envs)
        arrays = {name: np.full((count, width), np.nan) for name, width in widths.items()}
        for row, readings in enumerate(self.readings() if widths else ()):
            for name, width in widths.items():
                if (numbers := numbers_in(readings, name)) is None:
                    continue
                if len(numbers) != width and not np.isnan(numbers).all():
                    raise ValueError(
                        f"{name!r} had {width} numbers, and has {len(numbers)} {self._place(row)}"
                    )
                arrays[name][row] = numbers
        return arrays

    def _figures(self, key: str) -> Array:
        figures = np.full(len(self.envs), np.nan)
        for row, info in enumerate(self.infos):
            if (numbers := numbers_in(info, key)) is not None:
                if len(numbers) != 1 or not math.isfinite(numbers[0]):
                    raise ValueError(
                        f"a metric must be one finite number: info[{key!r}] is {info[key]!r} "
                        f"{self._place(row)}"
                    )
                figures[row] = numbers[0]
        return figures

    def _seen(self) -> Any:
        return self._biased("observation", joined(self._observations, np.stack))

    def _biased(self, part: str, arrays: Any) -> Any:
        for site, offset in self._offsets:
            if site.part == part:
                moved = site.moved(tree.tree_map(torch.from_numpy, arrays), offset)
                arrays = tree.tree_map(tree.on_host, moved)
        return arrays

    def _info(self) -> dict[str, Array]:
        info = {tally.metric.record: tally.values() for tally in (*self._metrics, *self._errors)}
        info |= {"condition": self._turns, "terminated": self._failed.copy()}
        if not self._instruments.scored:
            return info
        pairs = zip(self.infos, self._violations, strict=True)
        success = [bool(own.get("is_success", not count)) for own, count in pairs]
        return info | {"is_success": np.array(success), "violations": self._violations.copy()}
