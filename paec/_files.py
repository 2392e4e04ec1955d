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
from paec._upkeep import reading
from paec_control.errors import PaecError
from paec_control.files import is_stream
from paec_control.formats.blocks import STANDARD_INPUT, display_name, suffix_of
from paec_control.formats.document import Document
from paec_control.formats.kinds import KINDS, earlier_output, holds_text, kind_of, open_document
from paec_control.formats.kinds import SUFFIXES as SUFFIXES
from paec_control.formats.lines import read_line_blocks
from paec_control.formats.output import writing
from paec_control.formats.positions import LINE_BREAK
from paec_control.progress import log, progress_bar
from paec_control.store.input_files import require_safe_output, require_safe_outputs
from paec_control.text.markup.marked import Marked
from paec_control.types import Translation, Unit

if TYPE_CHECKING:
    from paec._engine import Engine

_UNITS_AT_ONCE = 2048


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
        as_json: write a record of each segment instead. If `output` names a folder or a file of a
            kind other than text, that is written as usual, and the records go to standard output.

    Returns:
        `files`; `translated` lines, entries and segments, of which the memory has `exact` as a
        whole, and which are `ok` or for `review`; those that `failed`; and the translations `kept`
        from a catalog that was at the output path.
    """
    languages = engine.store.manifest.model.languages
    jobs = list_jobs(path, output, engine.store.path)
    # A .json file takes the records, unless it is the translation of one.
    suffix = suffix_of(output) if output else ""
    kind = KINDS.get(suffix)
    has_result = kind and (suffix != "json" or kind == KINDS.get(suffix_of(path)))
    only_records = as_json and not path.is_dir() and not has_result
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
                if kind_of(source, languages[0]):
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
    with reading(store) as database:
        language = database.manifest().model.source_language
    if not path.is_dir():
        kind_of(path, language)
        if path != STANDARD_INPUT and not path.exists():
            raise PaecError(f"cannot read {path}: No such file or directory")
        return [(path, output)]
    if output is None or (output.exists() and not output.is_dir()):
        raise PaecError(f"{path} is a folder, so the output must be one too: pass -o FOLDER")
    files = _files_in(path, skipping={output.resolve(), store.resolve()})
    sources = [file for file in files if holds_text(file, path, language)]
    if not sources:
        raise PaecError(f"{path} holds no .txt file, document, catalog or resource file")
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
    """Without hidden files and folders."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            f for f in folders if f[0] != "." and Path(parent, f).resolve() not in skipping
        ]
        files += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(filter(Path.is_file, files))


def _earlier(source: Path, result: Path | None, language: str) -> Path | None:
    if not result or is_stream(result):
        return None
    return earlier_output(source, result, kind_of(source, language))


def _document(
    source: Path, result: Path | None, languages: tuple[str, str], encoding: str
) -> Document:
    earlier = _earlier(source, result, languages[0])
    return open_document(KINDS[suffix_of(source)], source, languages, encoding, earlier)


def _line_blocks(path: Path, encoding: str) -> Iterator[tuple[range, list[Unit]]]:
    """Blocks of lines, with their numbers."""
    numbers = range(1)
    for lines in read_line_blocks(path, encoding):
        numbers, units = range(numbers.stop, numbers.stop + len(lines)), [Unit(t) for t in lines]
        require_limits(path, numbers, units)
        yield numbers, units


def require_limits(path: Path, lines: Iterable[int], units: Iterable[Unit]) -> None:
    for line, unit in zip(lines, units, strict=True):
        try:
            Marked.of(unit)
        except PaecError as error:
            raise PaecError(f"{display_name(path)}, line {line}: {error}") from None


def _checked_size(
    source: Path, result: Path | None, languages: tuple[str, str], encoding: str
) -> int | None:
    """How many units it has. None for what can be read only once."""
    _earlier(source, result, languages[0])
    if source == STANDARD_INPUT or is_stream(source):
        return None
    if not kind_of(source, languages[0]):
        return sum(len(units) for _, units in _line_blocks(source, encoding))
    document = _document(source, result, languages, encoding)
    require_limits(source, document.lines, document.units)
    return len(document.units)


def _sink(output: Path | None) -> AbstractContextManager[BinaryIO]:
    return writing(output) if output else nullcontext(sys.stdout.buffer)


def _translate_lines(
    engine: "Engine", path: Path, encoding: str, sink: BinaryIO, outcomes: Outcomes, bar: tqdm
) -> None:
    for numbers, units in _line_blocks(path, encoding):
        translations = engine.translate(units, bar.update)
        # A stored translation may have line breaks that its source lacks.
        sink.write("".join(LINE_BREAK.sub(" ", t.text) + "\n" for t in translations).encode())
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
    # Somebody may have saved it meanwhile.
    if _earlier(source, result, languages[0]) and not is_stream(source):
        document = _document(source, result, languages, encoding)
        units = [unit for unit in dict.fromkeys(document.units) if unit not in found]
        found.update(zip(units, engine.translate(units), strict=True))
    data, translations = document.filled([found[unit] for unit in document.units])
    sink.write(data)
    outcomes.add(str(source), document.lines, document.units, translations)
    outcomes.counts["kept"] += document.merged.kept
    for line in document.merged.conflicts:
        log.warning("%s, line %d: kept the other translation that %s has", source, line, result)
