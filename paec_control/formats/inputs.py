"""Turning the INPUT arguments of a build into segments."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.pairs import read_pair
from paec_control.formats.segment import Segment
from paec_control.formats.tsv import read_tsv
from paec_control.languages import base_language

_TABLES = {"tsv", "tab"}
_UNREAD = {"tmx", "xlf", "xliff", "po", "csv", "xlsx", "jsonl"}


def read_memory(
    paths: Sequence[Path], languages: tuple[str, str], encoding: str = "utf-8"
) -> Iterator[Segment]:
    return itertools.chain.from_iterable(read_memories(paths, languages, encoding))


def read_memories(
    paths: Sequence[Path], languages: tuple[str, str], encoding: str = "utf-8"
) -> list[Iterator[Segment]]:
    """The segments of each input: a file, or a pair of line-aligned files.

    A pair is source then target, unless its suffixes are the two languages the other way round.
    """
    for path in paths:
        if not path.exists():
            raise PaecError(f"cannot read {path}: No such file or directory")
        if _suffix(path) in _UNREAD:
            raise PaecError(f"cannot read {path}: a memory is a TSV file or a pair of text files")
    readers = []
    waiting = list(paths)
    while waiting:
        path = waiting.pop(0)
        if _suffix(path) in _TABLES or (len(paths) == 1 and not _is_in(path, *languages)):
            readers.append(read_tsv(path, languages, encoding))
            continue
        if not waiting or _suffix(waiting[0]) in _TABLES:
            raise PaecError(
                f"{path} has no partner: give the source file and then the target file, "
                "or one file that ends in .tsv"
            )
        partner = waiting.pop(0)
        if base_language(languages[0]) != base_language(languages[1]):
            if _is_in(path, languages[1]) and _is_in(partner, languages[0]):
                path, partner = partner, path
            elif _is_in(path, languages[1]) or _is_in(partner, languages[0]):
                raise PaecError(
                    f"{path} and {partner} do not look like {languages[0]} and then "
                    f"{languages[1]}; give each source file with its target file"
                )
        readers.append(read_pair(path, partner, encoding))
    return readers


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix.lstrip(".")


def _is_in(path: Path, *languages: str) -> bool:
    return base_language(_suffix(path)) in map(base_language, languages)
