"""sb3-contrib's `RecurrentPPO`, as a model that ESM can repair. Install the `sb3` extra."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from esm_sim.correction import Objective, tree
from esm_sim.jit import Array

__all__ = ["RecurrentPPOModel", "allowed_actions"]

_OVERDRIVE = 0.1
State = tuple[Tensor, Tensor]  # the actor's h and c, each (batch, layers, width)


class RecurrentPPOModel(nn.Module):
    """The deterministic actor of a `RecurrentPPO`. It takes raw observations.

    A repair moves the last layer's `h`, which is all that the action reads. For a `Box`, the output
    is the action, except that beyond its bounds a tenth of the excess remains, to keep a gradient.
    For a `Discrete` or a `MultiDiscrete`, it is the logits. `action` gives what to send.

    Args:
        agent: the trained `RecurrentPPO`.
        normalizer: the `VecNormalize` that it was trained under, or False if there was none. The
            default is that of the agent's environment, which a loaded agent does not have.
    """

    def __init__(self, agent: Any, normalizer: Any = None) -> None:
        super().__init__()
        if not hasattr(getattr(agent, "policy", None), "lstm_actor"):
            raise ValueError(f"agent must be a RecurrentPPO, got {type(agent).__name__}")
        if normalizer is None and agent.get_env() is None:
            raise ValueError(
                "the agent has no environment: pass the VecNormalize that it was trained under as "
                "normalizer, or normalizer=False if there was none"
            )
        self._space = agent.action_space
        if not isinstance(self._space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"the action space {self._space} is not supported")
        self.bounds = (
            (self._space.low, self._space.high) if isinstance(self._space, spaces.Box) else None
        )
        self.policy: Any = agent.policy
        self.policy.set_training_mode(False)
        self._normalizer = agent.get_vec_normalize_env() if normalizer is None else normalizer

    def initial_state(self, batch_size: int) -> State:
        lstm = self.policy.lstm_actor
        zeros = lstm.weight_ih_l0.new_zeros(batch_size, lstm.num_layers, lstm.hidden_size)
        return zeros, zeros

    def propose(self, state: State, observation: Any) -> tuple[Tensor, State]:
        policy = self.policy
        if isinstance(space := policy.observation_space, spaces.Dict):
            observation = {
                key: self._prepared(observation[key], space[key], key) for key in space.spaces
            }
        else:
            observation = self._prepared(observation, space, None)
        features = policy.extract_features(observation)
        features = features if policy.share_features_extractor else features[0]
        memory = tuple(part.transpose(0, 1).contiguous() for part in state)
        hidden, cell = policy.lstm_actor(features[None], memory)[1]
        return hidden[-1], (hidden.transpose(0, 1), cell.transpose(0, 1))

    def decode(self, latent: Tensor, rest: State) -> Tensor:
        output = self.policy.action_net(self.policy.mlp_extractor.forward_actor(latent))
        if not isinstance(self._space, spaces.Box):
            return output
        low, high = (latent.new_tensor(end.ravel()) for end in (self._space.low, self._space.high))
        if self.policy.squash_output:
            return low + (high - low) * (output.tanh() + 1) / 2
        return torch.lerp(output.clamp(low, high), output, _OVERDRIVE)

    def commit(self, latent: Tensor, rest: State) -> State:
        return torch.cat([rest[0][:, :-1], latent[:, None]], 1), rest[1]

    def _prepared(self, values: Tensor, space: spaces.Space, key: str | None) -> Tensor:
        """What `VecNormalize` and `predict` do to an observation, in PyTorch, so it compiles."""
        normalizer, shape = self._normalizer, space.shape or ()
        if normalizer and normalizer.norm_obs and (key is None or key in normalizer.norm_obs_keys):
            moments = normalizer.obs_rms if key is None else normalizer.obs_rms[key]
            mean = torch.as_tensor(moments.mean, device=values.device)
            scale = torch.as_tensor(np.sqrt(moments.var + normalizer.epsilon), device=values.device)
            values = (
                ((values - mean) / scale).clamp(-normalizer.clip_obs, normalizer.clip_obs).float()
            )
        if len(shape) == 3 and values.ndim == 4 and values.shape[1:] != shape:
            values = values.movedim(-1, 1)  # an image with its channels last
        if values.shape[1:] != shape:
            raise ValueError(
                f"observation must have shape {(len(values), *shape)}, got {tuple(values.shape)}"
            )
        return values

    def action(self, output: Tensor | Array) -> Array:
        """The environment's action for an output, or its actions for a batch of them."""
        values, space = tree.on_host(output), self._space
        if isinstance(space, spaces.Box):
            return values.reshape(*values.shape[:-1], *space.shape).clip(space.low, space.high)
        if isinstance(space, spaces.Discrete):
            return values.argmax(-1)
        groups = np.split(values, np.cumsum(space.nvec)[:-1], -1)
        return np.stack([group.argmax(-1) for group in groups], -1)


def allowed_actions(margin: float = 0.5) -> Objective:
    """For a `Discrete` action: the best allowed logit should lead every other by `margin`.

    The context is a boolean for each action, true where it is allowed. If none is, the loss is 0.
    """

    def residuals(logits: Tensor, allowed: Tensor) -> Tensor:
        if not isinstance(allowed, Tensor) or (allowed.dtype, allowed.shape) != (
            torch.bool,
            logits.shape,
        ):
            raise ValueError(f"context must hold booleans of shape {tuple(logits.shape)}")
        best = logits.where(allowed, logits.amin(1, keepdim=True).detach() - 1).amax(
            1, keepdim=True
        )
        return (logits - best + margin).relu() * (~allowed & allowed.any(1, keepdim=True))

    return Objective.from_residuals(residuals)
