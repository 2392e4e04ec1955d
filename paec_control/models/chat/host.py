"""The chat host."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import torch
from babel import Locale, UnknownLocaleError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from paec_control.devices import CPU
from paec_control.errors import PaecError, first_line
from paec_control.languages import language_tag
from paec_control.linear import kernel_of
from paec_control.models.chat.attention import ChatRun
from paec_control.models.chat.drafts import draft_from
from paec_control.models.chat.loops import ends_in_loop, is_repetitive
from paec_control.models.chat.network import ChatNetwork
from paec_control.models.chat.rules import ChatRules
from paec_control.models.chat.template import ChatTemplate
from paec_control.models.chat.tokenizer import ChatTokenizer
from paec_control.models.fingerprint import fingerprint
from paec_control.models.generation import NEVER, GenerationRules
from paec_control.models.host import (
    LENGTH_FACTOR,
    LENGTH_OFFSET,
    Attended,
    Example,
    Forced,
    Sequences,
    Step,
)
from paec_control.models.loader import load_chat_weights, load_config_and_tokenizer
from paec_control.models.scorer import SpeculativeScorer
from paec_control.models.search import search
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import ModelSpec

_MOST_POSITIONS, _LEAST_ROOM = 4096, 64
_LEAST_LENGTH_FACTOR = 2
_TOLERANCES = {"float32": 1e-3, "bfloat16": 0.2, "int8": 0.6}  # of the logits' spread


class _Answers:
    """The network's predictions for one batch.

    Args:
        last: the token that ends every prompt. It is fed as the first step.
        sources: if attention is watched, how far before that each source ends, and its keys.
    """

    def __init__(self, host: "ChatHost", last: int, sources: list[tuple[int, Tensor]]) -> None:
        self.rules, self.max_target_length = host.rules, host.max_target_length
        self._network, self._vocabulary = host.network, host.tokenizer.target_vocabulary
        self.eos, self._last, self._sources = self._vocabulary.eos, last, sources

    def predict(self, run: ChatRun, tokens: Tensor) -> tuple[Tensor, Tensor]:
        inputs = tokens[:, -1:] if tokens.shape[1] else torch.full((len(tokens), 1), self._last)
        logits, keys = self._network.advance(run, self._readable(inputs))
        return logits[:, 0], keys[:, 0]

    def predict_each(self, run: ChatRun, tokens: list[int]) -> tuple[Tensor, Tensor]:
        logits, keys = self._network.advance(run, self._readable(torch.tensor([tokens])))
        return logits[0], keys[0]

    def attended(self, run: ChatRun) -> Attended:
        """The source's own keys stand for an encoder's states."""
        weights, contexts = [], []
        beams = run.weights.mean((1, 2)).unflatten(0, (len(run.sentences), -1))
        for sentence, rows in zip(run.sentences.tolist(), beams, strict=True):
            gap, states = self._sources[sentence]
            own = rows[:, : rows.shape[1] - gap][:, rows.shape[1] - gap - len(states) :]
            own = own / own.sum(1, keepdim=True).clamp(min=1e-12)
            weights += own.unbind()
            contexts.append(own @ states)
        return Attended(pad_sequence(weights, batch_first=True), torch.cat(contexts))

    def _readable(self, tokens: Tensor) -> Tensor:
        return tokens.where(tokens < len(self._vocabulary), self._vocabulary.unk)


class _ChatScorer(SpeculativeScorer):
    """It drafts from the prompt, and ends loops."""

    def __init__(
        self,
        answers: _Answers,
        run: ChatRun,
        step: Step,
        sources: Sequences,
        examples: Sequence[Sequence[Example]],
    ) -> None:
        super().__init__(answers, run, step)
        self._chat_run, self._eos, self._sources, self._examples = (
            run,
            answers.eos,
            sources,
            examples,
        )
        self._may_repeat = list(map(is_repetitive, sources))

    def next_log_probs(self, tokens: Tensor) -> Tensor:
        log_probs, sentences = super().next_log_probs(tokens), self._chat_run.sentences.tolist()
        for row, written in enumerate(tokens.tolist()):
            sentence = sentences[row * len(sentences) // len(tokens)]
            if not self._may_repeat[sentence] and ends_in_loop(written):
                log_probs[row] = -math.inf
                log_probs[row, self._eos] = NEVER  # so that a beam prefers any other
        return log_probs

    def _draft(self, tokens: Tensor) -> list[int]:
        sentence = int(self._chat_run.sentences[0])
        texts = [*(each.target for each in self._examples[sentence][::-1]), self._sources[sentence]]
        return draft_from(texts, tokens[0].tolist()) or super()._draft(tokens)


class ChatHost:
    """Token ids stay on the CPU. States, keys and scores are on `device`."""

    def __init__(
        self, spec: ModelSpec, precision: str = "float32", device: torch.device = CPU
    ) -> None:
        self.device, self.precision, kernel = device, precision, kernel_of(precision, device)
        config, tokenizer = load_config_and_tokenizer(spec.name)
        self.template = ChatTemplate(tokenizer, spec.name, spec.languages)
        if (eos := self.template.closing) is None:
            raise PaecError(f"cannot use the chat template of {spec.name}: no token ends a turn")
        model = load_chat_weights(spec.name)
        size = len(model.get_output_embeddings().weight)
        self.tokenizer: Tokenizer = ChatTokenizer(tokenizer, size, eos, self.template.markers)
        vocabulary, generation = self.tokenizer.target_vocabulary, model.generation_config
        self.fingerprint = fingerprint(model, vocabulary)
        declared = generation.eos_token_id
        stops = [
            eos,
            tokenizer.eos_token_id,
            *(declared if isinstance(declared, list) else [declared]),
        ]
        rules = ChatRules(generation, vocabulary, stops)
        self.rules: GenerationRules = rules
        self.line_breaks = rules.line_breaks
        positions = getattr(config.get_text_config(), "max_position_embeddings", _MOST_POSITIONS)
        self._positions, self._loaded_tokenizer = min(positions, _MOST_POSITIONS), tokenizer
        try:
            self.network = ChatNetwork(model, kernel, device)
            self._adopt(spec)
            self._check(size)
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise PaecError(f"PAEC cannot run {spec.name}: {first_line(error)}") from error
        self.target_embeddings: Tensor = model.get_input_embeddings().weight.detach()

    def for_spec(self, spec: ModelSpec) -> Self:
        """A host with the same weights and tokenizer, for other languages or another key layer."""
        twin = copy.copy(self)
        twin._adopt(spec)
        return twin

    def _adopt(self, spec: ModelSpec) -> None:
        tokenizer, guidance = self._loaded_tokenizer, spec.options.get("prefix") or ""
        self.template = ChatTemplate(tokenizer, spec.name, spec.languages, guidance)
        self._reverse = ChatTemplate(
            tokenizer, spec.name, (spec.target_language, spec.source_language)
        )
        self.language_names: Sequence[str] = self.template.labels
        self.network = self.network.keyed_at(spec.key_layer)
        self.key_layer = self.network.key_layer
        room = self._positions - len(self.template.prompt([]))
        if room < _LEAST_ROOM:
            raise PaecError(f"the instruction leaves {spec.name} no room for a text")
        self.max_source_length, self.max_target_length = room // 4, room // 2
        expansion = _expansion(self.tokenizer, spec.languages)
        self._length_factor = max(LENGTH_FACTOR * expansion, _LEAST_LENGTH_FACTOR)

    def length_limit(self, source: Sequence[int]) -> int:
        limit = math.ceil(self._length_factor * (len(source) + 1)) + LENGTH_OFFSET
        return min(limit, self.max_target_length)

    def is_cut_off(self, source: Sequence[int], output: Sequence[int]) -> bool:
        loops = ends_in_loop(output) and not is_repetitive(source)
        return loops or len(output) >= self.length_limit(source)

    def fits(self, source: Sequence[int], examples: Sequence[Example]) -> bool:
        prompt = self.template.prompt(source, examples)
        return len(prompt) + self.length_limit(source) < self._positions

    @torch.inference_mode()
    def teacher_force(
        self,
        sources: Sequences,
        targets: Sequences,
        score: bool = False,
        examples: Sequence[Sequence[Example]] = (),
    ) -> Forced:
        return self._force(self.template, sources, targets, score, examples)

    @torch.inference_mode()
    def source_log_probs(self, sources: Sequences, translations: Sequences) -> list[float]:
        found = []
        for source, translation in zip(sources, translations, strict=True):
            log_probs = self._force(self._reverse, [translation], [source], score=True).log_probs
            assert log_probs is not None
            found.append(float(log_probs[range(len(source)), list(source)].sum()))
        return found

    @torch.inference_mode()
    def decode(
        self, sources: Sequences, step: Step, beam: int, examples: Sequence[Sequence[Example]] = ()
    ) -> list[list[int]]:
        examples = examples or [()] * len(sources)
        prompts = [self.template.prompt(*each) for each in zip(sources, examples, strict=True)]
        heads = [prompt[:-1] for prompt in prompts]
        run, states = self.network.start(self.template.fixed, heads, step.needs_attention)
        watched = []
        for source, own, keys in zip(sources, examples, states, strict=True):
            gap = self.template.after_source(len(own)) - 1
            watched.append((gap, keys[len(keys) - gap - len(source) : len(keys) - gap]))

        answers = _Answers(self, prompts[0][-1], watched)
        scorer = _ChatScorer(answers, run, step, sources, examples)
        limits, eos = list(map(self.length_limit, sources)), self.tokenizer.target_vocabulary.eos
        return search(scorer, limits, beam, eos, step.uses_memory, self.rules.length_penalty)

    def _force(
        self,
        template: ChatTemplate,
        sources: Sequences,
        targets: Sequences,
        score: bool,
        examples: Sequence[Sequence[Example]] = (),
    ) -> Forced:
        rows = zip(sources, targets, examples or [()] * len(sources), strict=True)
        texts = [[*template.prompt(source, own), *target] for source, target, own in rows]
        counts = [len(target) + 1 for target in targets]
        logits, keys = self.network.read(template.fixed, texts, counts, score)
        return Forced(keys.cpu(), None if logits is None else self.rules.log_probs(logits).cpu())

    @torch.inference_mode()
    def _check(self, size: int) -> None:
        """Our attention knows the families, not every variant of them: compare on a prompt."""
        fixed = self.template.fixed
        prompt, answer = self.template.prompt([size // 2]), [size // 3, size // 4]
        expected = self.network.adopt_attention([*prompt, *answer])[-len(answer) :]
        run, _ = self.network.start(fixed, [prompt])
        found = self.network.advance(run, torch.tensor([answer]))[0][0]
        if not expected.isfinite().all():
            raise ValueError("its weights are damaged, and give NaN or infinity")
        if (found - expected).std() > _TOLERANCES[self.precision] * expected.std():
            raise ValueError("its outputs differ from transformers' own")


def _expansion(tokenizer: Tokenizer, languages: tuple[str, str]) -> float:
    """Tokens of the target language for one of the source's, going by the names of countries. A
    vocabulary that was made for English can need several for a letter of another script."""
    try:
        locales = [Locale.parse(language_tag(language), sep="-") for language in languages]
    except (UnknownLocaleError, ValueError):
        return 1.0
    codes = sorted(locales[0].territories.keys() & locales[1].territories.keys())
    names = (" ".join(locale.territories[code] for code in codes) for locale in locales)
    source, target = (len(tokenizer.split_source(text)) for text in names)
    return target / source if source else 1.0
