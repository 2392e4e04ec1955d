"""The dynamics model (B.3) and the student (B.6), which have the same kind of encoder."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from paec_control.controllers.paper import actions
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.sensors import state as states


class Situation(NamedTuple):
    """What both networks read (Definition B.2). States are scaled."""

    state: Tensor
    """[rows, 11]"""
    history: Tensor
    """[rows, window, 11 + 6]: earlier states and actions, oldest first; zeros before the start."""
    auxiliary: Tensor
    """[rows, any]"""

    def take(self, rows: Tensor | slice) -> "Situation":
        return Situation(*(part[rows] for part in self))

    def followed_by(self, action: Tensor, state: Tensor) -> "Situation":
        return Situation(state, extended(self.history, self.state, action), self.auxiliary)


def extended(history: Tensor, state: Tensor, action: Tensor) -> Tensor:
    return torch.cat([history[:, 1:], torch.cat([state, action], 1)[:, None]], 1)


class Encoder(nn.Module):
    """Definitions B.4 to B.8: a situation to its context z, [rows, width]."""

    positions: Tensor

    def __init__(self, recipe: Recipe, layers: int, auxiliary_width: int) -> None:
        super().__init__()
        width = recipe.width
        self.embed_history = _perceptron(states.SIZE + actions.SIZE, width, width)
        self.embed_state = _perceptron(states.SIZE, width, width)
        self.embed_auxiliary = nn.Linear(auxiliary_width, width) if auxiliary_width else None
        self.layers = nn.ModuleList(_Layer(recipe) for _ in range(layers))
        rates = torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
        angles = torch.arange(1, recipe.window + 2)[:, None] * rates
        table = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        self.register_buffer("positions", table, persistent=False)

    def forward(self, situation: Situation) -> Tensor:
        now = self.embed_state(situation.state)
        if self.embed_auxiliary is not None:
            now = now + self.embed_auxiliary(situation.auxiliary)
        sequence = torch.cat([self.embed_history(situation.history), now[:, None]], 1)
        sequence = sequence + self.positions
        for number, layer in enumerate(self.layers, 1):
            sequence = layer(sequence, last_only=number == len(self.layers))
        return sequence[:, 0]


class _Layer(nn.Module):
    """Written out, as the Jacobian penalty needs a second derivative that fused attention lacks."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, self._heads, self._dropout = recipe.width, recipe.heads, recipe.dropout
        self.project, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = _perceptron(width, 4 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, sequence: Tensor, last_only: bool) -> Tensor:
        rows, length, _ = sequence.shape
        projected = self.project(sequence).view(rows, length, 3, self._heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        if last_only:
            sequence, queries = sequence[:, -1:], queries[:, :, -1:]
        weights = (queries @ keys.mT * keys.shape[3] ** -0.5).softmax(3)
        attended = self.output((weights @ values).transpose(1, 2).flatten(2))
        sequence = self.norms[0](sequence + self._dropped(attended))
        return self.norms[1](sequence + self._dropped(self.feed_forward(sequence)))

    def _dropped(self, values: Tensor) -> Tensor:
        return F.dropout(values, self._dropout) if self.training else values


class Dynamics(nn.Module):
    """T of Definition B.1, with the learnable parts of its losses."""

    def __init__(self, recipe: Recipe, auxiliary_width: int) -> None:
        super().__init__()
        self._recipe, width = recipe, recipe.width
        self.encoder = Encoder(recipe, recipe.layers, auxiliary_width)
        self.embed_action = nn.Linear(actions.SIZE, width)
        if recipe.attention_fusion:
            # Attention to a single key has weight 1, which leaves its two linear maps (B.18).
            self.attend = nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))
            self.norm = nn.LayerNorm(width)
        fused = width if recipe.attention_fusion else 2 * width
        sizes = (4, 4) if recipe.separate_heads else (8,)
        self.heads = nn.ModuleList(_perceptron(fused, width, size) for size in sizes)
        self.risk = nn.Linear(width, 1)
        self.log_variances = nn.Parameter(torch.zeros(len(states.PREDICTED)))
        self.raw_weights = nn.Parameter(
            torch.full((4,), math.log(math.e - 1)), requires_grad=recipe.learn_weights
        )

    @property
    def weights(self) -> Tensor:
        """P's diagonal (D.6). Left free, it shrinks to 0, where no CLF loss is left."""
        weights = F.softplus(self.raw_weights) + 1e-6
        return weights / weights.mean() if self._recipe.normalise_weights else weights

    def forward(self, situation: Situation, action: Tensor) -> Tensor:
        """The next scaled state, [rows, 11]."""
        return self.outcomes(self.encoder(situation), situation.state, action[:, None])[:, 0]

    def outcomes(self, context: Tensor, state: Tensor, candidates: Tensor) -> Tensor:
        """The next scaled state after each of `candidates` [rows or 1, count, 6]."""
        embedded, context = self.embed_action(candidates).tanh(), context[:, None]
        if self._recipe.attention_fusion:
            fused = self.norm(context + self.attend(embedded))
        else:
            fused = torch.cat(torch.broadcast_tensors(context, embedded), 2)
        output = torch.cat([head(fused) for head in self.heads], 2)
        state = state[:, None].expand(-1, output.shape[1], -1)
        if self._recipe.predict_delta:
            output = output + state[..., states.PREDICTED]
        return torch.cat([output[..., :4], state[..., states.PRESSURES], output[..., 4:]], 2)


class Student(nn.Module):
    def __init__(self, recipe: Recipe, auxiliary_width: int) -> None:
        super().__init__()
        self._first_choice = int(recipe.forced_retrieval)
        self.encoder = Encoder(recipe, recipe.student_layers, auxiliary_width)
        self.head = nn.Linear(recipe.width, actions.SIZE)

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor]:
        """Logits of the four index choices, and (k, λ)."""
        output = self.head(self.encoder(situation))
        return output[:, actions.INDEX], output[:, actions.AMOUNTS].sigmoid()

    def act(self, situation: Situation) -> Tensor:
        logits, amounts = self(situation)
        first = self._first_choice
        return actions.compose(logits[:, first:].argmax(1) + first, amounts)


def constrain_spectra(network: nn.Module) -> None:
    """Divide every linear map by its largest singular value (B.5) while it is trained."""
    for module in list(network.modules()):
        if isinstance(module, nn.Linear):
            spectral_norm(module)


def fix_spectra(network: nn.Module) -> None:
    """Make the division part of the weights."""
    for module in list(network.eval().modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))
