"""A document whose text is translated in place: HTML, Markdown, subtitles and plain text."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from paec_control.formats.charsets import Text
from paec_control.formats.document import Filled, Layout, Merged
from paec_control.formats.ledger import Ledger
from paec_control.formats.limits import require_segment
from paec_control.formats.parts import is_change
from paec_control.formats.positions import LINE_BREAK, Lines
from paec_control.formats.prose_merge import Merge
from paec_control.text.edits import Edit, replaced
from paec_control.types import Translation, Unit


class Prose(NamedTuple):
    """A format. Calling it opens a document."""

    layout: Callable[[str, tuple[str, str], str], Layout]
    """Takes a text, its languages and its name."""
    declaration: re.Pattern[bytes] | None = None
    errors: str = "strict"

    def __call__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> "ProseDocument":
        return ProseDocument(self, path, languages, encoding, earlier, ledger)


class ProseDocument:
    """Without a ledger it is made anew, whatever the `earlier` output holds."""

    merged = Merged()

    def __init__(
        self,
        kind: Prose,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None,
        ledger: Ledger | None,
    ) -> None:
        self._file, self._errors = Text(path, encoding, kind.declaration), kind.errors
        self._text = self._file.whole()
        self._layout = layout = kind.layout(self._text, languages, str(path))
        lines, due = Lines(self._text), list(range(len(layout.units)))
        numbers = [lines.number(spans[0][0]) for spans in layout.spans]
        for unit, line in zip(layout.units, numbers, strict=True):
            require_segment(path, line, unit.text)
        self._merge = None
        if ledger:
            name, target = str(earlier or path), ""
            if earlier:
                self._file = Text(earlier, encoding, kind.declaration)
                target = self._file.whole()

            def read(text: str) -> Layout:
                return kind.layout(text, (languages[1], languages[1]), name)

            self._merge = Merge(self._text, layout, target, name, read, ledger)
            due = self._merge.due
        self.units = [layout.units[index] for index in due]
        self.lines = [numbers[index] for index in due]

    def filled(self, translations: Sequence[Translation]) -> Filled:
        if self._merge:
            text, results = self._merge.filled(translations)
        else:
            edits, results = self._layout.edits(translations)
            text = replaced(self._text, edits)
        return Filled(self._file.encoded(text, self._errors), results)


class _PlainText:
    """Each line is a unit."""

    def __init__(self, text: str, languages: tuple[str, str], name: str) -> None:
        lines = Lines(text)
        spans = [(a, b) for a, b in zip(lines.starts, lines.ends, strict=True) if text[a:b].strip()]
        self.units = [Unit(text[start:end]) for start, end in spans]
        self.spans = [[span] for span in spans]

    def edits(self, translations: Sequence[Translation]) -> tuple[list[Edit], list[Translation]]:
        edits = [
            (*span, LINE_BREAK.sub(" ", translation.text))
            for unit, (span,), translation in zip(self.units, self.spans, translations, strict=True)
            if is_change(unit, translation)
        ]
        return edits, list(translations)


PLAIN_TEXT = Prose(_PlainText)
