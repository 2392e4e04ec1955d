"""What the rest of PAEC needs from a library that runs a model."""

from collections.abc import Sequence, Sized
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from paec_control.errors import PaecError
from paec_control.text.vocabulary import Tokenizer

Sequences = Sequence[Sequence[int]]
"""Token ids of plain text: the host adds its model's prefix, language tags and end mark."""

LENGTH_FACTOR, LENGTH_OFFSET = 3, 10
"""A translation ends after this multiple of the source's tokens, plus this many."""


PADDING = -1
"""Where the rows of a batch have written unlike numbers of tokens, it precedes the shorter ones."""


class Goal(NamedTuple):
    """How one sentence is to be searched."""

    number: int
    """By which its batch knows it."""
    beam: int
    is_patient: bool
    """Whether a beam waits while an unfinished hypothesis is ahead. Retrieval can leave one sure
    hypothesis among poor ones that end early, and cut it off."""


class Forced(NamedTuple):
    """One row for each target token and each end mark, sentence after sentence. On the CPU."""

    keys: Tensor
    """[rows, key width]"""
    log_probs: Tensor | None
    """[rows, vocabulary], if asked for."""


class Attended(NamedTuple):
    """The last decoder layer's attention to the source, averaged over its heads."""

    weights: Tensor
    """[rows, at least the longest source]: column i is the source's token i."""
    context: Tensor
    """[rows, encoder width]: the encoder's states, so weighted."""


class Step(Protocol):
    """What a host calls while it decodes; see `RetrievalStep`."""

    @property
    def uses_memory(self) -> bool: ...

    @property
    def extra_pieces(self) -> int: ...

    @property
    def needs_attention(self) -> bool: ...

    def mix(
        self, tokens: Tensor, keys: Tensor, log_probs: Tensor, attended: Attended | None = None
    ) -> Tensor: ...

    def draft(self, tokens: Tensor) -> list[int]: ...

    def reorder(self, order: Tensor) -> None: ...


class ModelView(Protocol):
    """What a built-in controller may read of the model."""

    tokenizer: Tokenizer
    target_embeddings: Tensor
    """[vocabulary, width], on any device."""


class Host(ModelView, Protocol):
    fingerprint: str
    """Of the weights and the vocabularies."""
    device: torch.device
    precision: str
    key_layer: int
    max_source_length: int
    max_target_length: int

    def teacher_force(self, sources: Sequences, targets: Sequences, score: bool = False) -> Forced:
        """Run the model on known translations."""

    def decode(self, sources: Sequences, step: Step, beam: int) -> list[list[int]]:
        """The best translation of each source, without its end mark."""


class Batch(Protocol):
    """Sentences that are being decoded together. Once the last has ended, it is over."""

    def add(self, sources: Sequences, goals: Sequence[Goal]) -> None:
        """The step must have got their rows, after those that it had."""

    def advance(self) -> dict[int, list[int]]:
        """One step. Returns the translations that it finished, by their goals' numbers."""


@runtime_checkable
class ContinuousHost(Host, Protocol):
    """A host whose batches take in new sentences at any step."""

    def batch(self, step: Step) -> Batch:
        """An empty one. The step must not need attention."""


class Example(NamedTuple):
    """A translation for a prompt to show."""

    source: Sequence[int]
    target: Sequence[int]


@runtime_checkable
class PromptedHost(Host, Protocol):
    """A host whose model reads examples before each source. The last one stands nearest to it."""

    line_breaks: frozenset[int]
    """An output that ends with one of these tokens was stopped there."""
    language_names: Sequence[str]
    """As the prompt has them."""

    def is_cut_off(self, source: Sequence[int], output: Sequence[int]) -> bool:
        """Whether the output was stopped, for its length or because it loops."""

    def fits(self, source: Sequence[int], examples: Sequence[Example]) -> bool:
        """Whether the model has room for that prompt and its answer."""

    def teacher_force(
        self,
        sources: Sequences,
        targets: Sequences,
        score: bool = False,
        examples: Sequence[Sequence[Example]] = (),
    ) -> Forced: ...

    def decode(
        self, sources: Sequences, step: Step, beam: int, examples: Sequence[Sequence[Example]] = ()
    ) -> list[list[int]]: ...

    def source_log_probs(self, sources: Sequences, translations: Sequences) -> list[float]:
        """Of each source, when the model is asked to translate its translation back."""


def length_limit(source: Sized, max_target_length: int) -> int:
    """The most tokens before the end mark. It counts the source's end mark, as fairseq does."""
    return min(LENGTH_FACTOR * (len(source) + 1) + LENGTH_OFFSET, max_target_length)


def resolve_key_layer(key_layer: int, layers: int) -> int:
    """Decoder layers count from 0, or back from -1."""
    if not isinstance(key_layer, int) or not -layers <= key_layer < layers:
        raise PaecError(
            f"the key layer must be between {-layers} and {layers - 1} "
            f"for a decoder of {layers} layers, got {key_layer!r}"
        )
    return key_layer % layers
