"""Running the model on hypotheses, in batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from paec_control.decoding.confidence import TokenScores
from paec_control.decoding.controller import Controller, NoRetrieval
from paec_control.decoding.gauges import Gauge
from paec_control.decoding.retrieval import Retrieval
from paec_control.decoding.trace import Trace
from paec_control.models.batches import length_sorted_batches
from paec_control.models.host import (
    ContinuousHost,
    Host,
    PromptedHost,
    Sequences,
    Step,
    length_limit,
)
from paec_control.models.threads import FreeCores
from paec_control.pipeline.continuous import ContinuousBatch, Entrant
from paec_control.pipeline.hypotheses import Hypothesis
from paec_control.pipeline.prompting import Prompter
from paec_control.pipeline.scheduler import Outcome, Scheduler
from paec_control.pipeline.statistics import Statistics
from paec_control.pipeline.word_index import WordIndex
from paec_control.store.store import Store
from paec_control.text.fuzzy_repair import changed_words
from paec_control.text.oov.restoration import restore
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.splitter import STAND_IN
from paec_control.text.terms import Glossary
from paec_control.text.vocabulary import speller

_MOST_TWINS = 16
_TASKS = 1024  # at once: each holds a stack
Progress = Callable[[float], object]
"""Hears the share of the work that is done."""
Steer = Callable[[Step, Sequences, int], Step]
"""From a batch's step, sources and beam, the step that the host is to call instead."""


class _Request(NamedTuple):
    hypothesis: Hypothesis
    outcome: Outcome
    on_done: Callable[[int], object]
    """Hears how many source pieces it had."""


class Decoder:
    """The hypotheses of all its scheduler's tasks share batches, the longest first."""

    def __init__(
        self,
        store: Store,
        host: Host,
        controller: Controller,
        gauge: Gauge | None,
        beam: int,
        batch_size: int,
    ) -> None:
        self._cores = FreeCores()  # first, so that it has watched the machine for a while
        self.retrieval = Retrieval(store, controller, host, gauge)
        self.statistics = Statistics(searches=self.retrieval.counts)
        self.uses_memory = controller.uses_memory
        self.tracing = False
        self.steer: Steer | None = None
        self._model_alone = Retrieval(store, NoRetrieval(controller.settings), host)
        self._store, self._host = store, host
        self._beam, self._batch_size = beam, batch_size
        self._prompter: Prompter | None = None
        self.is_continuous = (
            isinstance(host, ContinuousHost)
            and controller.continuous_batching
            and not controller.needs_attention
        )
        """Whether a sentence takes the place of one that has ended. If not, and while it traces or
        is steered, a batch is decoded to its end."""
        self.scheduler = Scheduler(self._work, self._abandon)
        self._waiting: list[_Request] = []
        self._batch: ContinuousBatch[_Request] | None = None

    @property
    def room(self) -> int:
        """How many more sentences the next step could take."""
        return (
            self._batch_size - len(self._waiting) - len(self._batch.owners if self._batch else ())
        )

    def load(self) -> None:
        """Before the first use, and whenever the store has changed."""
        self._spellings = self._store.segments.spellings() if self.uses_memory else Spellings()
        vocabulary = self._host.tokenizer.target_vocabulary
        self.output_pieces = vocabulary.printable(self._store.extra_pieces)
        self.output_pieces[vocabulary.unk] = STAND_IN

    def prompt_from(self, index: WordIndex, glossary: Glossary) -> None:
        """Where a chat model's examples come from."""
        if isinstance(self._host, PromptedHost):
            self._prompter = Prompter(
                self._host, self._store.manifest.model.languages, index, glossary
            )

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

        def on_done(pieces: int) -> None:
            nonlocal done
            done += pieces
            if progress:
                progress(done / total)

        requests = [_Request(each, Outcome(), on_done) for each in hypotheses if each.pieces]
        self._waiting += requests
        self.scheduler.wait([request.outcome for request in requests])

    def together(self, functions: Sequence[Callable[[], object]]) -> None:
        """Call functions that decode, so that they share batches. The longest should be first."""
        self.scheduler.each(functions, max(_TASKS, 4 * self._batch_size))

    def _work(self) -> None:
        if not self.is_continuous or self.tracing or self.steer:
            self._decode_all()
        elif self._waiting or self._batch:
            self._step()

    def _abandon(self) -> None:
        self._waiting, self._batch = [], None
        self._cores.restore()

    def _step(self) -> None:
        assert isinstance(self._host, ContinuousHost)
        self._cores.adapt()
        batch = self._batch = self._batch or ContinuousBatch(self._host, self.retrieval)
        entrants = []
        if self._waiting and (room := self._batch_size - len(batch.owners)):
            self._waiting.sort(key=_length, reverse=True)
            entrants, self._waiting = (
                list(map(self._entrant, self._waiting[:room])),
                self._waiting[room:],
            )
        try:
            if entrants:
                batch.add(entrants)
            for request, number, tokens in batch.advance():
                hypothesis = request.hypothesis
                self._note_length(hypothesis, tokens)
                match = batch.step.fuzzy_matches().get(number)
                self._adopt(hypothesis, tokens, match, batch.scores, number)
                self._settle(request)
        except Exception as error:
            for request in batch.owners.values():
                self.scheduler.settle(request.outcome, error=error)
            batch.owners.clear()
        if not batch.owners:
            self._batch = None

    def _entrant(self, request: _Request) -> Entrant[_Request]:
        hypothesis = request.hypothesis
        source = self._host.tokenizer.source_vocabulary.ids(hypothesis.pieces or ())
        uses_memory = hypothesis.uses_memory or not self.uses_memory  # so that its steps count
        return Entrant(request, source, max(hypothesis.beam, self._beam), uses_memory)

    def _decode_all(self) -> None:
        """In batches of like length and kind."""
        waiting, self._waiting = self._waiting, []
        groups = defaultdict[tuple[bool, int], list[_Request]](list)
        for each in waiting:
            groups[each.hypothesis.uses_memory, max(each.hypothesis.beam, self._beam)].append(each)
        try:
            for (uses_memory, beam), group in groups.items():
                lengths = list(map(_length, group))
                for places in length_sorted_batches(lengths, max_size=self._batch_size):
                    batch = [group[place] for place in places]
                    self._cores.adapt()
                    self._decode_batch([each.hypothesis for each in batch], uses_memory, beam)
                    for request in batch:
                        self._settle(request)
        except Exception as error:
            for request in waiting:
                if not request.outcome.is_settled:
                    self.scheduler.settle(request.outcome, error=error)

    def _settle(self, request: _Request) -> None:
        request.on_done(_length(request))
        self.scheduler.settle(request.outcome)

    def _decode_batch(self, batch: list[Hypothesis], uses_memory: bool, beam: int) -> None:
        tokenizer = self._host.tokenizer
        sources = [tokenizer.source_vocabulary.ids(each.pieces or ()) for each in batch]
        retrieval = self.retrieval if uses_memory else self._model_alone
        trace = Trace() if self.tracing else None
        scores = TokenScores(tokenizer.target_vocabulary)
        step = retrieval.step(sources, beam, trace=trace, scores=scores)
        steered = self.steer(step, sources, beam) if self.steer else step
        if self._prompter:
            outputs = _prompted(self._prompter, batch, sources, steered, beam)
        else:
            outputs = self._host.decode(sources, steered, beam)
            for hypothesis, tokens in zip(batch, outputs, strict=True):
                self._note_length(hypothesis, tokens)
        if trace:
            for hypothesis, traced in zip(batch, trace.sentences(outputs), strict=True):
                shown = (each.segment for each in hypothesis.shown[::-1] if each.segment)
                hypothesis.traced = traced._replace(examples=tuple(shown))
            self.statistics.decode_seconds -= trace.seconds
        matches = step.fuzzy_matches()
        for place, (hypothesis, tokens) in enumerate(zip(batch, outputs, strict=True)):
            self._adopt(hypothesis, tokens, matches.get(place), scores, place)

    def _note_length(self, hypothesis: Hypothesis, tokens: list[int]) -> None:
        limit = length_limit(hypothesis.pieces or (), self._host.max_target_length)
        hypothesis.is_cut_off = len(tokens) >= limit

    def _adopt(
        self,
        hypothesis: Hypothesis,
        tokens: list[int],
        match: int | None,
        scores: TokenScores,
        number: int,
    ) -> None:
        """Give it the text of `tokens`. `match` is a segment that retrieval met, and `number` is
        the sentence's in `scores`."""
        tokenizer, segments = self._host.tokenizer, self._store.segments
        if match is not None and not hypothesis.fuzzy_match and (segment := segments.find(match)):
            hypothesis.fuzzy_match = match, segment
        language = self._store.manifest.model.target_language
        spell = speller(tokenizer, self.output_pieces)
        hypothesis.confidence = scores.confidence(number, tokens, spell)
        pieces = [piece for token in tokens if (piece := self.output_pieces[token])]
        hypothesis.text = restore(
            hypothesis.pieces or (), pieces, tokenizer, self._spellings, language
        )
        hypothesis.how = "model"
        if self._prompter:
            hypothesis.answer = hypothesis.text
            self._note_copied_match(hypothesis)
        if hypothesis.uses_memory:
            twins = segments.with_target(hypothesis.text, _MOST_TWINS)
            hypothesis.stored_sources = [segment.source for _, segment in twins]
        self.statistics.tokens += len(tokens) + 1

    def _note_copied_match(self, hypothesis: Hypothesis) -> None:
        """The checks compare with the match that was copied, which need not be the nearest."""
        for shown in hypothesis.shown:
            is_copied = not changed_words(shown.target, hypothesis.text)
            if (
                is_copied
                and shown.segment
                and (segment := self._store.segments.find(shown.segment))
            ):
                hypothesis.fuzzy_match = shown.segment, segment


def _length(request: _Request) -> int:
    return len(request.hypothesis.pieces or ())


def _prompted(
    prompter: Prompter, batch: list[Hypothesis], sources: Sequences, step: Step, beam: int
) -> list[list[int]]:
    for hypothesis, source in zip(batch, sources, strict=True):
        hypothesis.shown = prompter.shown_for(
            hypothesis.source, source, hypothesis.uses_memory, nearest=hypothesis.shows_nearest
        )
    examples = [prompter.examples(hypothesis.shown) for hypothesis in batch]
    outputs = prompter.host.decode(sources, step, beam, examples)
    for hypothesis, source, output in zip(batch, sources, outputs, strict=True):
        hypothesis.is_cut_off = prompter.host.is_cut_off(source, output)
        hypothesis.chatter = "" if hypothesis.is_cut_off else prompter.chatter(source, output)
    return outputs
