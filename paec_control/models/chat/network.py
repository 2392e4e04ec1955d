"""A decoder-only model of transformers, with our linear kernels and attention."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from paec_control.linear import Kernel
from paec_control.models.batches import length_sorted_batches
from paec_control.models.chat.attention import (
    IMPLEMENTATION,
    Cache,
    ChatRun,
    Pass,
    Prefill,
    attending,
)
from paec_control.models.host import Sequences, resolve_key_layer

_CPU_TOKENS, _GPU_TOKENS = 512, 8192  # read in one pass


class ChatNetwork:
    """It takes `model` over, and computes in float32 whatever its weights are stored in."""

    def __init__(self, model: Any, kernel: Kernel, device: torch.device) -> None:
        _use_kernel(model, kernel, device)
        self._model, self._device = model.to(device, torch.float32), device
        self._layers = model.get_decoder().layers
        self.key_layer = len(self._layers) - 1
        self._most_tokens = _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS
        self._fixed: dict[tuple[int, ...], Cache] = {}

    def keyed_at(self, key_layer: int) -> Self:
        twin = copy.copy(self)
        twin.key_layer = resolve_key_layer(key_layer, len(self._layers))
        return twin

    def adopt_attention(self, probe: list[int]) -> Tensor:
        """Change to our attention. Returns the logits of `probe` with transformers' own."""
        self._model.set_attn_implementation("eager")
        logits = self._model(torch.tensor([probe], device=self._device), use_cache=False).logits[0]
        self._model.set_attn_implementation(IMPLEMENTATION)
        return logits

    def read(
        self, fixed: Sequence[int], texts: Sequences, counts: Sequence[int], score: bool
    ) -> tuple[Tensor | None, Tensor]:
        """Logits, if asked for, and keys at the last `counts` positions of each text."""
        logits, keys = [torch.empty(0)] * len(texts), [torch.empty(0)] * len(texts)
        for batch, parts in self._batches(fixed, texts, counts):
            ends = torch.tensor([count for _, count in parts]).cumsum(0).tolist()
            sizes = [counts[row] for row in batch]
            wanted = torch.cat([torch.arange(e - n, e) for e, n in zip(ends, sizes, strict=True)])
            prefill, wanted = Prefill(self._cache_of(fixed), parts), wanted.to(self._device)
            found = self._prefill(prefill, [texts[row] for row in batch], parts, score and wanted)
            for row, own in zip(batch, found[1][0, wanted].split(sizes), strict=True):
                keys[row] = own
            for row, own in zip(batch, found[0][0].split(sizes) if score else (), strict=False):
                logits[row] = own
        return torch.cat(logits) if score else None, torch.cat(keys)

    def start(
        self, fixed: Sequence[int], prompts: Sequences, watch: bool = False
    ) -> tuple[ChatRun, list[Tensor]]:
        """Read the prompts. With `watch`, also give the keys of each, past its fixed part."""
        cache, shape = Cache(), (len(prompts), max(map(len, prompts)))
        states = [torch.empty(0)] * len(prompts)
        for batch, parts in self._batches(fixed, prompts, [1] * len(prompts)):
            prefill = Prefill(self._cache_of(fixed), parts, (cache, shape, batch))
            _, keys = self._prefill(prefill, [prompts[row] for row in batch], parts)
            for row, own in zip(batch, keys[0].split([n for _, n in parts]), strict=True):
                states[row] = own if watch else states[row]
        if len(cache) != len(self._layers):
            raise ValueError("some of its layers have no attention, but a recurrent state")
        return ChatRun(cache, [len(prompt) for prompt in prompts]), states

    def advance(self, run: ChatRun, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Feed tokens [rows, count]. Returns logits and keys, [rows, count, ...]."""
        found = self._forward(run, tokens, run.begin_pass(*tokens.shape), 0)
        run.position += tokens.shape[1]
        return found

    def _batches(
        self, fixed: Sequence[int], texts: Sequences, least: Sequence[int]
    ) -> list[tuple[list[int], list[tuple[int, int]]]]:
        """The rows of each pass. For each row, how many of its tokens are cached, and how many
        are to be read: at least `least`."""
        parts = []
        for text, count in zip(texts, least, strict=True):
            pairs = list(zip(fixed, text[: len(text) - count], strict=False))
            shared = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
            parts.append((shared, len(text) - shared))
        batches = length_sorted_batches([n for _, n in parts], max_tokens=self._most_tokens)
        return [(batch, [parts[row] for row in batch]) for batch in batches]

    def _cache_of(self, fixed: Sequence[int]) -> Cache:
        if fixed and tuple(fixed) not in self._fixed:
            cache, parts = Cache(), [(0, len(fixed))]
            self._prefill(Prefill({}, parts, (cache, (1, len(fixed)), [0])), [fixed], parts)
            self._fixed[tuple(fixed)] = cache
        return self._fixed.get(tuple(fixed), {})

    def _prefill(
        self,
        prefill: Prefill,
        texts: Sequences,
        parts: Sequence[tuple[int, int]],
        scored: Tensor | bool = False,
    ) -> tuple[Tensor, Tensor]:
        own = (text[start:] for text, (start, _) in zip(texts, parts, strict=True))
        tokens = torch.tensor([[token for text in own for token in text]])
        return self._forward(prefill, tokens, prefill.positions, 1 if scored is False else scored)

    def _forward(
        self, current: Pass, tokens: Tensor, positions: Tensor, scored: Tensor | int
    ) -> tuple[Tensor, Tensor]:
        """`scored` is transformers' `logits_to_keep`."""
        keys: list[Tensor] = []
        layer = self._layers[self.key_layer]
        feed_forward = getattr(layer, "mlp", None) or layer.feed_forward
        hook = feed_forward.register_forward_pre_hook(lambda _, given: keys.append(given[0]))
        with hook, attending(current):
            output = self._model(
                input_ids=tokens.to(self._device),
                position_ids=positions.to(self._device),
                use_cache=False,
                logits_to_keep=scored,
            )
        return output.logits, keys[0].view(*tokens.shape, -1)


def _use_kernel(model: nn.Module, kernel: Kernel, device: torch.device) -> None:
    """A layer at a time, so that a model in 16 bits never takes twice its size."""
    for module in model.modules():
        if type(module) is nn.Linear:
            bias = None if module.bias is None else module.bias.detach().to(device, torch.float32)
            multiply = kernel(module.weight.detach().to(device, torch.float32), bias)
            module.forward = multiply  # type: ignore[method-assign, assignment]
            module.weight = nn.Parameter(torch.empty(0), requires_grad=False)
