"""An encoder-decoder Transformer for inference, with no more in its loop than the arithmetic.

`layouts` fills it with the weights of a Hugging Face model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.linear import Function


@dataclass
class Attention:
    norm: Function
    project: Function
    """To queries, keys and values; or, over the source, to queries alone."""
    output: Function
    project_source: Function | None = None
    """The encoder's output to keys and values."""


@dataclass
class Layer:
    attention: Attention
    feed_forward_norm: Function
    feed_forward: Function
    source_attention: Attention | None = None


@dataclass
class Stack:
    """An encoder or a decoder."""

    embed: Callable[[Tensor, Tensor], Tensor]
    """Tokens [batch, length] and their positions, to states [batch, length, width]."""
    layers: list[Layer]
    final_norm: Function
    heads: int
    scale: float
    """Of attention scores."""
    norm_first: bool
    position_bias: Callable[[int], Tensor] | None = None
    """A length, to a bias on attention scores [1, heads, length, length]."""

    def before(self, norm: Function, states: Tensor) -> Tensor:
        """The input of a sublayer."""
        return norm(states) if self.norm_first else states

    def after(self, norm: Function, states: Tensor, update: Tensor) -> Tensor:
        """The states that follow a sublayer."""
        states = update.add_(states)
        return states if self.norm_first else norm(states)

    def split_heads(self, projected: Tensor, parts: int) -> Tensor:
        """[batch, length, parts × width] to [parts, batch, heads, length, head width]."""
        batch, length, _ = projected.shape
        return projected.view(batch, length, parts, self.heads, -1).permute(2, 0, 3, 1, 4)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        """Heads in, [batch, length, width] out."""
        if queries.shape[2] == 1 and len(queries) > 4:  # here the fused kernel is the slower one
            scores = (queries @ keys.transpose(2, 3)).mul_(self.scale)
            mixed = (scores if bias is None else scores.add_(bias)).softmax(3) @ values
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, bias, scale=self.scale)
        return mixed.transpose(1, 2).flatten(2)


@dataclass
class Network:
    encoder: Stack
    decoder: Stack
    logits: Function
    """From the decoder's last states, before its final norm."""
    max_positions: int

    def encode(self, tokens: Tensor, padding: "Padding") -> Tensor:
        """The states of a padded batch of sources, packed."""
        stack, places = self.encoder, torch.arange(tokens.shape[1], device=tokens.device)
        states, bias = padding.pack(stack.embed(tokens, places)), padding.bias
        if stack.position_bias:
            positions = stack.position_bias(tokens.shape[1])
            bias = positions if bias is None else positions + bias
        for layer in stack.layers:
            attention = layer.attention
            projected = padding.unpack(attention.project(stack.before(attention.norm, states)))
            heads = stack.split_heads(projected, 3)
            attended = padding.pack(stack.attend(heads[0], heads[1], heads[2], bias))
            states = stack.after(attention.norm, states, attention.output(attended))
            update = layer.feed_forward(stack.before(layer.feed_forward_norm, states))
            states = stack.after(layer.feed_forward_norm, states, update)
        return stack.final_norm(states)


class Padding:
    """Only attention needs sources side by side. The other layers get their real tokens, packed.

    Args:
        present: [batch, length] on the CPU, false on padding.
    """

    def __init__(self, present: Tensor, device: torch.device) -> None:
        self._shape = present.shape
        self._places: Tensor | None = None
        self.bias: Tensor | None = None
        """On attention scores, [batch, 1, 1, length]."""
        if not present.all():
            self._places = present.flatten().nonzero()[:, 0].to(device)
            self._origins = (present.flatten().cumsum(0) - 1).to(device)
            bias = torch.zeros(present.shape).masked_fill(~present, -math.inf)
            self.bias = bias[:, None, None].to(device)

    def pack(self, states: Tensor) -> Tensor:
        if self._places is None:
            return states
        return states.flatten(0, 1).index_select(0, self._places)

    def unpack(self, states: Tensor) -> Tensor:
        """To [batch, length, width], with a sentence's last state repeated on its padding."""
        if self._places is None:
            return states
        return states.index_select(0, self._origins).unflatten(0, self._shape)
