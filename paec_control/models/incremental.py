"""The decoder's run over one batch, a position or several at a time."""

import math

import torch
from torch import Tensor

from paec_control.models.network import Attention, Network, Padding


class DecoderRun:
    """Holds the attention caches. The rows of a sentence are adjacent, and share its source.

    Args:
        source: tokens [sentences, length], padded on the right, on the network's device.
        present: [sentences, length], false on padding.
        capacity: the positions to make room for at first.
        watch: keep the last layer's attention to the source, for `attention`.
    """

    def __init__(
        self,
        network: Network,
        source: Tensor,
        present: Tensor,
        key_layer: int,
        capacity: int,
        watch: bool = False,
    ) -> None:
        self._stack = stack = network.decoder
        self._key_layer, self._capacity = key_layer, capacity
        padding = Padding(present, source.device)
        self._device, self._padding = source.device, padding.bias
        encoded = network.encode(source, padding)
        self._encoded = padding.unpack(encoded) if watch else None
        self._queries = torch.empty(0)
        # For each layer: [keys and values, sentences, heads, length, head width].
        self._sources = []
        for layer in stack.layers:
            assert layer.source_attention and layer.source_attention.project_source
            projected = padding.unpack(layer.source_attention.project_source(encoded))
            self._sources.append(stack.split_heads(projected, 2).contiguous())
        self._past: list[Tensor] = []  # likewise, by row, with room for `capacity` positions
        self._bias = self._make_bias()
        self.position = 0

    def advance(self, tokens: Tensor, keys_only: bool = False) -> tuple[Tensor, Tensor]:
        """Feed tokens [rows, count]. Returns last states and retrieval keys, [rows, count, width].

        With `keys_only` it stops at the key layer: the states are meaningless, and the run is over.
        """
        stack = self._stack
        start, stop = self.position, self.position + tokens.shape[1]
        self._make_room(len(tokens), stop)
        bias = self._bias[:, :, start:stop, :stop]
        states = keys = stack.embed(tokens.to(self._device), start)
        for number, layer in enumerate(stack.layers):
            attention, past = layer.attention, self._past[number]
            heads = stack.split_heads(attention.project(stack.before(attention.norm, states)), 3)
            past[:, :, :, start:stop] = heads[1:]
            past_keys, past_values = past[:, :, :, :stop]
            update = attention.output(stack.attend(heads[0], past_keys, past_values, bias))
            states = stack.after(attention.norm, states, update)
            assert layer.source_attention
            states = self._attend_source(layer.source_attention, self._sources[number], states)
            inputs = stack.before(layer.feed_forward_norm, states)
            if number == self._key_layer:
                keys = inputs
                if keys_only:
                    break
            states = stack.after(layer.feed_forward_norm, states, layer.feed_forward(inputs))
        self.position = stop
        return states, keys

    def attention(self) -> tuple[Tensor, Tensor]:
        """At the newest position: weights [rows, source length], and the source so weighted."""
        assert self._encoded is not None
        keys = self._sources[-1][0]
        queries = self._queries[:, -1].reshape(len(keys), -1, self._queries.shape[2])
        scores = self._stack.split_heads(queries, 1)[0] @ keys.transpose(2, 3) * self._stack.scale
        weights = (scores if self._padding is None else scores + self._padding).softmax(3).mean(1)
        return weights.flatten(0, 1), (weights @ self._encoded).flatten(0, 1)

    def reorder(self, order: Tensor) -> None:
        """New row i continues old row `order[i]`. Only the rows that move are copied."""
        beam = self._past[0].shape[1] // self._sources[0].shape[1]
        self._past = rearranged(self._past, order, self.position)
        sentences = order[::beam] // beam
        self._sources = rearranged(self._sources, sentences, None)
        if self._padding is not None:
            self._padding = self._padding[sentences]
        if self._encoded is not None and len(sentences) < len(self._encoded):
            self._encoded = self._encoded[sentences]

    def _attend_source(self, attention: Attention, source: Tensor, states: Tensor) -> Tensor:
        stack = self._stack
        self._queries = queries = attention.project(stack.before(attention.norm, states))
        # A sentence's beams are so many more queries on one copy of its source.
        grouped = stack.split_heads(queries.view(source.shape[1], -1, queries.shape[2]), 1)[0]
        attended = stack.attend(grouped, source[0], source[1], self._padding)
        return stack.after(attention.norm, states, attention.output(attended.view_as(queries)))

    def _make_room(self, rows: int, positions: int) -> None:
        if self._past and positions <= self._capacity:
            return
        if positions > self._capacity:
            self._capacity = 2 * positions
            self._bias = self._make_bias()
        _, _, heads, _, width = self._sources[0].shape
        larger = [each.new_empty(2, rows, heads, self._capacity, width) for each in self._sources]
        for new, old in zip(larger, self._past, strict=False):
            new[:, :, :, : self.position] = old[:, :, :, : self.position]
        self._past = larger

    def _make_bias(self) -> Tensor:
        shape = 1, 1, self._capacity, self._capacity
        causal = torch.full(shape, -math.inf, device=self._device).triu(1)
        position_bias = self._stack.position_bias
        return position_bias(self._capacity) + causal if position_bias else causal


def rearranged(caches: list[Tensor], order: Tensor, used: int | None) -> list[Tensor]:
    """Caches [keys and values, rows, heads, positions, width], with their rows moved in place."""
    moved = (order != torch.arange(len(order))).nonzero()[:, 0]
    if len(moved):
        origins, moved = order[moved].to(caches[0].device), moved.to(caches[0].device)
        for cache in caches:
            filled = cache[:, :, :, :used]
            filled.index_copy_(1, moved, filled.index_select(1, origins))
    return [cache[:, : len(order)] for cache in caches]
