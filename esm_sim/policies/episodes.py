"""A user's environments or logged episodes, behind the interface of our vector environments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch

from esm_sim.correction import Objective, tree
from esm_sim.jit import Array

_MOST_STEPS = 100_000


def _joined(items: Sequence[Any], join: Callable[[list[Array]], Array]) -> Any:
    first = items[0]
    if first is None:
        return None
    if isinstance(first, Mapping):
        return {key: _joined([item[key] for item in items], join) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(group, join) for group in zip(*items, strict=True))
    return join(list(map(tree.on_host, items)))


def _usual_action(space: gymnasium.Space, output: Array) -> Any:
    if isinstance(space, gymnasium.spaces.Box):
        return output.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, gymnasium.spaces.Discrete):
        return int(space.start + output.argmax())
    raise ValueError(f"give the task an `action` function: there is no default for {space}")


class Environments:
    """Steps each environment until its episode ends, and then leaves it be."""

    def __init__(
        self,
        envs: Sequence[gymnasium.Env],
        context: Callable[[gymnasium.Env, Any], Any] | None,
        action: Callable[[Array], Any] | None,
        scored: bool,
    ) -> None:
        self._envs, self._context, self._action, self._scored = envs, context, action, scored

    def reset(self, *, seed: Sequence[int]) -> tuple[Any, dict[str, Array]]:
        starts = [env.reset(seed=own) for env, own in zip(self._envs, seed, strict=True)]
        self._observations, self.infos = map(list, zip(*starts, strict=True))
        self._finished, self._steps = np.zeros(len(seed), bool), 0
        self._violations = np.zeros(len(seed), np.int64)
        return _joined(self._observations, np.stack), self._info()

    def step(self, outputs: Array) -> tuple[Any, Array, Array, Array, dict[str, Array]]:
        rewards, self._steps = np.zeros(len(outputs)), self._steps + 1
        if self._steps > _MOST_STEPS:
            raise ValueError(f"an episode passed {_MOST_STEPS} steps: add a gymnasium TimeLimit")
        for row in np.flatnonzero(~self._finished).tolist():
            env, output = self._envs[row], outputs[row]
            action = (
                self._action(output) if self._action else _usual_action(env.action_space, output)
            )
            self._observations[row], rewards[row], *endings, self.infos[row] = env.step(action)
            self._finished[row] = any(endings)
            self._violations[row] += bool(self.infos[row].get("violation"))
        observations, ended = _joined(self._observations, np.stack), self._finished.copy()
        return observations, rewards, ended, ended, self._info()

    def context(self) -> Any:
        contexts = self._observations
        if self._context is not None:
            contexts = list(map(self._context, self._envs, self._observations))
        return _joined(contexts, np.stack)

    def _info(self) -> dict[str, Array]:
        if not self._scored:
            return {}
        pairs = zip(self.infos, self._violations, strict=True)
        success = [bool(info.get("is_success", not count)) for info, count in pairs]
        return {"is_success": np.array(success), "violations": self._violations.copy()}


class Log:
    """Logged episodes, each a pair (observations, contexts) with time as the first axis."""

    def __init__(self, episodes: Sequence[tuple[Any, Any]]) -> None:
        if not len(episodes):
            raise ValueError("episodes must hold at least one episode")
        lengths = []
        for number, episode in enumerate(episodes):
            sizes = {leaf.shape[:1] for leaf in tree.leaves(episode)}
            if len(episode) != 2 or len(sizes) != 1 or min(sizes) < (2,):
                raise ValueError(
                    f"episodes[{number}] must be a pair (observations, contexts) of arrays "
                    "with the same two or more steps on their first axis"
                )
            lengths.append(sizes.pop()[0])
        self.observations, self.contexts = _joined(list(map(tuple, episodes)), np.concatenate)
        self.ends = np.cumsum(lengths)
        self.starts = self.ends - lengths


class Replay:
    """Plays a log back, whatever the outputs. The reward is minus their loss, where it is known."""

    def __init__(
        self, log: Log, objective: Objective, post_observation: bool, device: torch.device
    ) -> None:
        self._device = device
        self._log, self._objective, self._lag = log, objective, int(post_observation)

    def reset(self, *, seed: Sequence[int]) -> tuple[Any, dict[str, Array]]:
        order = np.random.default_rng(seed[0]).permutation(len(self._log.ends))
        chosen = np.resize(order, len(seed))
        self._starts, self._lasts = self._log.starts[chosen], self._log.ends[chosen] - 1
        self._now = self._starts
        return tree.select(self._log.observations, self._now), {}

    def step(self, outputs: Array) -> tuple[Any, Array, Array, Array, dict[str, Array]]:
        output = torch.from_numpy(outputs).to(self._device)
        context = tree.select(self._log.contexts, self._now)
        losses = self._objective.loss(output, tree.batched("context", context, len(output), output))
        rewards, ended = -np.nan_to_num(tree.on_host(losses)), self._now == self._lasts
        self._now = np.minimum(self._now + 1, self._lasts)
        return tree.select(self._log.observations, self._now), rewards, ended, ended, {}

    def context(self) -> Any:
        return tree.select(self._log.contexts, np.maximum(self._now - self._lag, self._starts))
