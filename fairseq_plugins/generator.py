"""fairseq's own search, with the retrieval step between the model and the beam."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from fairseq.search import BeamSearch
from fairseq.sequence_generator import (
    EnsembleModelWithAlignment,
    SequenceGenerator,
    SequenceGeneratorWithAlignment,
)
from torch import Tensor

from fairseq_plugins.keys import captured_keys
from fairseq_plugins.wrapped import WrappedModel
from paec_control.decoding.confidence import TokenScores
from paec_control.models.host import Attended, Sequences, Step
from paec_control.text.vocabulary import Vocabulary

StepFactory = Callable[[Sequences, int, TokenScores], Step]
"""From the sources of a batch, the beam size, and what is to record the scores."""


class RetrievalEnsemble(EnsembleModelWithAlignment):
    """The keys come from `keyed`, one of `models`; the probabilities from all of them.

    `vocabulary` is the target's, in the keyed model's own ids.
    """

    sources: Sequences
    scores: TokenScores
    """These two are of the last batch."""

    def __init__(
        self,
        models: Sequence[Any],
        keyed: Any,
        key_layer: int,
        vocabulary: Vocabulary,
        make_step: StepFactory,
    ) -> None:
        super().__init__(models)
        self._keyed_index, self._key_layer = list(models).index(keyed), key_layer
        self._make_step = make_step
        self._vocabulary = vocabulary
        self._renumbering = keyed.decoder.renumbering if isinstance(keyed, WrappedModel) else None
        self._size = len(self._renumbering.to_model if self._renumbering else vocabulary)
        self._beam = 1
        self.limits: Tensor | None = None
        """For each row, how many tokens it may write. fairseq has only one limit a batch."""

    def set_decoder_beam_size(self, beam_size: int) -> None:
        self._beam = beam_size
        super().set_decoder_beam_size(beam_size)

    def forward_encoder(self, net_input: dict[str, Tensor]) -> Any:
        encoder, tokens = self.models[self._keyed_index].encoder, net_input["src_tokens"]
        if self._renumbering:
            sources = encoder.content(tokens)
        else:
            marks = encoder.dictionary.pad(), encoder.dictionary.eos()
            sources = [[token for token in row if token not in marks] for row in tokens.tolist()]
        self.sources, self.scores = sources, TokenScores(self._vocabulary)
        self._step = self._make_step(sources, self._beam, self.scores)
        if self._renumbering:
            encoder.watch_attention = self._step.needs_attention
        return super().forward_encoder(net_input)

    def forward_decoder(
        self, tokens: Tensor, encoder_outs: Any, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Any]:
        keyed, readable = self.models[self._keyed_index], self._readable(tokens)
        with captured_keys(keyed, self._key_layer) as captured:
            log_probs, attention = super().forward_decoder(readable, encoder_outs, *args, **kwargs)
        written, keys, attended = tokens[:, 1:], captured[-1][-1], None
        if self._step.needs_attention:
            attended = _attended(keyed, encoder_outs[self._keyed_index], attention)
        if renumbering := self._renumbering:
            written = renumbering.tokens_to_model(written)
            mixed = self._step.mix(written, keys, renumbering.scores_to_model(log_probs), attended)
            log_probs = renumbering.scores_to_fairseq(mixed)
        else:
            log_probs = self._step.mix(written, keys, log_probs, attended)
        if self.limits is not None and (over := self.limits <= written.shape[1]).any():
            eos = keyed.decoder.dictionary.eos()
            log_probs[over, :eos] = log_probs[over, eos + 1 :] = -math.inf
        return log_probs, attention

    def forward_align(self, src_tokens: Tensor, src_lengths: Tensor, tokens: Tensor) -> Any:
        return super().forward_align(src_tokens, src_lengths, self._readable(tokens))

    def reorder_incremental_state(self, incremental_states: Any, new_order: Tensor) -> None:
        super().reorder_incremental_state(incremental_states, new_order)
        self._step.reorder(new_order)
        if self.limits is not None:
            self.limits = self.limits[new_order]

    @property
    def uses_memory(self) -> bool:
        return self._step.uses_memory

    def model_tokens(self, tokens: Tensor) -> list[int]:
        """fairseq's ids as the keyed model's own."""
        return (self._renumbering.tokens_to_model(tokens) if self._renumbering else tokens).tolist()

    def _readable(self, tokens: Tensor) -> Tensor:
        """The store's extra pieces are `<unk>` to the model."""
        unk = self.models[self._keyed_index].decoder.dictionary.unk()
        return torch.where(tokens < self._size, tokens, unk)


def _attended(model: Any, encoded: dict[str, Any], attention: Tensor) -> Attended:
    if isinstance(model, WrappedModel):
        return model.host.attended(encoded["run"])
    states, padding = encoded["encoder_out"][0], encoded["encoder_padding_mask"][0]
    context = torch.einsum("rs,srw->rw", attention.to(states), states)
    padding_last = padding.byte().argsort(dim=1, stable=True)  # fairseq pads on the left
    return Attended(attention.gather(1, padding_last), context)


class _WatchedBeamSearch(BeamSearch):
    def step(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor, Tensor]:
        scores, tokens, beams = super().step(*args, **kwargs)
        self.leaders = scores.masked_fill(tokens == self.eos, -math.inf).amax(1)
        """For each open sentence, the score of its best unfinished hypothesis."""
        return scores, tokens, beams


class RetrievalGenerator(SequenceGenerator):
    """`vocabulary_size` counts the store's extra pieces. For `patient`, see `models.search`."""

    def __init__(
        self,
        *args: Any,
        ensemble: RetrievalEnsemble,
        vocabulary_size: int,
        patient: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.model, self.vocab_size = ensemble, vocabulary_size
        ensemble.set_decoder_beam_size(self.beam_size)
        self.search: Any
        if patient and type(self.search) is BeamSearch:
            self.search = _WatchedBeamSearch(self.tgt_dict)

    def finalize_hypos(self, step: int, *args: Any) -> list[int]:
        """Reopen a sentence that fairseq closes while an unfinished hypothesis is ahead."""
        finalized, finished, max_length = args[4], args[5], args[-1]
        sentences = [sentence for sentence, done in enumerate(finished) if not done]
        closed: list[int] = super().finalize_hypos(step, *args)
        if isinstance(self.search, _WatchedBeamSearch) and step < max_length:
            length = (step + 1) ** self.len_penalty if self.normalize_scores else 1
            for place in list(closed):
                hypotheses = finalized[sentences[place]]
                hypotheses.sort(key=lambda hypothesis: -float(hypothesis["score"]))
                if self.search.leaders[place] / length > hypotheses[0]["score"]:
                    hypotheses.pop()
                    finished[sentences[place]] = False
                    closed.remove(place)
        return closed


class RetrievalGeneratorWithAlignment(RetrievalGenerator, SequenceGeneratorWithAlignment):
    """For --print-alignment."""
