"""The decoder's run over a batch, a position or several at a time."""

import numpy as np
import torch
from torch import Tensor

from paec_control.models.attention import Cache, CompiledAttention, GatheredAttention, View, stacked
from paec_control.models.batches import padded
from paec_control.models.host import Sequences
from paec_control.models.network import Network, Padding

_ENCODED_TOKENS = 384  # at once, so that their states stay in the processor's cache
_FEW_POSITIONS = 16  # for more at once, matrix products are the quicker attention


class DecoderRun:
    """Holds the attention cache. Each row has a position of its own, so sentences may join.

    Args:
        watch: keep the last layer's attention to the source, for `attention`. No sentence may
            join then.
        is_stepwise: false if whole sentences will be fed, which need no compiled kernel.
        dtype: of the cache.
    """

    def __init__(
        self,
        network: Network,
        device: torch.device,
        key_layer: int,
        watch: bool = False,
        is_stepwise: bool = True,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._network, self._stack, self._device = network, network.decoder, device
        self._key_layer, self._watch, self._dtype = key_layer, watch, dtype
        self._is_compiled = is_stepwise and device.type == "cpu"
        self._sources = self._past = np.zeros((0, 0), np.int64)  # each row's cells
        self._source_lengths = np.zeros(0, np.int64)
        self.position = np.zeros(0, np.int64)
        """Of each row. Lowering it takes back the newest tokens."""
        self._cache: Cache | None = None
        self._bias: Tensor | None = None
        self._queries = self._encoded = torch.empty(0)

    def add(self, sources: Sequences, pad: int, room: int | None = None) -> None:
        """Encode sentences, and append a row for each.

        Args:
            room: how many target tokens a new cache is to hold, if that is known.
        """
        tokens = sum(map(len, sources))
        room = tokens + (2 * tokens if room is None else room)
        is_cached = self._device.type == "cpu"
        size = max(_ENCODED_TOKENS * len(sources) // tokens, 1) if is_cached else len(sources)
        for start in range(0, len(sources), size):
            self._encode(*padded(sources[start : start + size], pad), room)

    def _encode(self, source: Tensor, present: Tensor, room: int) -> None:
        encoded = self._network.encode(source.to(self._device), Padding(present, self._device))
        encoded, cells = encoded.flatten(0, -2), np.zeros(present.shape, np.int64)
        for number, layer in enumerate(self._stack.layers):
            assert layer.source_attention and layer.source_attention.project_source
            projected = layer.source_attention.project_source(encoded)
            if not self._cache:
                shape = len(self._stack.layers), room, projected.shape[1]
                self._cache = Cache(*shape, self._dtype, self._device)
            if not number:
                cells[present.numpy()], places = self._take(len(encoded))
            self._cache.write(number, places, projected)
        if self._watch:  # in a new cache, a token's cell is its place, from 1
            self._encoded = torch.cat([self._encoded.to(encoded), encoded])
        self._sources = stacked(self._sources, cells)
        self._past = stacked(self._past, cells[:, :0])
        self._source_lengths = np.append(self._source_lengths, present.numpy().sum(1))
        self.position = np.append(self.position, np.zeros(len(cells), np.int64))

    def advance(self, tokens: Tensor, keys_only: bool = False) -> tuple[Tensor, Tensor]:
        """Feed tokens [rows, count] to the last so many rows. Returns their last states and
        retrieval keys, [rows, count, width].

        With `keys_only` it stops at the key layer: the states are meaningless, and the run is over.
        """
        assert self._cache
        stack, (rows, count) = self._stack, tokens.shape
        positions = self.position[-rows:, None] + np.arange(count)
        if (longest := int(positions.max()) + 1) > self._past.shape[1]:
            self._past = stacked(self._past, np.zeros((0, max(2 * longest, 64)), np.int64))
        cells, places = self._take(rows * count)
        np.put_along_axis(self._past[-rows:], positions, cells.reshape(rows, count), 1)
        width = self._cache.layers[0].shape[1] // 2
        is_compiled = self._is_compiled and count <= _FEW_POSITIONS and not width // stack.heads % 8
        kind = CompiledAttention if is_compiled else GatheredAttention
        past = View(self._past[-rows:], positions + 1, self._position_bias(longest))
        attend_past = kind(stack, self._cache, past)
        attend_source = kind(stack, self._cache, self._source_view(rows, count))

        states = keys = stack.embed(
            tokens.to(self._device), torch.from_numpy(positions).to(self._device)
        )
        for number, layer in enumerate(stack.layers):
            attention = layer.attention
            projected = attention.project(stack.before(attention.norm, states))
            self._cache.write(number, places, projected.view(rows * count, -1)[:, width:])
            update = attention.output(attend_past(projected[:, :, :width], number))
            states = stack.after(attention.norm, states, update)

            assert layer.source_attention
            attention = layer.source_attention
            self._queries = attention.project(stack.before(attention.norm, states))
            update = attention.output(attend_source(self._queries, number))
            states = stack.after(attention.norm, states, update)

            inputs = stack.before(layer.feed_forward_norm, states)
            if number == self._key_layer:
                keys = inputs
                if keys_only:
                    break
            states = stack.after(layer.feed_forward_norm, states, layer.feed_forward(inputs))
        self.position[-rows:] += count
        return states, keys

    def attention(self) -> tuple[Tensor, Tensor]:
        """At the newest position: weights [rows, source length], and the source so weighted."""
        assert self._cache and self._watch
        stack, view = self._stack, self._source_view(len(self.position), 1)
        source = GatheredAttention(stack, self._cache, view)
        keys = stack.split_heads(source.gathered(self._cache.layers[-1]), 2)[0]
        scores = stack.split_heads(self._queries[:, -1:], 1)[0] @ keys.transpose(2, 3)
        weights = (scores * stack.scale + source.bias).softmax(3).mean(1)
        encoded = source.gathered(torch.nn.functional.pad(self._encoded, (0, 0, 1, 0)))
        return weights[:, 0], (weights @ encoded)[:, 0]

    def reorder(self, order: Tensor) -> None:
        """New row i continues old row `order[i]`."""
        rows = order.numpy()
        self._sources, self._source_lengths = self._sources[rows], self._source_lengths[rows]
        self._past, self.position = self._past[rows], self.position[rows]

    def _source_view(self, rows: int, count: int) -> View:
        return View(self._sources[-rows:], self._source_lengths[-rows:, None].repeat(count, 1))

    def _take(self, count: int) -> tuple[np.ndarray, Tensor]:
        """Free cells, also as an index on the device."""
        assert self._cache
        cells = self._cache.take(count, self._sources, self._past)
        return cells, torch.from_numpy(cells).to(self._device)

    def _position_bias(self, length: int) -> Tensor | None:
        """By distance, [at least `length`, heads]."""
        if self._stack.position_bias and (self._bias is None or len(self._bias) < length):
            self._bias = self._stack.position_bias(max(length + length // 2, 64))[0, :, :, 0]
            self._bias = self._bias.T.contiguous()
        return self._bias
