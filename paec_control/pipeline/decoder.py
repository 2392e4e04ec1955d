"""Running the model on plain sentences, and again where it left something out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from paec_control.decoding.controller import Controller, NoRetrieval
from paec_control.decoding.gauges import Gauge
from paec_control.decoding.retrieval import Retrieval
from paec_control.decoding.trace import Trace
from paec_control.models.batches import length_sorted_batches
from paec_control.models.host import Host, length_limit
from paec_control.pipeline.lookup import Memory
from paec_control.pipeline.statistics import Statistics
from paec_control.progress import log
from paec_control.store.store import Store
from paec_control.text.fuzzy_repair import changed_words, is_small_change, repaired, swaps_a_word
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.negation import misses_negation
from paec_control.text.oov.restoration import restore
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.splitter import STAND_IN
from paec_control.text.sentences import join_parts, split_sentences
from paec_control.text.substitution import Adapted, holds
from paec_control.types import TracedSentence, Unit

_NO_MARKUP = Marked("")


@dataclass
class Draft:
    """A masked text. It has `pieces` if the model is to translate it."""

    unit: Unit
    source: str
    text: str
    """The translation."""
    how: Literal["exact", "adapted", "model", "copied"] = "copied"
    segment: int | None = None
    pieces: list[str] | None = None
    adapted: Adapted | None = None
    """A stored translation that fits, if the model agrees that its new names stay as they are."""
    fuzzy_match: int | None = None
    """A segment with nearly this source, which retrieval met."""
    traced: TracedSentence | None = None
    sentences: list["Draft"] = field(default_factory=list)
    """If it was translated again, one sentence at a time."""

    def leaves(self) -> list["Draft"]:
        return self.sentences or [self]


class Writer:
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
        self.tracing = False
        self._alone = Retrieval(store, NoRetrieval(controller.settings), host)
        self._store, self._host, self._uses_memory = store, host, controller.uses_memory
        self._beam, self._batch_size = beam, batch_size

    def load(self, memory: Memory) -> None:
        """Before the first use, and whenever the store has changed."""
        self._memory = memory
        self._spellings = self._store.segments.spellings() if self._uses_memory else Spellings()
        vocabulary = self._host.tokenizer.target_vocabulary
        self.output_pieces = vocabulary.printable(self._store.extra_pieces)
        self.output_pieces[vocabulary.unk] = STAND_IN

    def draft(self, unit: Unit, text: str) -> Draft:
        """From the memory if it can be."""
        if stored := self._memory.exact(unit, _NO_MARKUP, text):
            return Draft(unit, text, *stored)
        adapted = self._memory.adapted(unit, text) if text else None
        if adapted and not adapted.names:
            return Draft(unit, text, adapted.text, "adapted", adapted.segment)
        draft = self.fresh_draft(unit, text)
        draft.adapted = adapted
        return draft

    def fresh_draft(self, unit: Unit, text: str) -> Draft:
        tokenizer = self._host.tokenizer
        pieces = tokenizer.split_source(text)
        readable = (piece for piece in pieces if piece in tokenizer.source_vocabulary)
        # Given nothing that it can read, a model makes something up.
        has_words = any(map(str.isalnum, text)) and any(map(str.isalnum, "".join(readable)))
        return Draft(unit, text, text, pieces=pieces if has_words else None)

    def write(
        self,
        drafts: list[Draft],
        alone: bool = False,
        advance: Callable[[float], object] = lambda share: None,
    ) -> None:
        """Translate those that need it; with the model `alone`, or with retrieval."""
        retrieval = self._alone if alone else self.retrieval
        for draft in drafts:
            if len(draft.pieces or ()) > self._host.max_source_length:
                draft.pieces = None
        self._decode(drafts, retrieval, advance)
        self._settle_negations(drafts)
        self._settle_copies(drafts)
        self._recover(drafts, retrieval)
        self._settle_names(drafts)

    def _decode(
        self,
        drafts: list[Draft],
        retrieval: Retrieval,
        advance: Callable[[float], object] = lambda share: None,
    ) -> None:
        drafts = [draft for draft in drafts if draft.pieces is not None]
        tokenizer = self._host.tokenizer
        sources = [tokenizer.source_vocabulary.ids(draft.pieces or ()) for draft in drafts]
        lengths = [len(source) for source in sources]
        done, total = 0, sum(lengths)
        for batch in length_sorted_batches(lengths, max_size=self._batch_size):
            batch_sources = [sources[i] for i in batch]
            trace = Trace() if self.tracing else None
            step = retrieval.step(batch_sources, self._beam, trace=trace)
            outputs = self._host.decode(batch_sources, step, self._beam)
            if trace:
                for i, traced in zip(batch, trace.sentences(outputs), strict=True):
                    drafts[i].traced = traced
                self.statistics.decode_seconds -= trace.seconds
            for place, segment in step.fuzzy_matches().items():
                drafts[batch[place]].fuzzy_match = segment
            for i, tokens in zip(batch, outputs, strict=True):
                draft = drafts[i]
                pieces = [piece for token in tokens if (piece := self.output_pieces[token])]
                draft.text = restore(draft.pieces or (), pieces, tokenizer, self._spellings)
                draft.how = "model"
                self.statistics.tokens += len(tokens) + 1
                done += lengths[i]
                if len(tokens) >= length_limit(sources[i], self._host.max_target_length):
                    log.warning("The translation of %.60r ran on to the length limit", draft.source)
            advance(done / total)

    def _recover(self, drafts: list[Draft], retrieval: Retrieval) -> None:
        """Translate again what lost a sentence, one sentence at a time; and what retrieval left
        without a word, with the model alone."""
        model = self._store.manifest.model
        for draft in drafts:
            sentences = split_sentences(draft.source, model.source_language) if draft.pieces else []
            if len(sentences) < 2:
                continue
            if len(sentences) > len(split_sentences(draft.text, model.target_language)):
                draft.sentences = [self.draft(draft.unit, sentence) for sentence in sentences]
        singles = [single for draft in drafts for single in draft.sentences]
        self._decode(singles, retrieval)
        self._settle_negations(singles)
        self._settle_copies(singles)
        if self._uses_memory:
            wordless = [d for d in drafts + singles if not any(map(str.isalnum, d.text))]
            self._decode(wordless, self._alone)
        self._settle_names(singles)
        for draft in drafts:
            if draft.sentences:
                draft.text = join_parts([s.text for s in draft.sentences], model.target_language)

    def _beside_the_model_alone(self, drafts: list[Draft]) -> list[tuple[Draft, Draft]]:
        alone = [Draft(draft.unit, draft.source, "", pieces=draft.pieces) for draft in drafts]
        self._decode(alone, self._alone)
        return list(zip(drafts, alone, strict=True))

    def _settle_negations(self, drafts: list[Draft]) -> None:
        """With a fuzzy match, retrieval can skip a negation that the source adds."""

        def misses(draft: Draft, text: str) -> bool:
            near = self._store.segments.find(draft.fuzzy_match) if draft.fuzzy_match else None
            languages = self._store.manifest.model.languages
            return near is not None and misses_negation(draft.source, text, near, languages)

        for draft, plain in self._beside_the_model_alone([d for d in drafts if misses(d, d.text)]):
            if not misses(draft, plain.text):
                draft.text, draft.traced = plain.text, plain.traced

    def _settle_copies(self, drafts: list[Draft]) -> None:
        """A fuzzy match's translation, word for word, has missed the word in which we differ."""
        copies = [(d, self.fresh_draft(d.unit, old)) for d in drafts if (old := self._copied(d))]
        plain = self._beside_the_model_alone([each for pair in copies for each in pair])
        for (draft, after), (_, before) in zip(plain[::2], plain[1::2], strict=True):
            text = repaired(draft.text, before.text, after.text)
            if text is None and swaps_a_word(before.source, after.source):
                draft.text, draft.traced = after.text, after.traced
            elif text and changed_words(draft.text, text):
                draft.text, draft.traced = text, None
                draft.how, draft.segment = "adapted", draft.fuzzy_match

    def _copied(self, draft: Draft) -> str | None:
        """The source of its fuzzy match, if it has that one's translation for other words."""
        near = self._store.segments.find(draft.fuzzy_match) if draft.fuzzy_match else None
        if near is None or draft.adapted or not self._memory.adapts:
            return None
        source, target = keyed_texts(near)
        is_copy = not changed_words(target, draft.text) and is_small_change(source, draft.source)
        return source if is_copy else None

    def _settle_names(self, drafts: list[Draft]) -> None:
        """A new name that the model copies, with the memory or alone, goes into the stored
        translation. One that it translates stays as it has it, but never beside the old name."""
        drafts = [draft for draft in drafts if draft.pieces]
        doubtful = [d for d in drafts if d.adapted and not d.adapted.fits(d.text)]
        for draft, plain in self._beside_the_model_alone(doubtful):
            assert draft.adapted
            keeps_old = any(holds(draft.text, name) for name in draft.adapted.names)
            if keeps_old or draft.adapted.fits(plain.text):
                draft.text, draft.traced, draft.sentences = plain.text, plain.traced, []
        for draft in drafts:
            if draft.adapted and draft.adapted.fits(draft.text):
                draft.text, draft.traced, draft.sentences = draft.adapted.text, None, []
                draft.how, draft.segment = "adapted", draft.adapted.segment
