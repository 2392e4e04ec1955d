"""Java's .properties files, and the MessageFormat patterns in them."""

import codecs
import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import javaproperties

from paec_control.formats.parts import Part, shown
from paec_control.formats.resources.tree import (
    Cutter,
    Message,
    Node,
    Syntax,
    with_surrogates_joined,
)

_SPACE = r"(?>(?:[ \t\f]|\\(?:\r\n|[\r\n]))*)"
# A key and its separator.
_HEAD = re.compile(rf"(?>(?:\\(?:\r\n|[\r\n])\s*|\\.|[^\s=:\\])*){_SPACE}[=:]?{_SPACE}")
_WRITTEN = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f"})
_ARGUMENT = re.compile(r"\{\s*\d+\s*[,}]")
# What divides a choice, and so is quoted in its branches.
_DIVIDERS = "[#<≤|]+"
# Quoted signs, the opening of a choice with its first limit, a later limit, or a brace.
_LIMIT = r"\s*-?[\d.∞]+\s*[#<≤]"
_SIGN = re.compile(
    rf"''|'[{{}}][^']*+'|'{_DIVIDERS}'|\{{\s*\d+\s*,\s*choice\s*,{_LIMIT}|\|{_LIMIT}|[{{}}]"
)
_FRAME = "<hr/>"  # a block tag, so that the branches of a choice are translated one by one


def _parse(cutter: Cutter) -> Node:
    children, position = [], 0
    try:
        for element in javaproperties.parse(cutter.text):
            source = element.source
            if isinstance(element, javaproperties.KeyValue):
                start = position + len(source) - len(source.lstrip(" \t\f"))
                end = position + len(re.sub(r"(?:\r\n|[\r\n])\Z", "", source))
                head = _HEAD.match(cutter.text, start, end)
                body = head.end() if head else end, end
                message = _message(with_surrogates_joined(element.value))
                children.append(cutter.leaf(element.key, (start, end), body, message))
            position += len(source)
    except javaproperties.InvalidUEscapeError as error:
        raise cutter.error(position, f"{error}; a backslash is written \\\\") from None
    return cutter.root(children)


def _message(text: str) -> Message:
    """MessageFormat needs apostrophes doubled. A lone one shows that something else formats it."""
    has_lone = "'" in _SIGN.sub("", text)
    is_pattern = bool(_ARGUMENT.search(text) or "''" in text) and not has_lone
    if not is_pattern:
        return Message([Part("text", text)], functools.partial(_written, apostrophe="'"), "printf")
    parts = list(_pattern_parts(text))
    # A choice may format its branch again, and so read an apostrophe twice.
    apostrophe = "’" if any(part.shown == _FRAME for part in parts) else "''"
    return Message(parts, functools.partial(_written, apostrophe=apostrophe))


def _pattern_parts(text: str) -> Iterator[Part]:
    position, opened = 0, list[bool]()  # for each open brace: whether it is a choice's
    for found in _SIGN.finditer(text):
        sign, is_frame = found[0], False
        if sign[0] == "{":
            opened.append(is_frame := sign != "{")
        elif sign[0] in "|}" and opened:
            is_frame = opened.pop() if sign == "}" else opened[-1]
        yield Part("text", text[position : found.start()])
        position = found.end()
        if is_frame or sign[:2] in ("'{", "'}"):
            yield Part("word", _FRAME if is_frame else sign, sign)
        else:
            yield Part("text", "'" if sign == "''" else sign.strip("'"))
    yield Part("text", text[position:])


def _written(parts: Sequence[Part], apostrophe: str) -> str:
    text, depth = "", 0
    for is_native, group in itertools.groupby(parts, lambda part: bool(part.native)):
        for part in group if is_native else ():
            text += part.native
            depth += (part.shown == _FRAME) * {"{": 1, "}": -1}.get(part.native[0], 0)
        if not is_native:
            words = shown(group).replace("'", apostrophe)
            text += re.sub(_DIVIDERS, r"'\g<0>'", words) if depth else words
    return re.sub(r"\A[ =:]", r"\\\g<0>", text.translate(_WRITTEN))


def _escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return javaproperties.escape(error.object[error.start : error.end]), error.end


codecs.register_error("paec-properties", _escape)
SYNTAX = Syntax(_parse, errors="paec-properties", is_ascii=True)
