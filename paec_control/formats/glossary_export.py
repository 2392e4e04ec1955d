"""Writing terms as a table or as TBX, which read back as the same glossary."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from paec_control.errors import PaecError
from paec_control.formats import cells
from paec_control.formats.blocks import suffix_of
from paec_control.formats.header import side_titles
from paec_control.formats.output import writing
from paec_control.formats.xml_files import FORBIDDEN
from paec_control.languages import language_tag
from paec_control.types import Term

_SEPARATORS = {"csv": ",", "tsv": "\t"}


def require_glossary_name(path: Path) -> None:
    if suffix_of(path) not in ("tbx", *_SEPARATORS):
        raise PaecError(f"cannot write {path}: its name must end in .csv, .tsv or .tbx")


def write_glossary(path: Path, notes: Mapping[Term, str], languages: tuple[str, str]) -> None:
    """`notes` has the terms, each with a remark for people. The suffix chooses the format."""
    require_glossary_name(path)
    separator = _SEPARATORS.get(suffix_of(path))
    text = _table(notes, languages, separator) if separator else _tbx(notes, languages)
    with writing(path) as file:
        file.write(text.encode())


def _table(notes: Mapping[Term, str], languages: tuple[str, str], separator: str) -> str:
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerow([*side_titles(languages), "note", "escaped"])
    for term, note in notes.items():
        is_escaped = any(map(cells.needs_escape, term))
        writer.writerow([*map(cells.escape if is_escaped else str, term), note, "yes" * is_escaped])
    return text.getvalue()


def _tbx(notes: Mapping[Term, str], languages: tuple[str, str]) -> str:
    """TBX 2, which more tools read than TBX 3."""
    tags = [quoteattr(language_tag(language)) for language in languages]
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<martif type="TBX" xml:lang={tags[0]}>',
        "  <martifHeader><fileDesc><sourceDesc><p>paec</p></sourceDesc></fileDesc></martifHeader>",
        "  <text><body>",
    ]
    for number, (term, note) in enumerate(notes.items(), 1):
        lines += [f'    <termEntry id="t{number}">', f"      <note>{escape(note)}</note>"]
        for tag, text in zip(tags, term, strict=True):
            shown = escape(FORBIDDEN.sub("", text))
            lines.append(f"      <langSet xml:lang={tag}><tig><term>{shown}</term></tig></langSet>")
        lines.append("    </termEntry>")
    return "\n".join([*lines, "  </body></text>", "</martif>", ""])
