"""Units in, translations out: exact match, split, protect, decode with retrieval, restore."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from paec_control.decoding.controller import Controller
from paec_control.decoding.gauges import Gauge
from paec_control.models.host import Host
from paec_control.pipeline.decoder import Draft, Writer
from paec_control.pipeline.finishing import finish, stretch_of
from paec_control.pipeline.lookup import Memory, MemoryMatch
from paec_control.pipeline.spans import Span, Spell
from paec_control.progress import log
from paec_control.store.store import Store
from paec_control.text.markup.marked import Marked, token
from paec_control.text.markup.masking import Masked, keyed_source
from paec_control.text.markup.mnemonics import with_mnemonic, without_mnemonic
from paec_control.text.markup.spaces import with_hard_spaces
from paec_control.text.normal_forms import normalise
from paec_control.text.sentences import SENTENCE_PIECES, join_parts, split_line
from paec_control.text.terms import Glossary
from paec_control.text.vocabulary import speller
from paec_control.types import Passage, Term, TracedSentence, Translation, Unit

_LINE_BREAK = re.compile(r"(\r\n|\n|\r)")


class _Plan(NamedTuple):
    marked: Marked
    cells: list[tuple[str, list[Span]]]
    """The unit's text, cut at line breaks, tabs and block tags, which have no spans."""
    exact: bool = False


class TextPipeline:
    """
    Args:
        gauge: replaces the one that the controller's budgets ask for.
        trace: `translate` keeps in `traces`, for each line, what the model did.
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
        trace: bool = False,
        glossary: Sequence[Term] = (),
    ) -> None:
        self._writer = Writer(store, host, controller, gauge, beam, batch_size)
        self.retrieval, self.statistics = self._writer.retrieval, self._writer.statistics
        self.traces: list[list[TracedSentence]] = []
        self._store, self._host, self._trace = store, host, trace
        self._model = store.manifest.model
        self._glossary = Glossary(
            glossary, self._model.source_language, self._model.target_language
        )
        self._matches = exact_matches and controller.uses_memory
        self._adapts = controller.repairs_fuzzy_matches and exact_matches
        self._limit = min(SENTENCE_PIECES, host.max_source_length, host.max_target_length // 2)
        self._load()

    def translate(
        self, lines: Sequence[str], advance: Callable[[int], object] = lambda lines: None
    ) -> list[str]:
        """One line for each of `lines`. `advance` hears how many more lines' worth is done."""
        units = [Unit(_LINE_BREAK.sub(" ", line)) for line in lines]
        translations = self._translate(units, advance, self._trace, None)
        if self._trace:
            self.traces += [[p.traced for p in t.passages if p.traced] for t in translations]
        return [translation.text for translation in translations]

    def translate_units(
        self,
        units: Sequence[Unit],
        advance: Callable[[int], object] = lambda units: None,
        trace: bool = False,
    ) -> list[Translation]:
        """Line breaks inside a unit stay in place, unless the memory has it as a whole."""
        spell = speller(self._host.tokenizer, self._writer.output_pieces)
        return self._translate(units, advance, trace, spell)

    def reload(self) -> None:
        """The store has changed."""
        self.retrieval.reload()
        self._load()

    def _load(self) -> None:
        self._memory = Memory(self._store, self._matches, self._adapts)
        self._writer.load(self._memory)

    def _translate(
        self,
        units: Sequence[Unit],
        advance: Callable[[int], object],
        trace: bool,
        spell: Spell | None,
    ) -> list[Translation]:
        start, reported = time.perf_counter(), 0

        def report(share: float) -> None:
            nonlocal reported
            advance(int(share * len(units)) - reported)
            reported = int(share * len(units))

        self._writer.tracing = trace
        plans = [self._plan(unit) for unit in units]
        spans = [span for plan in plans for _, own in plan.cells for span in own]
        finish(self._writer, self._glossary, spans, report)
        translations = [self._assemble(plan, spell) for plan in plans]
        report(1)
        self._count([passage for each in translations for passage in each.passages])
        self.statistics.sentences += sum(len(_LINE_BREAK.findall(u.text)) + 1 for u in units)
        self.statistics.decode_seconds += time.perf_counter() - start
        return translations

    def _plan(self, unit: Unit) -> _Plan:
        marked = Marked(unit.text, unit.codes, unit.plural)
        if stored := self._memory.exact(unit, marked, marked.text):
            return _Plan(
                marked, [(marked.text, [_recalled(unit, marked, marked.text, stored)])], True
            )
        return _Plan(marked, list(self._cells(unit, marked)))

    def _cells(self, unit: Unit, marked: Marked) -> Iterator[tuple[str, list[Span]]]:
        """Tabs and block tags stay where they are, unless the memory has their line as a whole."""
        breaks = "".join(token(mark) for mark in marked.marks if mark.kind == "break")
        separators = re.compile(f"([\t{breaks}]+)")
        for line in _LINE_BREAK.split(marked.text):
            cells = separators.split(line)
            if len(cells) > 1 and (stored := self._memory.exact(unit, marked, line)):
                yield line, [_recalled(unit, marked, line, stored)]
                continue
            for place, cell in enumerate(cells):
                text = "" if place % 2 else normalise(without_mnemonic(cell)[0])
                yield cell, self._split(unit, marked, text) if text else []

    def _split(self, unit: Unit, marked: Marked, text: str) -> list[Span]:
        whole = self._stretch(unit, marked, text)
        if whole.draft.pieces is None:
            return [whole]
        read, known, split = (
            whole.masked.text,
            len(whole.draft.pieces),
            self._host.tokenizer.split_source,
        )
        texts = split_line(
            read,
            self._model.source_language,
            lambda t: known if t is read else len(split(t)),
            self._limit,
        )
        spans = [whole]
        if texts != [read]:
            texts = whole.masked.cut(texts) if marked.marks else texts
            spans = [self._stretch(unit, marked, part) for part in texts]
        for span in spans:
            if len(span.draft.pieces or ()) > self._limit:  # one unbroken run: copy it
                span.draft.pieces = None
        return spans

    def _stretch(self, unit: Unit, marked: Marked, text: str) -> Span:
        if marked.marks_in(text):
            stored = self._memory.exact(unit, marked, text)
            if not stored and (stored := self._memory.with_other_markup(unit, marked, text)):
                met, honoured = self._terms(marked.reveal(text), marked.reveal(stored.text))
                stored = stored if met == honoured else None
            if stored:
                return _recalled(unit, marked, text, stored)
        return stretch_of(self._writer, unit, Masked(marked, text))

    def _assemble(self, plan: _Plan, spell: Spell | None) -> Translation:
        marked, cells = plan.marked, []
        for cell, spans in plan.cells:
            if spans:
                text = join_parts([s.text or "" for s in spans], self._model.target_language)
                if not plan.exact:
                    text = with_hard_spaces(text, cell)
                    text = with_mnemonic(text, without_mnemonic(cell)[1])
                cell = cell[: len(cell) - len(cell.lstrip())] + text + cell[len(cell.rstrip()) :]
            cells.append(cell)
        passages = [p for _, own in plan.cells for span in own for p in span.passages(spell)]
        sealed = "".join(cells) if plan.exact else marked.sealed("".join(cells))
        if sealed is None:
            source, sealed = marked.reveal(marked.text), marked.text
            passages = [Passage(source, source, "copied")]
            log.warning("%.60r is left untranslated, as its markup would have been damaged", source)
        places = marked.spans(sealed)
        codes = tuple(places[mark] for mark in marked.marks if mark.is_code)
        return Translation(marked.reveal(sealed), plan.exact, codes, tuple(passages))

    def _count(self, passages: list[Passage]) -> None:
        for passage in passages:
            self.statistics.exact_matches += passage.how == "exact"
            self.statistics.adapted_matches += passage.how == "adapted"
            met, honoured = self._terms(passage.source, passage.text)
            self.statistics.glossary_terms += met
            self.statistics.glossary_honoured += honoured

    def _terms(self, source: str, translation: str) -> tuple[int, int]:
        """How many terms the source has outside its markup, and how many are honoured."""
        if not self._glossary:
            return 0, 0
        terms = {found.term for found in self._glossary.find(keyed_source(source))}
        translation = keyed_source(translation)
        return len(terms), sum(self._glossary.honours(translation, term) for term in terms)


def _recalled(unit: Unit, marked: Marked, text: str, stored: MemoryMatch) -> Span:
    return Span(Masked(marked, text.strip()), Draft(unit, text, *stored), stored.text)
