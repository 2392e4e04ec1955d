"""Running the model on hypotheses, in batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from paec_control.decoding.confidence import TokenScores
from paec_control.decoding.controller import Controller, NoRetrieval
from paec_control.decoding.gauges import Gauge
from paec_control.decoding.retrieval import Retrieval
from paec_control.decoding.trace import Trace
from paec_control.models.batches import length_sorted_batches
from paec_control.models.host import Host, length_limit
from paec_control.pipeline.hypotheses import Hypothesis
from paec_control.pipeline.statistics import Statistics
from paec_control.store.store import Store
from paec_control.text.oov.restoration import restore
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.splitter import STAND_IN
from paec_control.text.vocabulary import speller

_MOST_TWINS = 16
Progress = Callable[[float], object]
"""Hears the share of the work that is done."""


class Decoder:
    def __init__(
        self,
        store: Store,
        host: Host,
        controller: Controller,
        gauge: Gauge | None,
        beam: int,
        batch_size: int,
    ) -> None:
        self.retrieval = Retrieval(store, controller, host, gauge)
        self.statistics = Statistics(searches=self.retrieval.counts)
        self.uses_memory = controller.uses_memory
        self.tracing = False
        self._model_alone = Retrieval(store, NoRetrieval(controller.settings), host)
        self._store, self._host = store, host
        self._beam, self._batch_size = beam, batch_size

    def load(self) -> None:
        """Before the first use, and whenever the store has changed."""
        self._spellings = self._store.segments.spellings() if self.uses_memory else Spellings()
        vocabulary = self._host.tokenizer.target_vocabulary
        self.output_pieces = vocabulary.printable(self._store.extra_pieces)
        self.output_pieces[vocabulary.unk] = STAND_IN

    def pieces_of(self, text: str) -> list[str] | None:
        """None if the model can read nothing of it, since it would then make something up."""
        tokenizer = self._host.tokenizer
        pieces = tokenizer.split_source(text)
        readable = "".join(piece for piece in pieces if piece in tokenizer.source_vocabulary)
        return pieces if any(map(str.isalnum, text)) and any(map(str.isalnum, readable)) else None

    def decode(self, hypotheses: Sequence[Hypothesis], progress: Progress | None = None) -> None:
        """Give a `text` to each that has `pieces`, unless they are too many for the model."""
        for hypothesis in hypotheses:
            if len(hypothesis.pieces or ()) > self._host.max_source_length:
                hypothesis.pieces = None
            if hypothesis.budget:
                hypothesis.budget.pieces -= len(hypothesis.pieces or ())
        done, total = 0, sum(len(each.pieces or ()) for each in hypotheses)
        groups = defaultdict[tuple[bool, int], list[Hypothesis]](list)
        for each in hypotheses:
            if each.pieces:
                groups[each.uses_memory, max(each.beam, self._beam)].append(each)
        for (uses_memory, beam), group in groups.items():
            lengths = [len(each.pieces or ()) for each in group]
            for places in length_sorted_batches(lengths, max_size=self._batch_size):
                self._decode_batch([group[place] for place in places], uses_memory, beam)
                done += sum(lengths[place] for place in places)
                if progress:
                    progress(done / total)

    def _decode_batch(self, batch: list[Hypothesis], uses_memory: bool, beam: int) -> None:
        tokenizer = self._host.tokenizer
        sources = [tokenizer.source_vocabulary.ids(each.pieces or ()) for each in batch]
        retrieval = self.retrieval if uses_memory else self._model_alone
        trace = Trace() if self.tracing else None
        scores = TokenScores(tokenizer.target_vocabulary)
        step = retrieval.step(sources, beam, trace=trace, scores=scores)
        outputs = self._host.decode(sources, step, beam)
        if trace:
            for hypothesis, traced in zip(batch, trace.sentences(outputs), strict=True):
                hypothesis.traced = traced
            self.statistics.decode_seconds -= trace.seconds
        for place, number in step.fuzzy_matches().items():
            if not batch[place].fuzzy_match and (segment := self._store.segments.find(number)):
                batch[place].fuzzy_match = number, segment
        language = self._store.manifest.model.target_language
        spell = speller(tokenizer, self.output_pieces)
        for place, (hypothesis, tokens) in enumerate(zip(batch, outputs, strict=True)):
            hypothesis.confidence = scores.confidence(place, tokens, spell)
            pieces = [piece for token in tokens if (piece := self.output_pieces[token])]
            hypothesis.text = restore(
                hypothesis.pieces or (), pieces, tokenizer, self._spellings, language
            )
            hypothesis.how = "model"
            if uses_memory:
                twins = self._store.segments.with_target(hypothesis.text, _MOST_TWINS)
                hypothesis.stored_sources = [segment.source for _, segment in twins]
            self.statistics.tokens += len(tokens) + 1
            limit = length_limit(sources[place], self._host.max_target_length)
            hypothesis.is_cut_off = len(tokens) >= limit
