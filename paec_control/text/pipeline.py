"""Lines in, lines out: exact match, split, decode with retrieval, restore."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from paec_control.controllers.base import Controller
from paec_control.controllers.none import NoRetrieval
from paec_control.controllers.trained import TrainedController
from paec_control.decoding.batching import length_sorted_batches
from paec_control.decoding.host import Host, length_limit
from paec_control.decoding.retrieval import Retrieval
from paec_control.decoding.step import SearchCounts
from paec_control.decoding.trace import Trace, TracedSentence
from paec_control.progress import log
from paec_control.sensing.gauges import Gauge
from paec_control.store.store import Store
from paec_control.text.masking import STAND_IN
from paec_control.text.normalising import normalise, one_line
from paec_control.text.restoring import restore
from paec_control.text.spellings import Spellings
from paec_control.text.splitting import SENTENCE_PIECES, join_parts, split_line, split_sentences
from paec_control.text.templates import Adapted, Templates, holds
from paec_control.text.units import Passage, Translation, Unit

_LINE_BREAK = re.compile(r"(\r\n|\n|\r)")
_TABS = re.compile(r"(\t+)")


@dataclass
class Statistics:
    sentences: int = 0
    exact_matches: int = 0
    adapted_matches: int = 0
    tokens: int = 0
    decode_seconds: float = 0.0
    searches: SearchCounts = field(default_factory=SearchCounts)

    def as_dict(self) -> dict[str, float]:
        return {
            "sentences": self.sentences,
            "exact_matches": self.exact_matches,
            "adapted_matches": self.adapted_matches,
            "tokens": self.tokens,
            "decode_seconds": self.decode_seconds,
            "retrieval_rate": self.searches.searched / max(self.searches.steps, 1),
            "overload_rate": self.searches.overloaded / max(self.searches.steps, 1),
        }


@dataclass
class _Part:
    """A stretch of a line. It has `pieces` if the model is to translate it."""

    source: str
    text: str
    """The translation."""
    pieces: list[str] | None = None
    adapted: Adapted | None = None
    """A stored translation that fits, if the model agrees that its new names stay as they are."""
    traced: list[TracedSentence] = field(default_factory=list)


class TextPipeline:
    """
    Args:
        gauge: replaces the one that the controller's budgets ask for.
        trace: keep in `traces`, for each line, what was done while the model translated it.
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
    ) -> None:
        self._retrieval = Retrieval(store, controller, host, gauge)
        self._alone = Retrieval(store, NoRetrieval(controller.settings), host)
        self.statistics = Statistics(searches=self._retrieval.counts)
        self.traces: list[list[TracedSentence]] = []
        self._trace = trace
        self._store, self._host, self._controller = store, host, controller
        self._beam, self._batch_size = beam, batch_size
        self._exact_matches = exact_matches and controller.uses_memory
        adapts = isinstance(controller, TrainedController) and controller.adapts_matches
        self._templates = Templates(store) if adapts and exact_matches else None
        self._spellings = store.segments.spellings() if controller.uses_memory else Spellings()
        self._limit = min(SENTENCE_PIECES, host.max_source_length, host.max_target_length // 2)
        vocabulary = host.tokenizer.target_vocabulary
        self._output_pieces = vocabulary.printable(store.extra_pieces)
        self._output_pieces[vocabulary.unk] = STAND_IN

    def translate(
        self, lines: Sequence[str], advance: Callable[[int], object] = lambda lines: None
    ) -> list[str]:
        """One line for each of `lines`. `advance` hears how many more lines' worth is done."""
        start = time.perf_counter()
        plans = [[(cell, self._plan(cell)) for cell in self._cells(line)] for line in lines]
        parts = [part for plan in plans for _, cell_parts in plan for part in cell_parts]
        reported = 0
        for share in self._decode(parts, self._retrieval):
            advance(int(share * len(lines)) - reported)
            reported = int(share * len(lines))
        self._recover(parts)
        self._settle_names(parts)
        advance(len(lines) - reported)
        translations = ["".join(self._assemble(*cell) for cell in plan) for plan in plans]
        if self._trace:
            self.traces += [[t for _, own in plan for p in own for t in p.traced] for plan in plans]
        self.statistics.sentences += len(lines)
        self.statistics.decode_seconds += time.perf_counter() - start
        return translations

    def translate_units(
        self,
        units: Sequence[Unit],
        advance: Callable[[int], object] = lambda units: None,
        trace: bool = False,
    ) -> list[Translation]:
        """Line breaks inside a unit stay in place."""
        documents = [_LINE_BREAK.split(unit.text) for unit in units]
        self._trace, traced_before, self.traces = trace, self._trace, []
        lines = iter(self.translate([line for parts in documents for line in parts[::2]]))
        self._trace, traces, results = traced_before, iter(self.traces), []
        for unit, parts in zip(units, documents, strict=True):
            passages = []
            for place in range(0, len(parts), 2):
                source, parts[place] = parts[place], next(lines)
                match = self._store.segments.match(source) if self._exact_matches else None
                traced = next(iter(next(traces, ())), None)
                how: Any = "exact" if match else "model"
                tokens = traced.tokens if traced else []
                shown = tuple(self._output_pieces[t].replace("▁", " ") for t in tokens)
                segment = match and match[0]
                passages.append(Passage(source, parts[place], how, segment, traced, shown))
            text, codes = "".join(parts), list[tuple[int, int]]()
            for code in unit.codes:
                markup = unit.text[code.start : code.end]
                start = text.find(markup, codes[-1][1] if codes else 0)
                if start < 0:
                    start, text = len(text), text + markup
                codes.append((start, start + len(markup)))
            exact = self._stored(unit.text) is not None
            results.append(Translation(text, exact, tuple(codes), tuple(passages)))
        advance(len(units))
        return results

    def reload(self) -> None:
        """The store has changed."""
        self._retrieval.reload()
        if self._templates:
            self._templates = Templates(self._store)
        if self._controller.uses_memory:
            self._spellings = self._store.segments.spellings()
        vocabulary = self._host.tokenizer.target_vocabulary
        self._output_pieces = vocabulary.printable(self._store.extra_pieces)
        self._output_pieces[vocabulary.unk] = STAND_IN

    def _cells(self, line: str) -> list[str]:
        """Tabs stay where they are, unless the memory has the line as a whole."""
        return [line] if "\t" not in line or self._stored(line) else _TABS.split(line)

    def _stored(self, text: str) -> str | None:
        found = self._store.segments.translation_of(text) if self._exact_matches else None
        return found and one_line(found)

    def _plan(self, cell: str) -> list[_Part]:
        text = normalise(cell)
        if not text:
            return []
        whole = self._part(text)
        if whole.pieces is None:
            return [whole]
        known, split = len(whole.pieces), self._host.tokenizer.split_source
        language = self._store.manifest.model.source_language
        texts = split_line(
            text, language, lambda t: known if t is text else len(split(t)), self._limit
        )
        parts = [whole] if texts == [text] else [self._part(part) for part in texts]
        for part in parts:
            if part.pieces and len(part.pieces) > self._limit:  # a long URL, say: copy it
                part.pieces = None
        return parts

    def _part(self, text: str) -> _Part:
        if stored := self._stored(text):
            self.statistics.exact_matches += 1
            return _Part(text, stored)
        adapted = self._templates.adapted(text) if self._templates else None
        if adapted and not adapted.names:
            self.statistics.adapted_matches += 1
            return _Part(text, adapted.text)
        tokenizer = self._host.tokenizer
        pieces = tokenizer.split_source(text)
        readable = (piece for piece in pieces if piece in tokenizer.source_vocabulary)
        # Given nothing that it can read, a model makes something up.
        has_words = any(map(str.isalnum, text)) and any(map(str.isalnum, "".join(readable)))
        return _Part(text, text, pieces if has_words else None, adapted)

    def _decode(self, parts: list[_Part], retrieval: Retrieval) -> Iterator[float]:
        """Translate the parts that need it. Yields the share that is done after each batch."""
        parts = [part for part in parts if part.pieces is not None]
        tokenizer = self._host.tokenizer
        sources = [tokenizer.source_vocabulary.ids(part.pieces or ()) for part in parts]
        lengths = [len(source) for source in sources]
        done, total = 0, sum(lengths)
        for batch in length_sorted_batches(lengths, max_size=self._batch_size):
            batch_sources = [sources[i] for i in batch]
            trace = Trace() if self._trace else None
            step = retrieval.step(batch_sources, self._beam, trace=trace)
            outputs = self._host.decode(batch_sources, step, self._beam)
            if trace:
                for i, traced in zip(batch, trace.sentences(outputs), strict=True):
                    parts[i].traced = [traced]
                self.statistics.decode_seconds -= trace.seconds
            for i, tokens in zip(batch, outputs, strict=True):
                pieces = [piece for token in tokens if (piece := self._output_pieces[token])]
                parts[i].text = restore(parts[i].pieces or (), pieces, tokenizer, self._spellings)
                self.statistics.tokens += len(tokens) + 1
                done += lengths[i]
                if len(tokens) >= length_limit(sources[i], self._host.max_target_length):
                    log.warning(
                        "The translation of %.60r ran on to the length limit", parts[i].source
                    )
            yield done / total

    def _recover(self, parts: list[_Part]) -> None:
        """Translate again what lost a sentence, one sentence at a time; and what retrieval left
        without a word, with the model alone."""
        model, retries = self._store.manifest.model, []
        for part in parts:
            sentences = split_sentences(part.source, model.source_language) if part.pieces else []
            if len(sentences) < 2:
                continue
            if len(sentences) > len(split_sentences(part.text, model.target_language)):
                retries.append((part, [self._part(sentence) for sentence in sentences]))
        singles = [single for _, own in retries for single in own]
        list(self._decode(singles, self._retrieval))
        if self._controller.uses_memory:
            wordless = [part for part in parts + singles if not any(map(str.isalnum, part.text))]
            list(self._decode(wordless, self._alone))
        self._settle_names(singles)
        for part, own in retries:
            part.text = join_parts([single.text for single in own], model.target_language)
            part.traced = [traced for single in own for traced in single.traced]

    def _settle_names(self, parts: list[_Part]) -> None:
        """A new name that the model copies, with the memory or alone, goes into the stored
        translation. One that it translates stays as it has it, but never beside the old name."""
        parts = [part for part in parts if part.pieces]
        doubtful = [part for part in parts if part.adapted and not part.adapted.fits(part.text)]
        alone = [_Part(part.source, "", part.pieces) for part in doubtful]
        list(self._decode(alone, self._alone))
        for part, plain in zip(doubtful, alone, strict=True):
            assert part.adapted
            if part.adapted.fits(plain.text) or any(
                holds(part.text, n) for n in part.adapted.names
            ):
                part.text, part.traced = plain.text, plain.traced
        for part in parts:
            if part.adapted and part.adapted.fits(part.text):
                part.text, part.traced = part.adapted.text, []
                self.statistics.adapted_matches += 1

    def _assemble(self, cell: str, parts: list[_Part]) -> str:
        if not parts:
            return cell
        text = join_parts([part.text for part in parts], self._store.manifest.model.target_language)
        return cell[: len(cell) - len(cell.lstrip())] + text + cell[len(cell.rstrip()) :]
