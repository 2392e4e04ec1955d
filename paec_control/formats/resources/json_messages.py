"""Messages in JSON: i18next, ARB, FormatJS, browser extensions, and any other object of strings."""

import json
import re
from typing import Any

from paec_control.formats.resources import placeholders
from paec_control.formats.resources.tree import (
    Cutter,
    Message,
    Node,
    Syntax,
    with_surrogates_joined,
)

# What stands between two tokens.
_BETWEEN = re.compile(r"[\s,:]*")
# The keys of an object that holds one message, beside notes on it.
_MESSAGES = {"message", "defaultMessage", "string"}
_NOTES = {"description", "placeholders", "id", "context", "developer_comment", "character_limit"}
_DECODER = json.JSONDecoder()


def load(text: str, cutter: Cutter) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise cutter.error(error.pos, f"not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise cutter.error(0, "its JSON is nested too deep, or has too long a number") from None


def _parse(cutter: Cutter) -> Node:
    content = load(cutter.text, cutter)
    if not isinstance(content, dict):
        raise cutter.error(0, "expected a JSON object of messages, under their keys")
    entries = [value for key, value in content.items() if not _is_note(key)]
    is_wrapped = all(
        isinstance(entry, dict) and entry.keys() & _MESSAGES and entry.keys() <= _MESSAGES | _NOTES
        for entry in entries
    )
    root = _node(cutter, "", 0, _skip(cutter, 0), 0, is_wrapped)
    root.tail += cutter.text[root.end :]
    return root


def _is_note(key: str) -> bool:
    """ARB's metadata, and the like."""
    return key.startswith("@") or key == "$schema"


def _skip(cutter: Cutter, position: int) -> int:
    found = _BETWEEN.match(cutter.text, position)
    return found.end() if found else position


def _node(cutter: Cutter, key: str, start: int, at: int, depth: int, is_wrapped: bool) -> Node:
    """Its key begins at `start`, and its value `at`."""
    text = cutter.text
    is_note = _is_note(key) if depth == 1 else is_wrapped and depth == 2 and key in _NOTES
    if is_note or text[at] not in "{[":
        value, end = _DECODER.raw_decode(text, at)
        if key == "@@locale" and isinstance(value, str):
            node = cutter.leaf(key, (start, end))
            node.language, node.name = value, (at - start + 1, end - start - 1)
            return node
        message = None
        if not is_note and isinstance(value, str | None):
            message = _message(with_surrogates_joined(value or ""), is_wrapped)
        node = cutter.leaf(key, (start, end), (at, end), message)
        node.is_shared = is_note and key.startswith("@")
        return node
    cutter.require_depth(at, depth)
    children, position = list[Node](), _skip(cutter, at + 1)
    while text[position] not in "]}":
        name, end = (str(len(children)), position)
        if text[at] == "{":
            name, end = _DECODER.raw_decode(text, position)
        child = _node(cutter, name, position, _skip(cutter, end), depth + 1, is_wrapped)
        if not child.language:
            child.name = 1, end - position - 1
        children.append(child)
        position = _skip(cutter, child.end)
    node = cutter.branch(key, (start, position + 1), at + 1, children, has_commas=True)
    node.is_list = text[at] == "["
    return node


def _message(source: str, has_numbers: bool) -> Message:
    return Message(
        placeholders.parts_of(source, has_numbers),
        lambda parts: json.dumps(placeholders.text_of(parts, source), ensure_ascii=False),
    )


SYNTAX = Syntax(_parse, is_nested=True)
