"""Cutting a unit into the spans that are translated on their own, and joining those again.

At each level, from the whole unit down to a sentence, a match in the memory ends the cutting.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paec_control.models.host import Host
from paec_control.pipeline.hypotheses import Span
from paec_control.pipeline.lookup import MemoryMatch
from paec_control.pipeline.loop import Loop
from paec_control.text.line_breaks import Wrap, unwrapped, wrapped
from paec_control.text.markup.marked import Marked, token
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.mnemonics import with_mnemonic, without_mnemonic
from paec_control.text.markup.plural_branches import in_target_forms
from paec_control.text.markup.spaces import with_hard_spaces
from paec_control.text.normal_forms import normalise
from paec_control.text.sentences import SENTENCE_PIECES, join_parts, split_line, split_sentences
from paec_control.text.term_masks import count_terms
from paec_control.text.verbatim import is_foreign
from paec_control.types import Unit

# Any line ending. It is captured, so that a split keeps it.
LINE_BREAK = re.compile(r"(\r\n|\n|\r)")
_WRITTEN_BREAK = re.compile(r"\\n|<br ?/?>|\[br\]", re.I)  # markup for a line break


class Layout(NamedTuple):
    unit: Unit
    marked: Marked
    cells: list[tuple[str, list[Span]]]
    """The unit's text, cut at line breaks, tabs and block tags, which have no spans."""
    exact: bool = False
    wraps: Sequence[Wrap] = ()
    """The line breaks inside sentences. The cells have spaces in their places."""

    @property
    def spans(self) -> list[Span]:
        return [span for _, own in self.cells for span in own]

    def joined(self, language: str) -> str | None:
        """The translation, with tokens for its markup. None if that would be damaged.

        A cell with a span that failed keeps its source.
        """
        cells, end = [], 0
        for cell, spans in self.cells:
            start, end = end, end + len(cell)
            if any(span.has_failed for span in spans):
                cell = self.marked.text[start:end]
            elif spans:
                text = join_parts([span.unmasked or "" for span in spans], language)
                if not self.exact:
                    text = with_mnemonic(with_hard_spaces(text, cell), without_mnemonic(cell)[1])
                    text = wrapped(text, self.wraps, start, end)
                cell = cell[: len(cell) - len(cell.lstrip())] + text + cell[len(cell.rstrip()) :]
            cells.append(cell)
        return "".join(cells) if self.exact else self.marked.sealed("".join(cells))


class Segmenter:
    def __init__(self, loop: Loop, host: Host) -> None:
        self._loop, self._memory, self._tokenizer = loop, loop.memory, host.tokenizer
        self._limit = min(SENTENCE_PIECES, host.max_source_length, host.max_target_length // 2)

    def layout(self, unit: Unit) -> Layout:
        marked = Marked.of(unit)
        if stored := self._memory.exact(unit, marked, marked.text):
            cell = marked.text, [_matched(unit, marked, marked.text, stored)]
            return Layout(unit, marked, [cell], exact=stored.how == "exact")
        unit, marked = in_target_forms(unit, marked, self._loop.job.languages)
        written = [token(m) for m in marked.marks if _WRITTEN_BREAK.fullmatch(m.text)]
        text, wraps = unwrapped(marked.text, "".join(written))
        return Layout(unit, marked, list(self._cells(unit, marked, text)), wraps=wraps)

    def _cells(self, unit: Unit, marked: Marked, whole: str) -> Iterator[tuple[str, list[Span]]]:
        """Tabs and block tags stay where they are, unless the memory has their line as a whole."""
        for line in LINE_BREAK.split(whole):
            cells = marked.split_at_breaks(line)
            if len(cells) > 1 and (stored := self._memory.exact(unit, marked, line)):
                yield line, [_matched(unit, marked, line, stored)]
                continue
            for place, cell in enumerate(cells):
                parts = [(cell, False)] if place % 2 else self._memory.parts(unit, marked, cell)
                for part, has_text in parts:
                    text = normalise(without_mnemonic(part)[0]) if has_text else ""
                    yield part, self._split(unit, marked, text) if text else []

    def _split(self, unit: Unit, marked: Marked, text: str) -> list[Span]:
        whole = self._span(unit, marked, text)
        if whole.pieces is None:
            return [whole]
        read, known, spans = whole.source, len(whole.pieces), [whole]
        languages = self._loop.job.languages

        def length(part: str) -> int:
            return known if part is read else len(self._tokenizer.split_source(part))

        texts = split_sentences(read, languages[0])
        if len(texts) == 1 or not any(is_foreign(sentence, languages) for sentence in texts):
            texts = [read]
        texts = [part for t in texts for part in split_line(t, languages[0], length, self._limit)]
        if texts != [read]:
            texts = whole.masked.cut(texts) if marked.marks else texts
            spans = [self._span(unit, marked, part) for part in texts]
        for span in spans:
            if len(span.pieces or ()) > self._limit:  # one unbroken run: copy it
                span.pieces = None
        return spans

    def _span(self, unit: Unit, marked: Marked, text: str) -> Span:
        if marked.marks_in(text):
            stored = self._memory.exact(unit, marked, text)
            if not stored and (stored := self._memory.with_other_markup(unit, marked, text)):
                met, honoured = count_terms(
                    self._loop.job.glossary, marked.reveal(text), marked.reveal(stored.text)
                )
                stored = stored if met == honoured else None
            if stored:
                return _matched(unit, marked, text, stored)
        return self._loop.span(unit, Masked(marked, text))


def _matched(unit: Unit, marked: Marked, text: str, stored: MemoryMatch) -> Span:
    return Span(unit, text, *stored, masked=Masked(marked, text.strip()), unmasked=stored.text)
