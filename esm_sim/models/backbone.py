"""The selective state-space backbone and its decoder (Table 6)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from esm_sim.models.feedthrough import Feedthrough

State = tuple[Tensor, Tensor]  # the latent and the memories
Rest = tuple[Tensor, Tensor | None]  # the memories, and the action that is fed through

OFFSET_SCALE = 0.05


@dataclass(frozen=True)
class BackboneConfig:
    observation_size: int
    action_size: int
    width: int = 256
    blocks: int = 4
    memory_size: int = 320
    decoder_size: int = 512
    # Whether the observation is rows of `action_size` numbers, the first of them a nominal action.
    feedthrough: bool = False


def _normalise(x: Tensor) -> Tensor:
    """Layer normalisation with no gain or bias, so the result has unit root mean square."""
    return nn.functional.layer_norm(x, x.shape[-1:])


class _Block(nn.Module):
    """A diagonal state-space layer whose step size depends on its input, then a gated MLP."""

    def __init__(self, width: int, memory_size: int) -> None:
        super().__init__()
        self.select = nn.Linear(width, 3 * memory_size)
        self.read = nn.Linear(memory_size, width, bias=False)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.read.weight)
        nn.init.zeros_(self.contract.weight)
        with torch.no_grad():  # time constants from one step to about twenty
            self.select.bias[:memory_size] = torch.linspace(-3.0, 2.0, memory_size)

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        step, drive, gate = self.select(_normalise(x)).chunk(3, -1)
        # dh/dt = drive - h, held for a time of softplus(step), moves h by sigmoid(step).
        memory = memory + step.sigmoid() * (drive - memory)
        x = x + self.read(memory * silu(gate))
        value, gate = self.expand(_normalise(x)).chunk(2, -1)
        return x + self.contract(value * silu(gate)), memory


class Backbone(nn.Module):
    """A recurrent policy that fits `esm_sim.correction.Model`.

    The state is the latent, shape (batch, width), and the blocks' memories, shape (batch, blocks,
    memory_size). The latent is the decoder's input and is itself recurrent: each step keeps an
    input-dependent share of every coordinate. It is the part that a repair moves.
    """

    observation_mean: Tensor
    observation_scale: Tensor

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("observation_mean", torch.zeros(config.observation_size))
        self.register_buffer("observation_scale", torch.ones(config.observation_size))
        self.embed = nn.Linear(config.observation_size, config.width)
        self.blocks = nn.ModuleList(
            _Block(config.width, config.memory_size) for _ in range(config.blocks)
        )
        self.renew = nn.Linear(config.width, config.width)
        self.decoder = nn.Sequential(
            nn.Linear(config.width, config.decoder_size),
            nn.SiLU(),
            nn.Linear(config.decoder_size, config.action_size),
        )
        if config.feedthrough:
            self.feedthrough = Feedthrough(config.observation_size // config.action_size)

    def initial_state(self, batch_size: int) -> State:
        config, like = self.config, self.observation_mean
        return (
            like.new_zeros(batch_size, config.width),
            like.new_zeros(batch_size, config.blocks, config.memory_size),
        )

    def encode(self, observation: Tensor, batch_size: int) -> tuple[Tensor, Tensor | None]:
        """The first block's input, and the action that is fed through."""
        if observation.shape != (expected := (batch_size, self.config.observation_size)):
            raise ValueError(
                f"observation must have shape {expected}, got {tuple(observation.shape)}"
            )
        standard = (observation - self.observation_mean) / self.observation_scale
        direct, size = None, self.config.action_size
        if self.config.feedthrough:
            direct = observation[:, :size] + self.feedthrough(standard.unflatten(1, (-1, size)))
        return self.embed(standard).to(standard), direct

    def propose(self, state: State, observation: Tensor) -> tuple[Tensor, Rest]:
        """Equation 1: the next latent and memories, for observations (batch, observation_size)."""
        latent, memories = state
        x, direct = self.encode(observation, len(latent))
        updated = []
        for block, memory in zip(self.blocks, memories.unbind(1), strict=True):
            x, memory = block(x, memory)
            updated.append(memory)
        x = _normalise(x)
        latent = _normalise(latent + self.renew(x).sigmoid() * (x - latent))
        return latent, (torch.stack(updated, 1), direct)

    def decode(self, latent: Tensor, rest: Rest) -> Tensor:
        """The action, shape (batch, action_size)."""
        decoded, direct = self.decoder(latent), rest[1]
        return decoded if direct is None else direct + OFFSET_SCALE * decoded

    def commit(self, latent: Tensor, rest: Rest) -> State:
        return latent, rest[0]
