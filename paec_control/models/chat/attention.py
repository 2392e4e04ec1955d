"""Attention with caches of our own, plugged into transformers' layers.

A cache has one tensor for each layer: [keys and values, rows, key heads, positions, head width].
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface

IMPLEMENTATION = "paec"
Cache = dict[int, Tensor]


class Settings(NamedTuple):
    """Of one layer."""

    layer: int
    window: int | None
    """How far back it looks."""
    softcap: float | None


class Pass(Protocol):
    def attend(self, queries: Tensor, new: Tensor, settings: Settings) -> Tensor:
        """Scaled queries [rows, key heads, group, count, head width], and the keys and values of
        the same positions, to a result in the shape of the queries."""


_current: ContextVar[Pass] = ContextVar("pass")


@contextmanager
def attending(current: Pass) -> Iterator[None]:
    token = _current.set(current)
    try:
        yield
    finally:
        _current.reset(token)


class Prefill:
    """Reads several texts in one row, with no padding. Each sees only itself and the fixed part.

    Args:
        fixed: the cache of the prompt's fixed part.
        texts: for each, how many positions of the fixed part it follows, and its own length.
        keep: a cache to fill, its shape but for the heads, and the row of each text. A text ends
            at the end of its row.
    """

    def __init__(
        self,
        fixed: Cache,
        texts: Sequence[tuple[int, int]],
        keep: tuple[Cache, tuple[int, int], Sequence[int]] | None = None,
    ) -> None:
        self._fixed, self._texts, self._keep = fixed, texts, keep
        self._biases: dict[tuple[int, int | None], Tensor] = {}

    @property
    def positions(self) -> Tensor:
        return torch.cat([torch.arange(start, start + count) for start, count in self._texts])[None]

    def attend(self, queries: Tensor, new: Tensor, settings: Settings) -> Tensor:
        results, counts = [], [count for _, count in self._texts]
        parts = zip(self._texts, queries.split(counts, 3), new.split(counts, 3), strict=True)
        for number, ((start, count), own, seen) in enumerate(parts):
            if start:
                seen = torch.cat([self._fixed[settings.layer][:, :, :, :start], seen], 3)
            if self._keep:
                cache, (height, width), rows = self._keep
                if settings.layer not in cache:
                    cache[settings.layer] = _empty_cache(new, height, width)
                cache[settings.layer][:, rows[number], :, -(start + count) :] = seen[:, 0]
            if (key := (number, settings.window)) not in self._biases:
                self._biases[key] = _causal_bias(start, count, settings.window).to(new.device)
            scores = (own.flatten(2, 3) @ seen[0].mT).unflatten(2, (-1, count))
            weights = _capped(scores, settings.softcap).add_(self._biases[key]).softmax(4)
            results.append((weights.flatten(2, 3) @ seen[1]).unflatten(2, (-1, count)))
        return torch.cat(results, 3)


class ChatRun:
    """The answers to a batch of prompts. The rows of a prompt are adjacent, and share its cache.

    Args:
        prompts: their cache, padded on the left.
        lengths: of the prompts in it.
    """

    def __init__(self, prompts: Cache, lengths: Sequence[int]) -> None:
        self._prompts, self._lengths, self._width = prompts, torch.tensor(lengths), max(lengths)
        self._written: Cache = {}
        self._biases: dict[int | None, Tensor] = {}
        self.position = 0
        self.sentences = torch.arange(len(lengths))
        """Which of the prompts that it started with are left."""
        self.weights = torch.empty(0)
        """The last layer's, at the newest position: [rows, key heads, group, prompt width]."""

    def begin_pass(self, rows: int, count: int) -> Tensor:
        """The positions of the next `count` tokens, [rows, count]."""
        self._biases.clear()
        lengths = self._lengths.repeat_interleave(rows // len(self._lengths))
        return lengths[:, None] + torch.arange(self.position, self.position + count)

    def attend(self, queries: Tensor, new: Tensor, settings: Settings) -> Tensor:
        rows, count, prompt = len(queries), queries.shape[3], self._prompts[settings.layer]
        beam, written = rows // prompt.shape[1], self._extended(settings.layer, new)

        def with_prompt(inputs: Tensor, cached: Tensor) -> Tensor:
            """A prompt's beams are so many more queries on one copy of it."""
            grouped = inputs.unflatten(0, (-1, beam)).transpose(1, 2).flatten(2, 3)
            return (grouped @ cached).unflatten(2, (beam, -1)).transpose(1, 2).flatten(0, 1)

        flat = queries.flatten(2, 3)
        scores = torch.cat([with_prompt(flat, prompt[0].mT), flat @ written[0].mT], 3)
        scores = _capped(scores, settings.softcap).unflatten(2, (-1, count))
        weights = scores.add_(self._bias(beam, count, settings.window, new.device)).softmax(4)
        self.weights = weights[:, :, :, -1, : self._width]
        on_prompt, on_written = weights.flatten(2, 3).tensor_split([self._width], 3)
        return (with_prompt(on_prompt, prompt[1]) + on_written @ written[1]).unflatten(
            2, (-1, count)
        )

    def reorder(self, order: Tensor) -> None:
        """New row i continues old row `order[i]`."""
        beam = next(iter(self._written.values())).shape[1] // len(self._lengths)
        left = order[::beam] // beam
        for cache, rows, used in (
            (self._written, order, self.position),
            (self._prompts, left, None),
        ):
            cache.update(zip(list(cache), rearranged([*cache.values()], rows, used), strict=True))
        self._lengths, self.sentences = self._lengths[left], self.sentences[left]

    def _extended(self, layer: int, new: Tensor) -> Tensor:
        start, stop = self.position, self.position + new.shape[3]
        cache = self._written.get(layer)
        if cache is None or cache.shape[3] < stop:
            larger = _empty_cache(new, new.shape[1], 2 * stop + 30)
            if cache is not None:
                larger[:, :, :, :start] = cache[:, :, :, :start]
            cache = self._written[layer] = larger
        cache[:, :, :, start:stop] = new
        return cache[:, :, :, :stop]

    def _bias(self, beam: int, count: int, window: int | None, device: torch.device) -> Tensor:
        if window not in self._biases:
            bias = _causal_bias(self._width + self.position, count, window)
            padding = torch.arange(bias.shape[1]) < self._width - self._lengths[:, None]
            bias = bias.masked_fill(padding[:, None], -math.inf).repeat_interleave(beam, 0)
            self._biases[window] = bias[:, None, None].to(device)
        return self._biases[window]


def _causal_bias(start: int, count: int, window: int | None) -> Tensor:
    """[count, start + count], for the positions from `start` on."""
    distances = torch.arange(start, start + count)[:, None] - torch.arange(start + count)
    hidden = (distances < 0) | (distances >= (window or start + count))
    return torch.zeros(hidden.shape).masked_fill_(hidden, -math.inf)


def _capped(scores: Tensor, softcap: float | None) -> Tensor:
    return scores.div_(softcap).tanh_().mul_(softcap) if softcap else scores


def _empty_cache(like: Tensor, rows: int, positions: int) -> Tensor:
    return like.new_zeros(2, rows, like.shape[2], positions, like.shape[4])


def _attention(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: object = None, **options: Any
) -> tuple[Tensor, None]:
    """As transformers calls it. It makes no mask for an implementation that it does not know."""
    settings = Settings(module.layer_idx, options.get("sliding_window"), options.get("softcap"))
    scale = options.get("scaling") or queries.shape[3] ** -0.5
    grouped = (queries * scale).unflatten(1, (keys.shape[1], -1))
    attended = _current.get().attend(grouped, torch.stack([keys, values]), settings)
    return attended.flatten(1, 2).transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _attention)


def rearranged(caches: list[Tensor], order: Tensor, used: int | None) -> list[Tensor]:
    """Caches [keys and values, rows, heads, positions, width], with their rows moved in place."""
    moved = (order != torch.arange(len(order))).nonzero()[:, 0]
    if len(moved):
        origins, moved = order[moved].to(caches[0].device), moved.to(caches[0].device)
        for cache in caches:
            filled = cache[:, :, :, :used]
            filled.index_copy_(1, moved, filled.index_select(1, origins))
    return [cache[:, : len(order)] for cache in caches]
