"""Apple's .strings files."""

import re
from collections.abc import Sequence

from paec_control.formats.parts import Part, shown
from paec_control.formats.resources.tree import (
    Cutter,
    Message,
    Node,
    Syntax,
    with_surrogates_joined,
)

_GAP = r"(?>(?:\s++|//[^\r\n]*+|/\*.*?\*/)*)"
_STRING = r'"(?>(?:[^"\\]|\\.)*)"|[\w$:./-]++'
# A key, its value unless that is the same, and a comment on the rest of the line.
_ENTRY = re.compile(
    rf"(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;"
    r"(?:[ \t]*+(?://[^\r\n]*+|/\*[^\r\n]*?\*/(?=[ \t]*+(?:[\r\n]|\Z))))?",
    re.DOTALL,
)
_SKIPPED = re.compile(_GAP, re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[Uu]([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))", re.DOTALL)
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_WRITTEN = {ord(c): f"\\{name}" for name, c in (_ESCAPES | {'"': '"', "\\": "\\"}).items()}


def _parse(cutter: Cutter) -> Node:
    text, children, position = cutter.text, [], 0
    while (gap := _SKIPPED.match(text, position)) and gap.end() < len(text):
        if not (found := _ENTRY.match(text, gap.end())):
            raise cutter.error(gap.end(), 'expected "key" = "value";')
        key, position = _unescaped(found["key"]), found.end()
        if found["value"]:
            message = Message([Part("text", _unescaped(found["value"]))], _written, "printf")
            children.append(cutter.leaf(key, found.span(), found.span("value"), message))
        else:
            message = Message([Part("text", key)], lambda parts: f" = {_written(parts)}", "printf")
            children.append(cutter.leaf(key, found.span(), (found.end("key"),) * 2, message))
    return cutter.root(children)


def _unescaped(string: str) -> str:
    def character(found: re.Match[str]) -> str:
        if found[3]:
            return _ESCAPES.get(found[3], found[3])
        return chr(int(found[1], 16) if found[1] else int(found[2], 8))

    inner = string[1:-1] if string[0] == '"' else string
    return with_surrogates_joined(_ESCAPE.sub(character, inner.replace("\r\n", "\n")))


def _written(parts: Sequence[Part]) -> str:
    return f'"{shown(parts).translate(_WRITTEN)}"'


SYNTAX = Syntax(_parse)
