"""Translating a file, or a folder of files."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tqdm import tqdm

from paec_control.errors import PaecError
from paec_control.files import is_stream
from paec_control.formats import inputs, po, xliff
from paec_control.formats.blocks import STANDARD_INPUT, suffix_of
from paec_control.formats.charsets import Text
from paec_control.formats.document import Document, Filled
from paec_control.formats.html import HtmlDocument
from paec_control.formats.lines import read_line_blocks, read_lines
from paec_control.formats.output import writing
from paec_control.formats.po_document import PoDocument, require_nothing_lost
from paec_control.formats.xliff_document import XliffDocument
from paec_control.progress import counted, log, progress_bar
from paec_control.store.input_files import require_safe_output, require_safe_outputs
from paec_control.types import Translation, Unit

if TYPE_CHECKING:
    from paec._engine import Engine

# The charset of a <meta> tag, or the encoding of an XML declaration.
_HTML_CHARSET = re.compile(
    rb"""<(?:meta\s[^<>]{0,200}?charset|\?xml\s[^<>]{0,200}?encoding)\s*=\s*["']?([\w.-]+)""", re.I
)
# The block between two lines of dashes that site generators read at a page's top.
_FRONT_MATTER = re.compile(r"\A(---\r?\n.*?^---\r?\n)", re.M | re.S)
# A line ending of any system.
_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_UNITS_AT_ONCE = 2048


class _HtmlFile:
    def __init__(self, path: Path, languages: tuple[str, str], encoding: str) -> None:
        text = Text(path, encoding, _HTML_CHARSET)
        *_, self._front, page = "", *_FRONT_MATTER.split(text.whole(), 1)
        self._page, self._encoding = HtmlDocument.from_text(page, languages), text.encoding
        self.units = self._page.units

    def filled(self, translations: Sequence[Translation], notes: Sequence[str]) -> Filled:
        page = self._front + self._page.filled(translations)
        return Filled(page.encode(self._encoding, "xmlcharrefreplace"))


_KINDS: dict[str, type[PoDocument | XliffDocument | _HtmlFile]] = {
    **dict.fromkeys(po.SUFFIXES, PoDocument),
    **dict.fromkeys(xliff.SUFFIXES, XliffDocument),
    **dict.fromkeys(("html", "htm", "xhtml"), _HtmlFile),
}
_RESOURCES = "properties", "yml", "yaml", "ts", "resx", "strings", "arb", "ini", "toml", "ftl"
_NOT_TEXT = {*inputs.UNREAD, *inputs.READERS, *_RESOURCES} - {*_KINDS, "tsv", "tab"}
_FOR_PROGRAMS = "robots.txt", "CMakeLists.txt", "requirements.txt"


def translate_file(
    engine: "Engine", path: Path, output: Path | None, encoding: str = "utf-8"
) -> dict[str, int]:
    """Translate a file or a folder into `output`, or to standard output.

    Every file is read before any is translated, so that a fault shows before any work is done.

    Returns:
        `files`; `translated` lines, entries and segments; `exact`, those of them that the memory
        has as a whole; and `failed`, those left empty since their translation was unusable.
    """
    model = engine.store.manifest.model
    languages = model.source_language, model.target_language
    jobs = list_jobs(path, output, engine.store.path)
    sizes = [_size(source, languages, encoding) for source, _ in jobs]
    for source, result in jobs:
        if result and result.is_file() and _KINDS.get(suffix_of(source)) is PoDocument:
            require_nothing_lost(source, result, encoding)
    total = None if None in sizes else sum(filter(None, sizes))
    counts = Counter(files=len(jobs), translated=0, exact=0, failed=0)
    wanted = bool(total) and bool(output or not sys.stdout.isatty())
    with progress_bar("Translating", total, "segments", wanted) as bar:
        for source, result in jobs:
            if result and path.is_dir():
                result.parent.mkdir(parents=True, exist_ok=True)
            with _sink(result) as sink:
                if kind := _KINDS.get(suffix_of(source)):
                    steps = _fill(engine, kind(source, languages, encoding), sink, bar)
                else:
                    steps = _translate_lines(engine, source, encoding, sink, bar)
                for translation in steps:
                    counts["translated" if translation else "failed"] += 1
                    counts["exact"] += bool(translation and translation.exact)
    if path.is_dir() or suffix_of(path) in _KINDS:
        log.info(
            "Translated %s in %s, %s by an exact match",
            counted(counts["translated"], "segment"),
            counted(len(jobs), "file"),
            f"{counts['exact']:,}",
        )
    return dict(counts)


def list_jobs(path: Path, output: Path | None, store: Path) -> list[tuple[Path, Path | None]]:
    """Each file to translate, and where its translation goes."""
    if output and not is_stream(output):
        require_safe_output(output, store)
        if output.resolve() == path.resolve():
            raise PaecError(f"{output} is already an input or an output; choose another place")
    if not path.is_dir():
        if suffix_of(path) in _NOT_TEXT:
            raise PaecError(f"cannot translate {path}: only text, PO, XLIFF and HTML files")
        if path != STANDARD_INPUT and not path.exists():
            raise PaecError(f"cannot read {path}: No such file or directory")
        return [(path, output)]
    if output is None or (output.exists() and not output.is_dir()):
        raise PaecError(f"{path} is a folder, so the output must be one too: pass -o FOLDER")
    files = _files_in(path, skipping={output.resolve(), store.resolve()})
    sources = [file for file in files if suffix_of(file) in (*_KINDS, "txt")]
    if not sources:
        raise PaecError(f"{path} holds no .txt, PO, XLIFF or HTML file")
    jobs: list[tuple[Path, Path | None]] = []
    taken = {source.resolve() for source in sources}
    for source in sources:
        catalog = source.with_name(re.sub(r"\.pot(?=(\.gz)?$)", ".po", source.name))
        result = output / (source if catalog.exists() else catalog).relative_to(path)
        if result.resolve() in taken:
            raise PaecError(f"{result} is already an input; choose another output folder")
        jobs.append((source, result))
    require_safe_outputs([result for _, result in jobs if result], store)
    return jobs


def _files_in(folder: Path, skipping: set[Path]) -> list[Path]:
    """Without hidden files and folders, or text that is for programs."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            f for f in folders if f[0] != "." and Path(parent, f).resolve() not in skipping
        ]
        files += [Path(parent, name) for name in names if name[0] != "."]
    files = [file for file in files if file.name not in _FOR_PROGRAMS]
    return sorted(filter(Path.is_file, files))


def _size(path: Path, languages: tuple[str, str], encoding: str) -> int | None:
    """How many units it has. None for what can be read only once."""
    if path == STANDARD_INPUT or is_stream(path):
        return None
    if kind := _KINDS.get(suffix_of(path)):
        return len(kind(path, languages, encoding).units)
    return sum(1 for _ in read_lines(path, encoding))


def _sink(output: Path | None) -> AbstractContextManager[BinaryIO]:
    return writing(output) if output else nullcontext(sys.stdout.buffer)


def _translate_lines(
    engine: "Engine", path: Path, encoding: str, sink: BinaryIO, bar: tqdm
) -> Iterator[Translation | None]:
    for lines in read_line_blocks(path, encoding):
        translations = engine.translate([Unit(line) for line in lines], bar.update)
        # A stored translation may have line breaks that its source lacks.
        sink.write("".join(_LINE_BREAK.sub(" ", t.text) + "\n" for t in translations).encode())
        sink.flush()
        yield from translations


def _fill(
    engine: "Engine", document: Document, sink: BinaryIO, bar: tqdm
) -> Iterator[Translation | None]:
    """Yields each translation, or None for one that the document could not take."""
    distinct = list(dict.fromkeys(document.units))
    bar.update(len(document.units) - len(distinct))
    found: dict[Unit, Translation] = {}
    for start in range(0, len(distinct), _UNITS_AT_ONCE):
        units = distinct[start : start + _UNITS_AT_ONCE]
        found.update(zip(units, engine.translate(units, bar.update), strict=True))
    notes = {
        unit: "exact match"
        if t.exact
        else f"machine translation, nearest match {t.match.percent if t.match else 0}%"
        for unit, t in found.items()
    }
    translations = [found[unit] for unit in document.units]
    data, refused = document.filled(translations, [notes[unit] for unit in document.units])
    sink.write(data)
    failed = set(refused)
    yield from (None if index in failed else t for index, t in enumerate(translations))
