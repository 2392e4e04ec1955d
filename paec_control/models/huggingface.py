"""The transformers host."""

import copy
import math
from collections import deque
from typing import Any

import torch
from torch import Tensor

from paec_control.devices import CPU
from paec_control.errors import PaecError
from paec_control.linear import kernel_of, plain
from paec_control.models.batches import padded
from paec_control.models.fingerprint import fingerprint
from paec_control.models.host import (
    Attended,
    Forced,
    Sequences,
    Step,
    length_limit,
    resolve_key_layer,
)
from paec_control.models.incremental import DecoderRun
from paec_control.models.layouts import network_of
from paec_control.models.loader import load_config_and_tokenizer, load_weights
from paec_control.models.network import Network
from paec_control.models.prompts import prompt_for
from paec_control.models.search import search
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
        config, tokenizer = load_config_and_tokenizer(spec.name)
        self.prompt = prompt_for(config, tokenizer, spec)
        model = load_weights(spec.name)
        source_size = len(model.get_encoder().embed_tokens.weight)
        self.tokenizer: Tokenizer = HuggingFaceTokenizer(
            tokenizer, source_size, len(model.lm_head.weight)
        )
        vocabularies = self.tokenizer.source_vocabulary, self.tokenizer.target_vocabulary
        self.fingerprint = fingerprint(model, *vocabularies)
        self.target_embeddings: Tensor = model.get_decoder().embed_tokens.weight.detach()
        self.pad: int = config.pad_token_id
        expected = self._reference(model)
        self.network = network_of(model.to(device), kernel)
        self.key_layer = resolve_key_layer(spec.key_layer, len(self.network.decoder.layers))
        before, after, start = self.prompt
        self.max_source_length = self.network.max_positions - len(before) - len(after)
        self.max_target_length = self.network.max_positions - len(start)
        exact = self.network if precision == "float32" else network_of(model, plain)
        self._check(exact, expected, spec.name)

    def start(self, sources: Sequences, capacity: int, watch: bool = False) -> DecoderRun:
        """Encode a batch. The run expects `prompt.before_target` first."""
        before, after, start = self.prompt
        tokens, present = padded([[*before, *source, *after] for source in sources], self.pad)
        return DecoderRun(
            self.network,
            tokens.to(self.device),
            present,
            self.key_layer,
            capacity + len(start),
            watch,
        )

    def attended(self, run: DecoderRun) -> Attended:
        """Of a run that was started with `watch`."""
        weights, context = run.attention()
        return Attended(weights[:, len(self.prompt.before_source) :], context)

    def predict(self, run: DecoderRun, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [rows, vocabulary] and keys [rows, width] for what follows `tokens`."""
        vocabulary = self.tokenizer.target_vocabulary
        if tokens.shape[1]:
            newest = tokens[:, -1:]
            inputs = newest.where(newest < len(vocabulary), vocabulary.unk)
        else:
            inputs = torch.tensor(self.prompt.before_target).expand(len(tokens), -1)
        states, keys = run.advance(inputs)
        return self.network.logits(states[:, -1]), keys[:, -1]

    def predict_each(self, run: DecoderRun, tokens: list[int]) -> tuple[Tensor, Tensor]:
        """Logits and keys after each of a lone hypothesis's next `tokens`."""
        vocabulary = self.tokenizer.target_vocabulary
        known = [token if token < len(vocabulary) else vocabulary.unk for token in tokens]
        states, keys = run.advance(torch.tensor([known]))
        return self.network.logits(states[0]), keys[0]

    @torch.inference_mode()
    def teacher_force(self, sources: Sequences, targets: Sequences, score: bool = False) -> Forced:
        start = self.prompt.before_target
        tokens, wanted = padded([[*start, *target] for target in targets], self.pad)
        wanted[:, : len(start) - 1] = False
        states, keys = self.start(sources, tokens.shape[1]).advance(tokens, keys_only=not score)
        log_probs = self.network.logits(states[wanted]).log_softmax(1).cpu() if score else None
        return Forced(keys[wanted].cpu(), log_probs)

    @torch.inference_mode()
    def decode(self, sources: Sequences, step: Step, beam: int) -> list[list[int]]:
        limits = [length_limit(source, self.max_target_length) for source in sources]
        run = self.start(sources, max(limits) * 2 // 3, step.needs_attention)
        scorer = _Scorer(self, run, step)
        return search(scorer, limits, beam, self.tokenizer.target_vocabulary.eos, step.uses_memory)

    @torch.inference_mode()
    def _reference(self, model: Any) -> Tensor:
        before, after, start = self.prompt
        return model(
            input_ids=torch.tensor([[*before, *_PROBE[0], *after]]),
            decoder_input_ids=torch.tensor([[*start, *_PROBE[1]]]),
        ).logits[0, len(start) - 1 :]

    def _check(self, network: Network, expected: Tensor, name: str) -> None:
        """`layouts` knows the families, not every variant of them: compare on a few tokens."""
        twin = copy.copy(self)
        twin.network = network
        found = twin.teacher_force([_PROBE[0]], [_PROBE[1]], score=True).log_probs
        assert found is not None
        if not torch.allclose(found, expected.log_softmax(1), rtol=1e-3, atol=1e-2):
            raise PaecError(f"PAEC cannot run {name}: its outputs differ from transformers' own")


class _Scorer:
    """The model and the retrieval step, as the search sees them."""

    def __init__(self, host: TransformersHost, run: DecoderRun, step: Step) -> None:
        self._host, self._run, self._step = host, run, step
        self._ahead: deque[tuple[int, Tensor, Tensor]] = deque()
        """Drafted tokens, each with the logits and the key that follow it."""

    def next_log_probs(self, tokens: Tensor) -> Tensor:
        logits, keys = self._predict(tokens)
        attended = self._host.attended(self._run) if self._step.needs_attention else None
        log_probs = self._step.mix(tokens, keys, logits.log_softmax(1), attended)
        log_probs[:, self._host.pad] = -math.inf
        return log_probs

    def reorder(self, order: Tensor) -> None:
        self._run.reorder(order)
        self._step.reorder(order)

    def _predict(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """A lone hypothesis is run together with its draft, for little more than the cost of one
        position. The step still sees one position at a time, so the output is the same."""
        if self._ahead and self._ahead[0][0] == int(tokens[0, -1]):
            return self._ahead.popleft()[1:]
        self._run.position -= len(self._ahead)
        self._ahead.clear()
        draft = self._step.draft(tokens) if len(tokens) == 1 and tokens.shape[1] else []
        draft = draft[: max(self._host.max_target_length - tokens.shape[1], 0)]
        if not draft:
            return self._host.predict(self._run, tokens)
        logits, keys = self._host.predict_each(self._run, [int(tokens[0, -1]), *draft])
        self._ahead.extend(zip(draft, logits[1:, None], keys[1:, None], strict=True))
        return logits[:1], keys[:1]
