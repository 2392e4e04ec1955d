"""Units in, translations out. `TextPipeline.translate_units` is a segment's whole way."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from paec_control.decoding.controller import Controller
from paec_control.decoding.gauges import Gauge
from paec_control.models.host import Host
from paec_control.pipeline.checks import Job
from paec_control.pipeline.cover import cover
from paec_control.pipeline.decoder import Decoder, Progress
from paec_control.pipeline.exact import exact_translation
from paec_control.pipeline.hypotheses import Span
from paec_control.pipeline.lookup import MemoryLookup
from paec_control.pipeline.loop import Loop, share_budget
from paec_control.pipeline.passages import passages_of
from paec_control.pipeline.risk.assessor import Assessor
from paec_control.pipeline.segmentation import LINE_BREAK, Layout, Segmenter
from paec_control.pipeline.word_index import WordIndex
from paec_control.store.job_store import JobStore
from paec_control.store.learned_terms import read_terms
from paec_control.store.store import Store
from paec_control.store.tensor_files import digest
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.projection import phrases, project
from paec_control.text.markup.unmasking import unmask
from paec_control.text.vocabulary import speller
from paec_control.types import Finding, Passage, Term, Translation, Unit

Advance = Callable[[int], object]
"""Hears how many more units' worth of work is done."""


class TextPipeline:
    """On a lazy store, the units of one call are a job, and choose their segments together.

    Args:
        gauge: replaces the one that the controller's budgets ask for.
        key_host: gives the model in float32, for a lazy store's keys. By default that is `host`.
    """

    def __init__(
        self,
        store: Store,
        host: Host,
        controller: Controller,
        beam: int = 1,
        batch_size: int = 32,
        exact_matches: bool = True,
        gauge: Gauge | None = None,
        glossary: Sequence[Term] = (),
        key_host: Callable[[], Host] | None = None,
    ) -> None:
        self.job_store = None
        if store.manifest.lazy and controller.uses_memory and controller.needs_keys:
            self.job_store = JobStore(store, host, key_host or (lambda: host))
        self.searched = self.job_store or store
        """The store whose entries the traces name."""
        self.decoder = Decoder(self.searched, host, controller, gauge, beam, batch_size)
        self.retrieval, self.statistics = self.decoder.retrieval, self.decoder.statistics
        self._store, self._host = store, host
        self._matches = exact_matches and controller.uses_memory
        self._repairs = exact_matches and controller.repairs_fuzzy_matches
        self.languages, self._given_terms = store.manifest.model.languages, glossary
        settings = {
            "controller": f"{type(controller).__name__} {controller.weights_id}".strip(),
            **dataclasses.asdict(controller.settings),
            "beam": beam,
            "precision": host.precision,
            "exact matches": exact_matches,
            "glossary": digest(sorted(glossary))[:16],
        }
        self.assessor = Assessor(store, settings)
        self._load()

    def translate_units(
        self, units: Sequence[Unit], advance: Advance = lambda units: None, trace: bool = False
    ) -> list[Translation]:
        """With `trace`, each passage records what was done at each token."""
        progress = _progress(advance, len(units))
        with self.statistics.timing():
            segments = self._store.segments
            known = [exact_translation(unit, self._memory, segments) for unit in units]
            new = [unit for unit, found in zip(units, known, strict=True) if not found]
            assembled = iter(self.unassessed(new, progress, trace))
            self.assessor.refresh()
            translations = [
                found or self.assessor.assess(unit.text, next(assembled))
                for unit, found in zip(units, known, strict=True)
            ]
        self.assessor.warn_of_drift()

        progress(1)
        self.statistics.count(units, translations, self.glossary)
        return translations

    def drafts(self, units: Sequence[Unit]) -> list[str | None]:
        """What would be written for each, or None if it would fail. The statistics count the work,
        but no sentence, as nothing is delivered."""
        with self.statistics.timing():
            translations = self.unassessed(units)
        return [
            None if any(f.fatal for p in each.passages for f in p.findings) else each.text
            for each in translations
        ]

    def unassessed(
        self, units: Sequence[Unit], progress: Progress | None = None, trace: bool = False
    ) -> list[Translation]:
        """The translations with their findings, but with no status or risk."""
        self.decoder.tracing = trace
        # Look up in the memory; cut the rest into spans, and mask their markup.
        layouts = [self._segmenter.layout(unit) for unit in units]
        spans = [span for layout in layouts for span in layout.spans if span.unmasked is None]
        tagged = {span: self._tagged_phrases(span) for span in spans}
        groups = []
        for layout in layouts:
            hints = [each for span in layout.spans for each in tagged.get(span, {}).values()]
            share_budget(layout.spans + hints)
            groups.append([span for span in layout.spans + hints if span.unmasked is None])
        # Decode, check, and try the remedies.
        if self.job_store and spans:
            sources = (span.source for span in spans if span.pieces)
            if self.job_store.choose(cover(sources, self.word_index, self._store.segments)):
                self.retrieval.reload()
                self.decoder.load()
        self._loop.run_each(groups, progress)
        # Put the markup back, and join the spans.
        for span, own in tagged.items():
            _put_markup_back(span, own)
        return [self._assemble(layout) for layout in layouts]

    def translate(self, lines: Sequence[str], advance: Advance = lambda lines: None) -> list[str]:
        """One line for each of `lines`."""
        return [
            translation.text for translation in self.translate_units(line_units(lines), advance)
        ]

    @contextmanager
    def requiring(self, terms: Sequence[Term]) -> Iterator[None]:
        """Within it, `terms` outrank all other terms."""
        given = self._given_terms
        try:
            self._given_terms = [*terms, *given]
            self._load_glossary()
            yield
        finally:
            self._given_terms = given
            self._load_glossary()

    def reload(self) -> None:
        """The store has changed. One that has become lazy, or whole, needs a new pipeline."""
        if not self.job_store:
            self.retrieval.reload()
        self._load()

    def _load(self) -> None:
        self.word_index = WordIndex(self._store)
        self.decoder.load()
        self.terms = read_terms(self._store.segments)
        self._memory = MemoryLookup(self._store, self._matches, self._repairs)
        self._load_glossary()

    def _load_glossary(self) -> None:
        self.glossary = self.terms.glossary(
            self.languages, self._given_terms, learned=self.decoder.uses_memory
        )
        self._job = Job(self.languages, self.glossary, self._repairs)
        self.assessor.load(self.word_index, self.glossary)
        self.decoder.prompt_from(self.word_index, self.glossary)
        self._loop = Loop(self._job, self._memory, self.word_index, self.decoder)
        self._segmenter = Segmenter(self._loop, self._host)

    def _tagged_phrases(self, span: Span) -> dict[str, Span]:
        """The content of each pair of tags is translated alone too, to find where the tags go."""
        return {
            phrase: self._loop.span(span.unit, Masked(span.masked.marked, phrase), is_hint=True)
            for phrase in sorted(phrases(span.masked))
        }

    def _assemble(self, layout: Layout) -> Translation:
        marked, text = layout.marked, layout.joined(self._job.languages[1])
        spell = speller(self._host.tokenizer, self.decoder.output_pieces)
        passages = [passage for span in layout.spans for passage in passages_of(span, spell)]
        if text is None:
            source, text = layout.unit.text, marked.text
            damage = Finding("markup", "its markup would have been damaged", fatal=True)
            passages = [Passage(source, source, "copied", findings=(damage,))]
        places = marked.spans(text)
        codes = tuple(places[mark] for mark in marked.marks if mark.is_code)
        return Translation(marked.reveal(text), layout.exact, codes, tuple(passages))


def line_units(lines: Sequence[str]) -> list[Unit]:
    """Units whose translations have one line each."""
    return [Unit(LINE_BREAK.sub(" ", line)) for line in lines]


def _put_markup_back(span: Span, tagged_phrases: dict[str, Span]) -> None:
    hints = {phrase: _unmasked(each) for phrase, each in tagged_phrases.items()}
    span.unmasked = project(span.masked, _unmasked(span), hints)
    if span.how == "exact" and span.masked.text != span.masked.source:
        span.how = "adapted"  # the memory has it without the markup


def _unmasked(span: Span) -> str:
    return unmask(span.masked, span.text)[0] if span.unmasked is None else span.unmasked


def _progress(advance: Advance, total: int) -> Progress:
    reported = 0

    def report(share: float) -> None:
        nonlocal reported
        advance(int(share * total) - reported)
        reported = int(share * total)

    return report
