"""Stand-ins for a model, and running a document with one."""

import re

from paec_control.formats.kinds import KINDS, open_document
from paec_control.formats.ledger import Ledger
from paec_control.formats.parts import untranslated
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.plural_branches import in_target_forms
from paec_control.types import Translation

EN_DE = "en", "de"


def rewritten(unit, change, languages=EN_DE):
    """With `change` applied to its text, in which each piece of markup is one character."""
    marked = in_target_forms(unit, Marked.of(unit), languages)[1]
    text = change(marked.text)
    places = marked.spans(text)
    codes = tuple(places[mark] for mark in marked.marks if mark.is_code)
    return Translation(marked.reveal(text), codes=codes, risk=min(len(unit.text) / 100, 1))


def shouted(unit):
    """In capitals. A text with the word "fail" fails."""
    if re.search(r"\bfail\b", unit.text):
        return untranslated(unit)._replace(status="failed", reasons=("it loops",))
    return rewritten(unit, str.upper)


def saying(text):
    return lambda unit: rewritten(unit, lambda _: text)


class Pair:
    """A source file and its translation, with what `paec update` would remember of them."""

    def __init__(self, folder, name, language="de"):
        self.source, self.target = folder / name, folder / f"translated-{name}"
        self.languages, self.entries = ("en", language), ()

    def translate(self, text=None, translator=shouted, ledger=None):
        if text is not None:
            self.source.write_bytes(text if isinstance(text, bytes) else text.encode())
        earlier = self.target if self.target.exists() else None
        kind = KINDS[self.source.suffix[1:]]
        document = open_document(kind, self.source, self.languages, "utf-8", earlier, ledger)
        data, self.results = document.filled([translator(unit) for unit in document.units])
        self.units, self.asked = document.units, [unit.text for unit in document.units]
        self.target.write_bytes(data)
        return data.decode(errors="replace")

    def update(self, text=None, translator=shouted, **options):
        self.ledger = Ledger(self.entries, **options)
        result = self.translate(text, translator, self.ledger)
        self.entries = self.ledger.entries
        self.learned = [segment[:2] for segment in self.ledger.reviewed]
        return result

    def edit(self, old, new):
        text = self.target.read_bytes().decode()
        assert old in text
        self.target.write_bytes(text.replace(old, new, 1).encode())
