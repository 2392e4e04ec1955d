"""The host for transformers' encoder-decoder models."""

import copy
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from paec_control.devices import CPU
from paec_control.errors import PaecError
from paec_control.linear import kernel_of, plain
from paec_control.models.batches import padded
from paec_control.models.cache import CacheEntry
from paec_control.models.generation import GenerationRules
from paec_control.models.host import (
    PADDING,
    Attended,
    Forced,
    Goal,
    Sequences,
    Step,
    length_limit,
    resolve_key_layer,
)
from paec_control.models.incremental import DecoderRun
from paec_control.models.layouts import network_of
from paec_control.models.network import Network
from paec_control.models.prompts import prompt_for, with_forced_start
from paec_control.models.scorer import SpeculativeScorer
from paec_control.models.search import Search
from paec_control.models.tokenizer import HuggingFaceTokenizer
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import ModelSpec

_PROBE = [5, 7, 6], [6, 5]


class TransformersHost:
    """Token ids stay on the CPU. States, keys and scores are on `device`."""

    def __init__(
        self, spec: ModelSpec, precision: str = "float32", device: torch.device = CPU
    ) -> None:
        self.device, kernel = device, kernel_of(precision, device)
        self.precision = precision
        entry, expected = CacheEntry(spec.name), None
        if not (checkpoint := entry.read()):
            from paec_control.models.conversion import convert

            checkpoint, expected = convert(spec, *_PROBE)
        model, generation = checkpoint.model(device), SimpleNamespace(**checkpoint.generation)
        self._loaded = model.config, checkpoint.tokenizer, generation
        stacks = getattr(model, "model", model)  # T5 holds them itself
        self.tokenizer: Tokenizer = HuggingFaceTokenizer(
            checkpoint.tokenizer, len(stacks.encoder.embed_tokens.weight), len(model.lm_head.weight)
        )
        self.fingerprint = checkpoint.fingerprint
        self.target_embeddings: Tensor = stacks.decoder.embed_tokens.weight.cpu()
        self.pad: int = model.config.pad_token_id
        vocabulary = self.tokenizer.target_vocabulary
        self.rules = GenerationRules(generation, len(vocabulary), vocabulary.eos, [self.pad])
        self.network = network_of(model, kernel)
        self._adopt(spec)
        if expected is not None:
            exact = self.network if precision == "float32" else network_of(model, plain)
            self._check(exact, expected, spec.name)
            entry.write(checkpoint)

    def for_spec(self, spec: ModelSpec) -> Self:
        """A host with the same weights and tokenizer, for other languages or another key layer."""
        twin = copy.copy(self)
        twin._adopt(spec)
        return twin

    def _adopt(self, spec: ModelSpec) -> None:
        config, tokenizer, generation = self._loaded
        self.prompt = with_forced_start(prompt_for(config, tokenizer, spec), generation, tokenizer)
        self.key_layer = resolve_key_layer(spec.key_layer, len(self.network.decoder.layers))
        before, after, start = self.prompt
        self.max_source_length = self.network.max_positions - len(before) - len(after)
        self.max_target_length = self.network.max_positions - len(start)

    def start(self, sources: Sequences, watch: bool = False) -> DecoderRun:
        """Encode a batch, for `predict`."""
        run = DecoderRun(self.network, self.device, self.key_layer, watch)
        self.add(run, sources)
        return run

    def add(self, run: DecoderRun, sources: Sequences) -> None:
        """Append a row for each, which has read all of `prompt.before_target` but its end."""
        before, after, start = self.prompt
        run.add([[*before, *source, *after] for source in sources], self.pad)
        if len(start) > 1:
            run.advance(torch.tensor(start[:-1]).expand(len(sources), -1))

    def attended(self, run: DecoderRun) -> Attended:
        """Of a run that was started with `watch`."""
        weights, context = run.attention()
        return Attended(weights[:, len(self.prompt.before_source) :], context)

    def predict(self, run: DecoderRun, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [rows, vocabulary] and keys [rows, width] for what follows `tokens`."""
        vocabulary = self.tokenizer.target_vocabulary
        newest = tokens.numpy()[:, -1:] if tokens.shape[1] else np.full((len(tokens), 1), PADDING)
        inputs = np.where(newest < len(vocabulary), newest, vocabulary.unk)
        inputs[newest == PADDING] = self.prompt.before_target[-1]
        states, keys = run.advance(torch.from_numpy(inputs))
        return self.network.logits(states[:, -1]), keys[:, -1]

    def predict_each(self, run: DecoderRun, tokens: list[int]) -> tuple[Tensor, Tensor]:
        """Logits and keys after each of a lone hypothesis's next `tokens`."""
        vocabulary = self.tokenizer.target_vocabulary
        known = [token if token < len(vocabulary) else vocabulary.unk for token in tokens]
        states, keys = run.advance(torch.tensor([known]))
        return self.network.logits(states[0]), keys[0]

    @torch.inference_mode()
    def teacher_force(self, sources: Sequences, targets: Sequences, score: bool = False) -> Forced:
        before, after, start = self.prompt
        tokens, wanted = padded([[*start, *target] for target in targets], self.pad)
        wanted[:, : len(start) - 1] = False
        run = DecoderRun(self.network, self.device, self.key_layer, is_stepwise=False)
        run.add([[*before, *source, *after] for source in sources], self.pad, tokens.numel())
        states, keys = run.advance(tokens, keys_only=not score)
        log_probs = (
            self.rules.log_probs(self.network.logits(states[wanted])).cpu() if score else None
        )
        return Forced(keys[wanted].cpu(), log_probs)

    @torch.inference_mode()
    def decode(self, sources: Sequences, step: Step, beam: int) -> list[list[int]]:
        batch = self.batch(step)
        batch.add(sources, [Goal(n, beam, step.uses_memory) for n in range(len(sources))])
        return batch.search.finish()

    def batch(self, step: Step) -> "TransformersBatch":
        return TransformersBatch(self, step)

    @torch.inference_mode()
    def _check(self, network: Network, expected: Tensor, name: str) -> None:
        """`layouts` knows the families, not every variant of them: compare on a few tokens."""
        twin = copy.copy(self)
        twin.network = network
        found = twin.teacher_force([_PROBE[0]], [_PROBE[1]], score=True).log_probs
        assert found is not None
        if not expected.isfinite().all():
            raise PaecError(f"the weights of {name} are damaged: it gives NaN or infinity")
        if not torch.allclose(found, self.rules.log_probs(expected), rtol=1e-3, atol=1e-2):
            raise PaecError(f"PAEC cannot run {name}: its outputs differ from transformers' own")


class TransformersBatch:
    def __init__(self, host: TransformersHost, step: Step) -> None:
        self._host, eos = host, host.tokenizer.target_vocabulary.eos
        dtype = torch.float32 if host.precision == "float32" else torch.bfloat16
        self._run = DecoderRun(
            host.network, host.device, host.key_layer, watch=step.needs_attention, dtype=dtype
        )
        self._scorer = SpeculativeScorer(host, self._run, step)
        self.search = Search(self._scorer, eos, host.rules.length_penalty)

    @torch.inference_mode()
    def add(self, sources: Sequences, goals: Sequence[Goal]) -> None:
        self._scorer.drop_draft()
        copies = [1] * len(self._run.position) + [goal.beam for goal in goals]
        self._host.add(self._run, sources)
        self._run.reorder(torch.repeat_interleave(torch.tensor(copies)))
        limits = [length_limit(source, self._host.max_target_length) for source in sources]
        self.search.add(goals, limits)

    @torch.inference_mode()
    def advance(self) -> dict[int, list[int]]:
        return self.search.advance()
