"""Turning INPUT arguments into segments."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import po, rows, tables, xliff
from paec_control.formats.blocks import suffix_of
from paec_control.formats.json_files import holds_rows
from paec_control.formats.pairs import read_pair
from paec_control.formats.qt import read_qt
from paec_control.formats.resources.files import SYNTAXES
from paec_control.formats.resources.memory import read_resource_pair
from paec_control.formats.tmx import read_tmx
from paec_control.formats.xcstrings import read_xcstrings
from paec_control.languages import base_language, is_language
from paec_control.types import Segment

READERS = {
    "tmx": read_tmx,
    **dict.fromkeys(xliff.SUFFIXES, xliff.read_xliff),
    **dict.fromkeys(po.SUFFIXES, po.read_po),
    "ts": read_qt,
    "xcstrings": read_xcstrings,
    **dict.fromkeys(tables.SUFFIXES, rows.read_table),
}
UNREAD = ("xls", "ods", "sdltm", "mo", "tbx", "doc", "docx", "odt", "pptx", "pdf", "zip", "qm")


def read_memories(
    paths: Sequence[Path], languages: tuple[str, str], encoding: str = "utf-8"
) -> list[Iterator[Segment]]:
    """The segments of each input, in order. An input is a file, or a pair of files.

    A pair is source then target, unless its names have the two languages the other way round.
    """
    for path in paths:
        if not path.exists():
            raise PaecError(f"cannot read {path}: No such file or directory")
        if suffix_of(path) in UNREAD and not _is_in(path, *languages):
            raise PaecError(
                f"cannot read {path}: a memory is a pair of text or resource files, or a file that "
                "ends in .tmx, .xlf, .po, .ts, .xcstrings, .csv, .tsv, .xlsx, .json or .jsonl"
            )
    readers = []
    waiting = list(paths)
    while waiting:
        path = waiting.pop(0)
        if _is_resource(path, languages, encoding):
            if not waiting or SYNTAXES.get(suffix_of(waiting[0])) != SYNTAXES[suffix_of(path)]:
                raise PaecError(
                    f"{path} has no partner: a resource file holds one language, so give the "
                    "source's file and then its translation"
                )
            readers.append(read_resource_pair(path, waiting.pop(0), languages, encoding))
            continue
        if _has_reader(path, languages) or (len(paths) == 1 and not _is_in(path, *languages)):
            read = READERS.get(suffix_of(path), rows.read_table)
            readers.append(read(path, languages, encoding))
            continue
        if not waiting or _has_reader(waiting[0], languages):
            raise PaecError(
                f"{path} has no partner: give the source file and then the target file, "
                "or one file that ends in .tsv"
            )
        readers.append(read_pair(*_in_order(path, waiting.pop(0), languages), encoding))
    return readers


def _is_resource(path: Path, languages: tuple[str, str], encoding: str) -> bool:
    if suffix_of(path) == "json":
        return path.is_file() and not holds_rows(path, languages, encoding)
    return suffix_of(path) in SYNTAXES and not _is_in(path, *languages)


def _has_reader(path: Path, languages: tuple[str, str]) -> bool:
    return suffix_of(path) in READERS and not (suffix_of(path) == "ts" and _is_in(path, *languages))


def _in_order(first: Path, second: Path, languages: tuple[str, str]) -> tuple[Path, Path]:
    if base_language(languages[0]) == base_language(languages[1]):
        return first, second
    if _is_in(first, languages[1]) and _is_in(second, languages[0]):
        return second, first
    if _is_in(first, languages[1]) or _is_in(second, languages[0]):
        raise PaecError(
            f"{first} and {second} do not look like {languages[0]} and then "
            f"{languages[1]}; give each source file with its target file"
        )
    return first, second


def _is_in(path: Path, *languages: str) -> bool:
    codes = (base_language(language) for language in languages)
    return any(is_language(code, suffix_of(path)) for code in codes)
