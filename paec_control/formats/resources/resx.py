""".NET's .resx and .resw files."""

from collections.abc import Sequence

from paec_control.formats.parts import Part
from paec_control.formats.resources.tree import Cutter, Message, Node, Syntax
from paec_control.formats.xml_files import DECLARATION
from paec_control.formats.xml_tags import Tag, content, end_with_remark, escaped, parse_tags, plain


def _parse(cutter: Cutter) -> Node:
    root = parse_tags(cutter.text, cutter.name, ["root"])
    children = [_entry(cutter, tag) for tag in root.children]
    return cutter.branch("", (0, len(cutter.text)), root.inner_start, children)


def _entry(cutter: Cutter, tag: Tag) -> Node:
    text, name, value = cutter.text, tag.attributes.get("name", ""), tag.child("value")
    whole = tag.start, end_with_remark(text, tag)
    if tag.name != "data":
        return cutter.leaf(f"{tag.name}:{name}", whole)
    is_text = tag.attributes.get("type", "System.String").split(",")[0] == "System.String"
    is_designers = name.startswith(">>") or "mimetype" in tag.attributes
    is_locked = "{Locked}" in plain(text, tag.child("comment"))
    if not value or value.children or not is_text or is_designers or is_locked:
        node = cutter.leaf(name, whole)
        node.is_shared = True
        return node
    parts = [part for part in content(text, value) if isinstance(part, Part)]
    return cutter.leaf(name, whole, (value.inner_start, value.inner_end), Message(parts, _written))


def _written(parts: Sequence[Part]) -> str:
    return "".join(part.native or escaped(part.shown) for part in parts)


SYNTAX = Syntax(_parse, DECLARATION, "xmlcharrefreplace")
