"""Online imitation: the policy acts, the expert labels each state, and each label is used once."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.devices import device_of
from esm_sim.models import Backbone
from esm_sim.tasks.task import ShippedTask


def _zeroed(rows: Tensor, part: Tensor) -> Tensor:
    """Every model's initial state is zero."""
    return part.index_fill(0, rows, 0.0) if len(rows) else part


class Learner:
    """A batch of endless training episodes, and the recurrent state that runs through them."""

    def __init__(self, task: ShippedTask, backbone: Backbone, seeds: Sequence[int]) -> None:
        self._recipe, self._backbone = task.imitation, backbone
        self._device = device_of(backbone)
        self._expert = task.imitation.make_expert()
        self._envs = task.make_envs(len(seeds))
        self._random = np.random.default_rng(seeds)
        self._state = backbone.initial_state(len(seeds))
        self._guidance = self._random.random(len(seeds))
        self._envs.reset(seed=seeds)
        self.first_observations = self._stagger()

    def _stagger(self) -> Tensor:
        """Let the expert bring the episodes to different ages; return what it observed."""
        horizon, seen = self._envs.spec.max_episode_steps, []
        starts = self._random.integers(horizon, size=self._envs.num_envs)
        for step in range(horizon):
            self._envs.reset(options={"reset_mask": starts == step})
            self._step(self._expert(self._envs.context()))
            seen.append(self._observation)
        return torch.cat(seen)

    def _step(self, actions: np.ndarray) -> None:
        observation, _, terminated, truncated, _ = self._envs.step(actions)
        self._observation, self._finished = torch.from_numpy(observation), terminated | truncated

    def loss(self, expert_share: float) -> Tensor:
        """Run one window, with the expert driving that share of the episodes."""
        outputs, labels = [], []
        for _ in range(self._recipe.window):
            live = torch.from_numpy(~self._finished).to(self._device)  # the rest will be reset
            latent, rest = self._backbone.propose(self._state, self._observation.to(self._device))
            output = self._backbone.decode(latent, rest).float()
            label = self._expert(self._envs.context())
            outputs.append(output[live])
            labels.append(torch.from_numpy(label).to(self._device)[live])
            self._state = self._backbone.commit(latent, rest)
            ended = (~live).nonzero()[:, 0]
            self._state = tree.tree_map(partial(_zeroed, ended), self._state)
            self._guidance[self._finished] = self._random.random(self._finished.sum())
            guided = self._guidance[:, None] < expert_share
            self._step(np.where(guided, label, output.numpy(force=True)))
        self._state = tree.tree_map(Tensor.detach, self._state)
        with torch.autocast("cpu", enabled=False):
            return self._recipe.loss(torch.cat(outputs), torch.cat(labels))
