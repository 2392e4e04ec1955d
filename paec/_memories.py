"""What Python callers give as a memory or a glossary: paths, or pairs of texts."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from paec_control.errors import PaecError, require_decoded
from paec_control.formats.glossary import read_glossary
from paec_control.formats.inputs import read_memories
from paec_control.store.intake import Delivery, Intake
from paec_control.store.segments import SegmentDatabase
from paec_control.text.normal_forms import normalise
from paec_control.types import Segment, Term

StrPath = str | os.PathLike[str]
MemoryLike = StrPath | Iterable[StrPath] | Iterable[tuple[str, str]]
GlossaryLike = StrPath | Mapping[str, str]


class Memory:
    """`origin`, `context` and `plural` are given to pairs."""

    def __init__(
        self, memory: MemoryLike, origin: str, context: str | None = None, plural: int | None = None
    ) -> None:
        self._origin = origin
        if plural is not None and (type(plural) is not int or not 0 <= plural <= 99):
            raise PaecError(f"a plural form is a number from 0 to 99, got {plural!r}")
        if isinstance(memory, Mapping):
            memory = memory.items()
        if not isinstance(memory, str | os.PathLike | Iterable):
            raise PaecError(f"the memory must be paths or tuples, got {type(memory).__name__}")
        items: Iterator[Any] = iter([memory] if isinstance(memory, str | os.PathLike) else memory)
        head = list(itertools.islice(items, 1))
        self.paths: list[Path] = []
        if head and isinstance(head[0], str | os.PathLike):
            paths = [*head, *items]
            if not all(isinstance(path, str | os.PathLike) for path in paths):
                raise PaecError("the memory must be all paths, or all (source, target) tuples")
            if (context, plural) != (None, None):
                raise PaecError(
                    "a context or a plural form is for pairs of texts; a file has its own"
                )
            self.paths = [Path(path) for path in paths]
        require_decoded("the context", context or "")
        pairs = _from_tuples(itertools.chain(head, items), origin)
        self._pairs = (pair._replace(context=context, plural=plural) for pair in pairs)

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths)) or self._origin

    def deliveries(self, languages: tuple[str, str], encoding: str) -> list[Delivery]:
        if not self.paths:
            return [Delivery(self._pairs, is_file=False)]
        return [Delivery(each) for each in read_memories(self.paths, languages, encoding)]

    def read(self, database: SegmentDatabase, languages: tuple[str, str], encoding: str) -> Intake:
        return Intake(database, self.deliveries(languages, encoding), str(self), self.paths)


def terms_of(
    glossary: GlossaryLike | None, languages: tuple[str, str], encoding: str
) -> list[Term]:
    if glossary is None:
        return []
    if isinstance(glossary, str | os.PathLike):
        return read_glossary(Path(glossary), languages, encoding)
    if not isinstance(glossary, Mapping):
        raise PaecError(f"the glossary must be a path or a dict, got {type(glossary).__name__}")
    for source, target in glossary.items():
        if not (isinstance(source, str) and isinstance(target, str) and source.strip()):
            raise PaecError(f"a term must be two strings, got {(source, target)!r:.60}")
        require_decoded("the glossary", source + target)
    return [Term(normalise(s), normalise(t) or normalise(s)) for s, t in glossary.items()]


def _from_tuples(pairs: Iterable[Any], origin: str) -> Iterator[Segment]:
    for number, pair in enumerate(pairs, 1):
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(text, str) for text in pair):
            raise PaecError(f"item {number} of the memory must be two strings, got {pair!r:.60}")
        if number == 1 and all(map(os.path.isfile, pair)):
            raise PaecError(f"a tuple is two texts; give files as a flat list, {list(pair)}")
        require_decoded(f"item {number} of the memory", "".join(pair))
        yield Segment(pair[0], pair[1], origin, number)
