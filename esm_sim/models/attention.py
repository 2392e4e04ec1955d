"""The attention baselines of Table 7. Both fit `esm_sim.correction.Model`, and are run frozen."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from esm_sim.models.backbone import Backbone, BackboneConfig, Rest

WINDOW, _HEADS = 64, 4
_RECENT = 8  # steps of backpropagation through time. Older ones are kept apart, with no gradient.


class Window(NamedTuple):
    """Each of the last steps' key and value, side by side, newest first."""

    recent: Tensor  # (batch, _RECENT, 2 * head size)
    older: Tensor  # (batch, WINDOW - _RECENT, 2 * head size)
    steps: Tensor  # (batch,), since the episode began


def _pushed(newest: Tensor, others: Tensor) -> Tensor:
    return torch.cat([newest[:, None], others[:, :-1]], 1)


class _Layer(nn.Module):
    """Attention over the window, then a gated MLP. The heads share their keys and values."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.size = width // _HEADS
        self.project = nn.Linear(width, (_HEADS + 2) * self.size)
        self.merge = nn.Linear(_HEADS * self.size, width, bias=False)
        self.expand = nn.Linear(width, 2 * hidden)
        self.contract = nn.Linear(hidden, width, bias=False)
        nn.init.zeros_(self.merge.weight)
        nn.init.zeros_(self.contract.weight)
        slopes = 2.0 ** -(1.5 * torch.arange(_HEADS)[:, None])  # each head starts at its own reach
        self.by_age = nn.Parameter(-slopes * torch.arange(WINDOW))

    def empty(self, batch_size: int) -> Window:
        zeros, size = self.by_age.new_zeros, 2 * self.size
        recent, older = (zeros(batch_size, count, size) for count in (_RECENT, WINDOW - _RECENT))
        return Window(recent, older, zeros(batch_size))

    def forward(self, x: Tensor, past: Window) -> tuple[Tensor, Window]:
        parts = self.project(layer_norm(x, x.shape[1:])).to(x)
        queries, entry = parts.split([_HEADS * self.size, 2 * self.size], 1)
        queries = queries.unflatten(1, (_HEADS, -1)) * self.size**-0.5
        older = _pushed(past.recent[:, -1].detach(), past.older)
        window = Window(_pushed(entry, past.recent), older, past.steps + 1)
        keys, values = zip(window.recent.chunk(2, 2), older.chunk(2, 2), strict=True)
        with torch.autocast("cpu", enabled=False):
            scores = torch.cat([queries @ part.mT for part in keys], 2) + self.by_age
            unwritten = torch.arange(WINDOW, device=x.device) >= window.steps[:, None, None]
            shares = scores.masked_fill(unwritten, -torch.inf).softmax(2)
            attended = shares[..., :_RECENT] @ values[0] + shares[..., _RECENT:] @ values[1]
        x = x + self.merge(attended.flatten(1))
        content, gate = self.expand(layer_norm(x, x.shape[1:])).chunk(2, 1)
        return x + self.contract(content * silu(gate)), window


class WindowedTransformer(Backbone):
    """Four layers over the last 64 steps, between the backbone's embedding and its decoder."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config)
        del self.renew
        layers = (_Layer(config.width, config.width * 15 // 4) for _ in range(config.blocks))
        self.blocks = nn.ModuleList(layers)

    def initial_state(self, batch_size: int) -> list[Window]:  # type: ignore[override]
        return [layer.empty(batch_size) for layer in self.blocks]  # type: ignore[operator]

    def propose(  # type: ignore[override]
        self, state: list[Window], observation: Tensor
    ) -> tuple[Tensor, tuple[list[Window], Tensor | None]]:
        x, direct = self.encode(observation, len(state[0].steps))
        windows = []
        for layer, past in zip(self.blocks, state, strict=True):
            x, window = layer(x, past)
            windows.append(window)
        return layer_norm(x, x.shape[1:]), (windows, direct)

    def commit(self, latent: Tensor, rest: Rest) -> Tensor:  # type: ignore[override]
        return rest[0]


class AttentiveBackbone(Backbone):
    """The backbone, with one layer of attention over its last 64 latents before the decoder."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config)
        self.head = _Layer(config.width, 2 * config.width)

    def initial_state(self, batch_size: int) -> tuple:
        return super().initial_state(batch_size), self.head.empty(batch_size)

    def propose(self, state: tuple, observation: Tensor) -> tuple:
        latent, (memories, direct) = super().propose(state[0], observation)
        x, window = self.head(latent, state[1])
        return layer_norm(x, x.shape[1:]), (((latent, memories), window), direct)

    def commit(self, latent: Tensor, rest: tuple) -> tuple:
        return rest[0]
