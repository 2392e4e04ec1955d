"""One batched simulator behind both of Gymnasium's interfaces."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from esm_sim.jit import Array

_METADATA = {"render_modes": ["rgb_array"], "render_fps": 15}


class Simulator(Protocol):
    """A batch of episodes. Every array it returns is new, with the batch as its first axis."""

    observation_space: Box
    action_space: Box

    def __init__(self, count: int) -> None:
        """The environment's own arguments follow `count`, by keyword."""

    def reset(self, rows: Array, keys: Array) -> None:
        """Start an episode in each of `rows`, from its uint64 key."""

    def step(self, actions: Array) -> tuple[Array, Array]:
        """Advance every episode; return the rewards, and which episodes terminated."""

    def observe(self) -> Array: ...

    def info(self) -> dict[str, Array]: ...

    def context(self) -> dict[str, Array]: ...

    def render(self, row: int) -> Array: ...


def _checked_actions(actions: Any, shape: tuple[int, ...] | None) -> Array:
    try:
        array = np.asarray(actions, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"action must be an array of numbers, got {actions!r}") from None
    if array.shape != shape:
        raise ValueError(f"action must have shape {shape}, got {array.shape}")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"action must be finite, got {array[tuple(index)]} at {index.tolist()}")
    return np.ascontiguousarray(array.clip(-1.0, 1.0))


def _checked_render_mode(mode: str | None) -> str | None:
    if mode not in (None, "rgb_array"):
        raise ValueError(f"render_mode must be None or 'rgb_array', got {mode!r}")
    return mode


def _episode_keys(generators: Sequence[np.random.Generator]) -> Array:
    return np.array([g.bit_generator.random_raw() for g in generators], dtype=np.uint64)


def _require_reset(started: bool) -> None:
    if not started:
        raise gymnasium.error.ResetNeeded("call reset() first")


class SingleEnv(gymnasium.Env[Array, Array]):
    """A simulator's batch of one, as a `gymnasium.Env`."""

    metadata = _METADATA
    _simulator_type: ClassVar[type[Simulator]]

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self._simulator = self._simulator_type(1, **settings)
        self.observation_space = self._simulator.observation_space
        self.action_space = self._simulator.action_space
        self.render_mode = _checked_render_mode(render_mode)
        self._started = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.reset(np.arange(1), _episode_keys([self.np_random]))
        self._started = True
        return self._simulator.observe()[0], self._info()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        _require_reset(self._started)
        actions = _checked_actions(action, self.action_space.shape)[None]
        reward, terminated = self._simulator.step(actions)
        observation = self._simulator.observe()[0]
        return observation, float(reward[0]), bool(terminated[0]), False, self._info()

    def context(self) -> dict[str, Array]:
        """What a correction may know before the next action. It holds nothing of the future."""
        _require_reset(self._started)
        return {name: value[0] for name, value in self._simulator.context().items()}

    def render(self) -> Any:
        _require_reset(self._started)
        return self._simulator.render(0) if self.render_mode else None

    def _info(self) -> dict[str, Any]:
        return {name: value[0].item() for name, value in self._simulator.info().items()}


class BatchEnv(VectorEnv[Array, Array, Array]):
    """A simulator as a native `VectorEnv`, step for step the same as a `SyncVectorEnv`."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    _simulator_type: ClassVar[type[Simulator]]

    def __init__(
        self, num_envs: int, max_episode_steps: int, render_mode: str | None = None, **settings: Any
    ) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, got {num_envs}")
        self.num_envs = num_envs
        self._simulator = self._simulator_type(num_envs, **settings)
        self.single_observation_space = self._simulator.observation_space
        self.single_action_space = self._simulator.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.render_mode = _checked_render_mode(render_mode)
        self._max_episode_steps = max_episode_steps
        self._generators: list[np.random.Generator] = []
        self._steps = np.zeros(num_envs, dtype=np.int64)
        self._finished = np.zeros(num_envs, dtype=bool)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Restart every copy, or those of `options["reset_mask"]`.

        `seed` is a list with one seed a copy, or an integer s, which gives copy i the seed s + i.
        """
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must hold {self.num_envs} booleans, got {mask!r}")
        _require_reset(bool(self._generators or mask.all()))
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if seeds is not None and len(seeds) != self.num_envs:
            raise ValueError(f"seed must list {self.num_envs} seeds, got {len(seeds)}")
        if not self._generators:
            self._generators = np.random.default_rng().spawn(self.num_envs)
        if seeds is not None:
            for row in np.flatnonzero(mask).tolist():
                self._generators[row] = seeding.np_random(int(seeds[row]))[0]
        self._restart(np.flatnonzero(mask))
        return self._simulator.observe(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        _require_reset(bool(self._generators))
        reward, terminated = self._simulator.step(
            _checked_actions(actions, self.action_space.shape)
        )
        self._steps += 1
        if (rows := np.flatnonzero(self._finished)).size:
            self._restart(rows)
            reward[rows], terminated[rows] = 0.0, False
        truncated = self._steps >= self._max_episode_steps
        self._finished = terminated | truncated
        return self._simulator.observe(), reward, terminated, truncated, self._info()

    def context(self) -> dict[str, Array]:
        """The single environment's `context()`, with the batch as each array's first axis."""
        _require_reset(bool(self._generators))
        return self._simulator.context()

    def render(self) -> Any:
        _require_reset(bool(self._generators))
        if not self.render_mode:
            return None
        return tuple(self._simulator.render(row) for row in range(self.num_envs))

    def _restart(self, rows: Array) -> None:
        self._simulator.reset(rows, _episode_keys([self._generators[row] for row in rows]))
        self._steps[rows], self._finished[rows] = 0, False

    def _info(self) -> dict[str, Any]:
        info = self._simulator.info()
        return info | {f"_{name}": np.ones(self.num_envs, dtype=bool) for name in info}
