"""A store's terms, from Python. No model is loaded."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from paec._memories import GlossaryLike, StrPath, terms_of
from paec._upkeep import PATIENCE_SECONDS, reading
from paec_control.errors import PaecError, require_count
from paec_control.formats.glossary_export import require_glossary_name, write_glossary
from paec_control.progress import counted
from paec_control.store.input_files import require_safe_output
from paec_control.store.learned_terms import read_terms
from paec_control.store.segments import SegmentDatabase
from paec_control.terminology import decisions
from paec_control.terminology.records import term_records
from paec_control.types import Term

Json = dict[str, Any]
Records = list[Json]


class Terms:
    """The glossary of a store, and the terms that its corrections have taught, as `paec terms`
    manages them. Every `Translator` and server on the store uses a change from its next call.

    The methods that change something return `change`, its number for `undo` or None, and the
    `terms` that it changed.

    Args:
        by: the origin that the history records for the changes.
    """

    def __init__(self, store: StrPath, *, by: str = "Terms") -> None:
        self._store, self._by = Path(store), by
        with reading(self._store) as database:
            self._languages = database.manifest().model.languages

    def list(self, *, all: bool = False) -> Records:
        """The terms in use. `all` adds candidates, and withdrawn, outranked and rejected terms."""
        with reading(self._store) as database:
            return term_records(database, read_terms(database), all)

    def add(self, glossary: GlossaryLike, *, encoding: str = "utf-8") -> Json:
        """Put the terms of a dict, a table or a TBX file into the glossary. A term with an empty
        translation is left as it is."""
        terms = terms_of(glossary, self._languages, encoding)
        return self._decide(lambda database: decisions.add(database, terms, self._by))

    def accept(
        self, source: str | None = None, target: str | None = None, *, all: bool = False
    ) -> Json:
        """Put a learned term into the glossary, as `target` if that is given; or `all` in use."""
        if all == (source is not None) or (all and target is not None):
            raise PaecError("name a term to accept, or accept all")
        return self._decide(lambda database: decisions.accept(database, source, target, self._by))

    def reject(self, source: str, target: str | None = None) -> Json:
        """Stop using a term, and neither learn nor mine it again."""
        return self._decide(lambda database: decisions.reject(database, source, target, self._by))

    def remove(self, source: str) -> Json:
        """Take a term out of the glossary."""
        return self._decide(lambda database: decisions.remove(database, source, self._by))

    def mine(self, *, min_count: int = 3, output: StrPath | None = None) -> Records:
        """Candidates for the glossary: what the memory translates alike in `min_count` segments.

        Args:
            output: also write them to this CSV, TSV or TBX file.
        """
        from paec_control.terminology.consistency import candidates  # SciPy is slow to import

        require_count("min_count", min_count)
        path = None if output is None else self._output(output)
        with reading(self._store) as database:
            found = candidates(database, min_count)
        if path:
            notes = {_term(r): f"in {r['uses']} of {r['segments']} segments" for r in found}
            write_glossary(path, notes, self._languages)
        return found

    def check(self, source: str | None = None, *, min_count: int = 3) -> Records:
        """Where the memory lacks a term in use, or translates a term in several ways."""
        from paec_control.terminology.consistency import inconsistencies

        require_count("min_count", min_count)
        if not isinstance(source, str | None):
            raise PaecError(f"the source must be a string, got {source!r:.60}")
        with reading(self._store) as database:
            return inconsistencies(database, min_count, source)

    def export(self, output: StrPath) -> int:
        """Write the terms in use as CSV, TSV or TBX, by the suffix. Returns how many."""
        path = self._output(output)
        notes = {_term(record): _note(record) for record in self.list()}
        write_glossary(path, notes, self._languages)
        return len(notes)

    def _output(self, output: StrPath) -> Path:
        require_glossary_name(Path(output))
        require_safe_output(Path(output), self._store)
        return Path(output)

    def _decide(self, decide: Callable[[SegmentDatabase], decisions.Decision]) -> Json:
        with closing(SegmentDatabase.open(self._store)) as database:
            database.patience = PATIENCE_SECONDS
            return decide(database).as_dict()


def _term(record: Json) -> Term:
    return Term(record["source"], record["target"])


def _note(record: Json) -> str:
    if record["status"] == "glossary":
        return "glossary"
    return f"learned from {counted(record['support'], 'correction')}"
