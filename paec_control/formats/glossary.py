"""Glossaries: tables of terms, and TBX 2 and 3."""

import re
from collections.abc import Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.blocks import suffix_of
from paec_control.formats.cells import unescape
from paec_control.formats.tables import read_records
from paec_control.formats.tally import UNTRANSLATED, Tally
from paec_control.formats.xml_files import LANG, Element, read_units, text_of
from paec_control.languages import is_language
from paec_control.types import Term

# The statuses, TBX's and those of tables, of a term that is not to be used.
_REJECTED = re.compile(r"deprecated|superseded|forbidden|not ?recommended|obsolete|rejected", re.I)
_STATUS_TYPES = ("administrativeStatus", "normativeAuthorization", "usageStatus", "status")


def read_glossary(path: Path, languages: tuple[str, str], encoding: str = "utf-8") -> list[Term]:
    """In the order of the file. A source that comes again keeps its first target."""
    tally = Tally(path, languages)
    read = _from_tbx if suffix_of(path) in ("tbx", "xml") else _from_table
    terms: dict[str, str] = {}
    for line, source, target in read(path, languages, encoding, tally):
        segment = tally.segment(line, source, target)
        source, target = " ".join(segment.source.split()), " ".join(segment.target.split())
        if not source:
            tally.skip("with no source term")
        elif terms.setdefault(source, target or source) != (target or source):
            tally.skip("with a second translation of a term")
    tally.report()
    if not terms:
        raise PaecError(f"{path} has no term in {' and '.join(languages)}")
    return [Term(*term) for term in terms.items()]


def _from_table(
    path: Path, languages: tuple[str, str], encoding: str, tally: Tally
) -> Iterator[tuple[int, str, str]]:
    for line, record in read_records(path, languages, encoding, tally, loose=True):
        if _REJECTED.search(record.get("status", "")):
            tally.skip("deprecated")
        else:
            read = unescape if "escaped" in record else str
            yield line, read(record.get("source", "")), read(record.get("target", ""))


def _from_tbx(
    path: Path, languages: tuple[str, str], encoding: str, tally: Tally
) -> Iterator[tuple[int, str, str]]:
    """Each source term of a concept gets the concept's best target term."""
    for line, entry in read_units(path, encoding, ["martif", "tbx"], ["termEntry", "conceptEntry"]):
        sections = list(entry.iterchildren("{*}langSet", "{*}langSec"))
        codes = [section.get(LANG) or section.get("lang") or "" for section in sections]
        if len(codes) == 1 and is_language(languages[0], codes[0]):
            tally.skip(UNTRANSLATED)
        elif sides := tally.sides(codes):
            # Some programs write a section for each synonym.
            sources, targets = (
                _usable([s for s, code in zip(sections, codes, strict=True) if code == codes[side]])
                for side in sides
            )
            if not sources or not targets:
                tally.skip("deprecated")
            yield from ((line, source, target) for source in sources for target in targets[:1])


def _usable(sections: list[Element]) -> list[str]:
    """The terms that are not rejected, preferred ones first."""
    terms = [(text_of(t), _status(t)) for section in sections for t in section.iter("{*}term")]
    terms.sort(key=lambda term: "preferred" not in term[1].lower())
    return [text for text, status in terms if not _REJECTED.search(status)]


def _status(term: Element) -> str:
    notes = term.getparent().iter(
        "{*}termNote", "{*}descrip", *(f"{{*}}{n}" for n in _STATUS_TYPES)
    )
    return " ".join(text_of(note) for note in notes if note.get("type", "status") in _STATUS_TYPES)
