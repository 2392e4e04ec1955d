"""Android's strings.xml, read as aapt2 reads it."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from paec_control.formats.parts import Part
from paec_control.formats.resources.tree import (
    Cutter,
    Message,
    Node,
    Syntax,
    with_surrogates_joined,
)
from paec_control.formats.xml_files import DECLARATION
from paec_control.formats.xml_tags import Tag, content, end_with_remark, escaped, parse_tags, plain

# An escape, a quotation mark, white space, or other text.
_TOKEN = re.compile(r'\\u[0-9a-fA-F]{4}|\\.?|"|[ \t\r\n]+|[^\\" \t\r\n]+', re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t"}
# What must be escaped: a sign, a control character, or a space that would be collapsed.
_SPECIAL = re.compile(r"""[\\'"]|\A[@?]|[\0-\x1f]|(?<= ) """)
# Another resource, or a theme's attribute.
_REFERENCE = re.compile(r"\s*[@?][\w.:+*/]+\s*")


def _parse(cutter: Cutter) -> Node:
    root = parse_tags(cutter.text, cutter.name, ["resources"])
    is_open = root.attributes.get("translatable") != "false"
    children = [_resource(cutter, tag, is_open) for tag in root.children]
    return cutter.branch("", (0, len(cutter.text)), root.inner_start, children)


def _resource(cutter: Cutter, tag: Tag, is_open: bool) -> Node:
    kind = tag.attributes.get("type", "") if tag.name == "item" else tag.name
    names = [kind, tag.attributes.get("name", ""), tag.attributes.get("product")]
    key = ":".join(filter(None, names[kind == "string" :]))
    whole = tag.start, end_with_remark(cutter.text, tag)
    if not is_open or tag.attributes.get("translatable") == "false":
        node = cutter.leaf(key, whole)
    elif kind == "string":
        node = _string(cutter, tag, key)
    elif kind in ("plurals", "string-array"):
        items = [
            _string(cutter, item, item.attributes.get("quantity", str(place)))
            for place, item in enumerate(tag.children)
        ]
        node = cutter.branch(key, whole, tag.inner_start, items)
        node.is_plural, node.is_list = kind == "plurals", kind != "plurals"
    else:
        node = cutter.leaf(key, whole)
    node.is_shared = not any(each.message for _, each in node.walk())
    return node


def _string(cutter: Cutter, tag: Tag, key: str) -> Node:
    text, message = cutter.text, None
    body = text[tag.inner_start : tag.inner_end]
    if not _REFERENCE.fullmatch(body) and tag.attributes.get("translatable") != "false":
        write = functools.partial(_written, as_data="<![CDATA[" in body)
        is_format = tag.attributes.get("formatted") != "false"
        message = Message(
            _unescaped(list(_parts(text, tag))), write, "printf" if is_format else None
        )
    whole = tag.start, end_with_remark(text, tag)
    node = cutter.leaf(key, whole, (tag.inner_start, tag.inner_end), message)
    if place := tag.places.get("quantity"):
        node.name = place[0] - tag.start, place[1] - tag.start
    return node


def _parts(text: str, tag: Tag) -> Iterator[Part]:
    for item in content(text, tag):
        if not isinstance(item, Tag):
            yield item
        elif item.name.endswith(":g") or item.is_self_closing:  # <xliff:g> protects its content
            written = text[item.start : item.end]
            yield Part("word", plain(text, item).strip() or written, written)
        else:
            opener, closer = text[item.start : item.inner_start], text[item.inner_end : item.end]
            yield Part("open", opener, opener)
            yield from _parts(text, item)
            yield Part("close", closer, closer)


def _unescaped(parts: list[Part]) -> list[Part]:
    """White space is collapsed, and dropped at the ends, unless it is quoted or escaped."""
    result, is_quoted, space = list[Part](), False, Part("text", " ")
    for is_text, group in itertools.groupby(parts, lambda part: part.kind == "text"):
        if not is_text:
            result += group
            continue
        for token in _TOKEN.findall("".join(part.shown for part in group)):
            if token == '"':
                is_quoted = not is_quoted
            elif token[0] == "\\":
                code = chr(int(token[2:], 16)) if len(token) == 6 else token[1:]
                result.append(Part("text", _ESCAPES.get(token[1:], code)))
            else:
                is_space = token[0] in " \t\r\n" and not is_quoted
                result.append(space if is_space else Part("text", token))
    result = result[bool(result) and result[0] is space :]
    result = result[: -1 if result and result[-1] is space else None]
    joined = list[Part]()
    for is_text, group in itertools.groupby(result, lambda part: part.kind == "text"):
        if is_text:
            joined.append(Part("text", with_surrogates_joined("".join(p.shown for p in group))))
        else:
            joined += group
    return joined


def _written(parts: Sequence[Part], as_data: bool) -> str:
    pieces = []
    for place, part in enumerate(parts):
        if part.kind != "text":
            pieces.append(part.native)
            continue
        text = _SPECIAL.sub(_escape, part.shown)
        if place == 0 and text.startswith(" "):
            text = r"\u0020" + text[1:]
        if place == len(parts) - 1 and text.endswith(" "):
            text = text[:-1] + r"\u0020"
        pieces.append(f"<![CDATA[{text}]]>" if as_data and "]]>" not in text else escaped(text))
    return "".join(pieces)


def _escape(found: re.Match[str]) -> str:
    names = {character: name for name, character in _ESCAPES.items()}
    return "\\" + names.get(found[0], f"u{ord(found[0]):04X}" if found[0] <= " " else found[0])


SYNTAX = Syntax(_parse, DECLARATION, "xmlcharrefreplace")
