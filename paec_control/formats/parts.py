"""A text as a row of words and inline markup: what a reader makes a unit of, and what it gets
back in the order of the translation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from paec_control.types import Code, Numbering, Translation, Unit

Span = tuple[int, int]


class Part(NamedTuple):
    kind: Literal["text", "word", "padding", "open", "close"]
    """A word is markup that a sentence needs, such as inline code. Padding, such as a picture, is
    left out at either end of one. Pairs are well nested."""
    shown: str
    """As the unit and the memory have it."""
    native: Any = None
    """What the file's writer needs to put it back."""


def shown(parts: Iterable[Part]) -> str:
    return "".join(part.shown for part in parts)


def unit_of(
    parts: Iterable[Part], plural: int | None = None, numbering: Numbering | None = None
) -> Unit:
    text, codes, opened = "", list[Code](), list[int]()
    for part in parts:
        if part.kind != "text":
            opener = opened.pop() if part.kind == "close" else None
            opened += [len(codes)] if part.kind == "open" else []
            codes.append(Code(len(text), len(text) + len(part.shown), opener))
        text += part.shown
    return Unit(text, plural=plural, codes=tuple(codes), numbering=numbering)


def placed(parts: Iterable[Part], translation: Translation) -> list[Part]:
    """The translation of `unit_of(parts)`, with their markup."""
    markup = (part for part in parts if part.kind != "text")
    result, done = [], 0
    for (start, end), part in sorted(zip(translation.codes, markup, strict=True), key=_first):
        result += [Part("text", translation.text[done:start]), part]
        done = end
    result.append(Part("text", translation.text[done:]))
    return [part for part in result if part.shown]


def untranslated(unit: Unit) -> Translation:
    return Translation(unit.text, codes=tuple((code.start, code.end) for code in unit.codes))


def failed(unit: Unit, translation: Translation, *reasons: str) -> Translation:
    """In the place of a translation that the file cannot take."""
    return untranslated(unit)._replace(status="failed", reasons=reasons, match=translation.match)


def is_change(unit: Unit, translation: Translation) -> bool:
    return translation.status != "failed" and translation.text != unit.text


def has_words(parts: Iterable[Part]) -> bool:
    return any(part.kind == "text" and any(map(str.isalpha, part.shown)) for part in parts)


def children(parts: Sequence[Part], first: int, last: int) -> Iterator[Span]:
    """The ranges of single parts and of whole pairs that make up `parts[first:last]`."""
    depth = 0
    for index in range(first, last):
        depth += (parts[index].kind == "open") - (parts[index].kind == "close")
        if not depth:
            yield first, index + 1
            first = index + 1


def trimmed(parts: Sequence[Part], first: int, last: int) -> Span:
    """Without the white space and the padding at its ends, or pairs that hold nothing else."""
    solid = [
        (start, end)
        for start, end in children(parts, first, last)
        if any(p.kind == "word" or (p.kind == "text" and p.shown.strip()) for p in parts[start:end])
    ]
    return (solid[0][0], solid[-1][1]) if solid else (first, first)


def paired(parts: Iterable[Part], names: Iterable[object]) -> list[Part]:
    """Well nested: a tag without a partner of its name, or that crosses a pair, becomes padding."""
    result, opened = list(parts), list[tuple[object, int]]()
    lone = {index for index, part in enumerate(result) if part.kind in ("open", "close")}
    waiting: dict[object, int] = {}
    for index, (part, name) in enumerate(zip(result, names, strict=True)):
        if part.kind == "open":
            opened.append((name, index))
            waiting[name] = waiting.get(name, 0) + 1
        while part.kind == "close" and waiting.get(name):
            inner, start = opened.pop()
            waiting[inner] -= 1
            if inner == name:
                lone -= {start, index}
                break
    return [p._replace(kind="padding") if n in lone else p for n, p in enumerate(result)]


def _first(item: tuple[Span, Part]) -> Span:
    return item[0]
