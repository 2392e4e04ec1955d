"""Translating a file, or a folder of files."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tqdm import tqdm

from paec._outcomes import Outcomes
from paec_control.errors import PaecError
from paec_control.files import is_stream
from paec_control.formats import html_file, inputs, po, xliff
from paec_control.formats.blocks import STANDARD_INPUT, display_name, read_blocks, suffix_of
from paec_control.formats.document import Document
from paec_control.formats.lines import read_line_blocks
from paec_control.formats.output import writing
from paec_control.formats.po_document import PoDocument
from paec_control.formats.xliff_document import XliffDocument
from paec_control.progress import log, progress_bar
from paec_control.store.input_files import require_safe_output, require_safe_outputs
from paec_control.text.markup.marked import Marked
from paec_control.types import Translation, Unit

if TYPE_CHECKING:
    from paec._engine import Engine

# A line ending of any system.
_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_UNITS_AT_ONCE = 2048
_KINDS: dict[str, type[PoDocument | XliffDocument | html_file.HtmlFile]] = {
    **dict.fromkeys(po.SUFFIXES, PoDocument),
    **dict.fromkeys(xliff.SUFFIXES, XliffDocument),
    **dict.fromkeys(html_file.SUFFIXES, html_file.HtmlFile),
}
_CATALOGS = {PoDocument: b"msgid", XliffDocument: b"<xliff"}  # with what gives each away
_RESOURCES = "properties", "yml", "yaml", "ts", "resx", "strings", "arb", "ini", "toml", "ftl"
_NOT_TEXT = {*inputs.UNREAD, *inputs.READERS, *_RESOURCES} - {*_KINDS, "tsv", "tab"}
_FOR_PROGRAMS = "robots.txt", "CMakeLists.txt", "requirements.txt"


def translate_file(
    engine: "Engine",
    path: Path,
    output: Path | None,
    encoding: str = "utf-8",
    as_json: bool = False,
) -> dict[str, int]:
    """Translate a file or a folder into `output`, or to standard output.

    Every file is read before any is translated, so that a fault shows before any work is done.

    Args:
        as_json: write a record of each segment instead. If `output` names a folder, a catalog or
            a page, that is written as usual, and the records go to standard output.

    Returns:
        `files`; `translated` lines, entries and segments, of which the memory has `exact` as a
        whole, and which are `ok` or for `review`; those that `failed`; and the translations `kept`
        from a catalog that was at the output path.
    """
    languages = engine.store.manifest.model.languages
    jobs = list_jobs(path, output, engine.store.path)
    only_records = as_json and not path.is_dir() and not (output and suffix_of(output) in _KINDS)
    jobs = [(path, None)] if only_records else jobs
    sizes = [_checked_size(source, result, languages, encoding) for source, result in jobs]
    total = None if None in sizes else sum(filter(None, sizes))
    wanted = bool(total) and bool(output or not sys.stdout.isatty())
    with (
        _sink(output if only_records else None) if as_json else nullcontext() as records,
        progress_bar("Translating", total, "segments", wanted) as bar,
    ):
        outcomes = Outcomes(len(jobs), records)
        for source, result in jobs:
            if result and path.is_dir():
                result.parent.mkdir(parents=True, exist_ok=True)
            with Path(os.devnull).open("wb") if only_records else _sink(result) as sink:
                if suffix_of(source) in _KINDS:
                    _fill(engine, source, result, encoding, sink, outcomes, bar)
                else:
                    _translate_lines(engine, source, encoding, sink, outcomes, bar)
    outcomes.report()
    return dict(outcomes.counts)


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
        # A template, gzipped or not, becomes a catalog.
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


def _earlier(source: Path, result: Path | None) -> Path | None:
    """The catalog that `result` is to replace, if there is one."""
    if not result or is_stream(result) or not result.is_file() or not result.stat().st_size:
        return None
    kind, found = _KINDS.get(suffix_of(source)), _KINDS.get(suffix_of(result))
    if found in _CATALOGS and found is not kind:
        raise PaecError(
            f"{result} is a catalog of another kind than {source}; choose another output"
        )
    if kind not in _CATALOGS:
        return None
    return result if found is kind or _CATALOGS[kind] in next(read_blocks(result), b"") else None


def _document(
    source: Path, result: Path | None, languages: tuple[str, str], encoding: str
) -> Document:
    return _KINDS[suffix_of(source)](source, languages, encoding, _earlier(source, result))


def _line_blocks(path: Path, encoding: str) -> Iterator[tuple[range, list[Unit]]]:
    """Blocks of lines, with their numbers."""
    numbers = range(1)
    for lines in read_line_blocks(path, encoding):
        numbers, units = range(numbers.stop, numbers.stop + len(lines)), [Unit(t) for t in lines]
        _require_limits(path, numbers, units)
        yield numbers, units


def _require_limits(path: Path, lines: Iterable[int], units: Iterable[Unit]) -> None:
    for line, unit in zip(lines, units, strict=True):
        try:
            Marked.of(unit)
        except PaecError as error:
            raise PaecError(f"{display_name(path)}, line {line}: {error}") from None


def _checked_size(
    source: Path, result: Path | None, languages: tuple[str, str], encoding: str
) -> int | None:
    """How many units it has. None for what can be read only once."""
    _earlier(source, result)
    if source == STANDARD_INPUT or is_stream(source):
        return None
    if suffix_of(source) not in _KINDS:
        return sum(len(units) for _, units in _line_blocks(source, encoding))
    document = _document(source, result, languages, encoding)
    _require_limits(source, document.lines, document.units)
    return len(document.units)


def _sink(output: Path | None) -> AbstractContextManager[BinaryIO]:
    return writing(output) if output else nullcontext(sys.stdout.buffer)


def _translate_lines(
    engine: "Engine", path: Path, encoding: str, sink: BinaryIO, outcomes: Outcomes, bar: tqdm
) -> None:
    for numbers, units in _line_blocks(path, encoding):
        translations = engine.translate(units, bar.update)
        # A stored translation may have line breaks that its source lacks.
        sink.write("".join(_LINE_BREAK.sub(" ", t.text) + "\n" for t in translations).encode())
        sink.flush()
        outcomes.add(display_name(path), numbers, units, translations)


def _fill(
    engine: "Engine",
    source: Path,
    result: Path | None,
    encoding: str,
    sink: BinaryIO,
    outcomes: Outcomes,
    bar: tqdm,
) -> None:
    languages = engine.store.manifest.model.languages
    document = _document(source, result, languages, encoding)
    distinct = list(dict.fromkeys(document.units))
    bar.update(len(document.units) - len(distinct))
    found: dict[Unit, Translation] = {}
    for start in range(0, len(distinct), _UNITS_AT_ONCE):
        units = distinct[start : start + _UNITS_AT_ONCE]
        found.update(zip(units, engine.translate(units, bar.update), strict=True))
    if _earlier(source, result) and not is_stream(source):  # somebody may have saved it meanwhile
        document = _document(source, result, languages, encoding)
        units = [unit for unit in dict.fromkeys(document.units) if unit not in found]
        found.update(zip(units, engine.translate(units), strict=True))
    data, translations = document.filled([found[unit] for unit in document.units])
    sink.write(data)
    outcomes.add(str(source), document.lines, document.units, translations)
    outcomes.counts["kept"] += document.merged.kept
    for line in document.merged.conflicts:
        log.warning("%s, line %d: kept the other translation that %s has", source, line, result)
