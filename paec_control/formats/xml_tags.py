"""XML as elements that know their place in the text, so that an edit leaves every other byte.

lxml has checked the text first, which is why a pattern is enough to find its tags.
"""

import html
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from paec_control.formats.parts import Part, Span
from paec_control.formats.xml_files import FORBIDDEN, parse

_QUOTED = r""""[^"]*+"|'[^']*+'"""
_COMMENT = r"<!--.*?-->|<\?.*?\?>"
# A comment or an instruction, CDATA, the DOCTYPE with its entities, or a tag.
_MARKUP = re.compile(
    rf"{_COMMENT}|<!\[CDATA\[.*?\]\]>"
    rf"|<!DOCTYPE(?>(?:{_QUOTED}|\[(?>(?:{_COMMENT}|{_QUOTED}|[^\]])*)\]|[^>])*)>"
    rf"""|<(?P<slash>/?)(?P<name>[^\s/>]++)(?>(?:{_QUOTED}|[^>"'])*)>""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(rf"([^\s=]++)\s*+=\s*+({_QUOTED})")
# Between tags: a comment, CDATA, an entity of the file's own, or anything else.
_CONTENT = re.compile(
    rf"{_COMMENT}|<!\[CDATA\[(?P<data>.*?)\]\]>|(?P<entity>&(?!#|(?:amp|lt|gt|quot|apos);)[^;]++;)"
    r"|(?P<text>&[^;]++;|[^<&]++)",
    re.DOTALL,
)
# A comment on the same line as what it follows.
_REMARK = re.compile(r"(?:[ \t]*+<!--(?>(?:(?!-->)[^\r\n])*)-->)?")


@dataclass(eq=False)
class Tag:
    name: str
    """With its prefix."""
    start: int
    inner_start: int
    inner_end: int = 0
    end: int = 0
    attributes: dict[str, str] = field(default_factory=dict)
    places: dict[str, Span] = field(default_factory=dict)
    """Of each attribute's value."""
    children: list["Tag"] = field(default_factory=list)

    @property
    def is_self_closing(self) -> bool:
        return self.inner_start == self.end

    def child(self, name: str) -> "Tag | None":
        return next((child for child in self.children if child.name == name), None)


def parse_tags(text: str, name: str, roots: Collection[str]) -> Tag:
    parse(text, name, roots)
    stack = [Tag("", 0, 0)]
    for found in _MARKUP.finditer(text):
        if found["slash"]:
            tag = stack.pop()
            tag.inner_end, tag.end = found.span()
        elif found["name"]:
            tag = Tag(found["name"], *found.span(), found.end(), found.end())
            for attribute in _ATTRIBUTE.finditer(text, found.end("name"), found.end()):
                tag.attributes[attribute[1]] = html.unescape(attribute[2][1:-1])
                tag.places[attribute[1]] = attribute.start(2) + 1, attribute.end(2) - 1
            stack[-1].children.append(tag)
            stack += [] if found[0].endswith("/>") else [tag]
    return stack[0].children[0]


def content(text: str, tag: Tag) -> Iterator[Part | Tag]:
    """Its text, its children, and as words the entities that the file defines."""
    position = tag.inner_start
    for child in [*tag.children, None]:
        for found in _CONTENT.finditer(text, position, child.start if child else tag.inner_end):
            if found["entity"]:
                yield Part("word", found[0], found[0])
            elif found["text"] and found[0][0] == "&":
                yield Part("text", _character(found[0]))
            elif written := found["data"] or found["text"]:
                yield Part("text", written.replace("\r\n", "\n"))
        if child:
            yield child
            position = child.end


def plain(text: str, tag: Tag | None) -> str:
    items = content(text, tag) if tag else ()
    return "".join(plain(text, item) if isinstance(item, Tag) else item.shown for item in items)


def end_with_remark(text: str, tag: Tag) -> int:
    found = _REMARK.match(text, tag.end)
    return found.end() if found else tag.end


def escaped(text: str) -> str:
    return html.escape(FORBIDDEN.sub("", text), quote=False).replace("\r", "&#13;")


def _character(reference: str) -> str:
    if reference[1] != "#":
        return html.unescape(reference)
    return chr(int(reference[3:-1], 16) if reference[2] == "x" else int(reference[2:-1]))
