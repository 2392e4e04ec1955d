"""Parsing XML that strangers wrote: nothing is fetched, and no entity grows without limit."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from lxml import etree

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.formats.charsets import Text

Element: TypeAlias = etree._Element
LANG = "{http://www.w3.org/XML/1998/namespace}lang"
SPACE = "{http://www.w3.org/XML/1998/namespace}space"
FORBIDDEN = re.compile("([\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff])")
"""A character that XML cannot hold, even as a reference."""
# The encoding in the XML declaration.
DECLARATION = re.compile(rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_OPTIONS = {
    "encoding": "utf-8",  # the text is already decoded, whatever it declares
    "resolve_entities": "internal",
    "load_dtd": False,
    "no_network": True,
    "strip_cdata": False,
    # Trados embeds whole documents as one text. Before 2.11 this also lifted the entity limit.
    "huge_tree": etree.LIBXML_VERSION >= (2, 11),
}


def name_of(element: Element) -> str:
    """Without its namespace. A comment has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def tag_like(element: Element, name: str) -> str:
    """The tag for `name` in the element's namespace, if it has one."""
    return element.tag.removesuffix(name_of(element)) + name


def child(element: Element, name: str) -> Element | None:
    return next(element.iterchildren(f"{{*}}{name}"), None)


def text_of(element: Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def inherited(element: Element, attribute: str) -> str | None:
    """The value on the element, or on its nearest ancestor that has one."""
    while element is not None and attribute not in element.attrib:
        element = element.getparent()
    return None if element is None else element.get(attribute)


def insert_after(sibling: Element, element: Element) -> None:
    """On a line of its own, if the sibling has one."""
    tail, sibling.tail, element.tail = sibling.tail, None, None
    sibling.addnext(element)
    element.tail, sibling.tail = tail, indentation(sibling)


def indentation(element: Element) -> str | None:
    previous = element.getprevious()
    before = element.getparent().text if previous is None else previous.tail
    return before if before and before.isspace() else None


def parse(text: str, name: str, roots: Iterable[str]) -> Element:
    with _named_errors(name):
        root = etree.fromstring(text.lstrip(" \t\r\n").encode(), etree.XMLParser(**_OPTIONS))
    _require_root(root, name, roots)
    return root


def read_units(
    path: Path, encoding: str, roots: Iterable[str], units: Iterable[str]
) -> Iterator[tuple[int, Element]]:
    """Each element named in `units`, with its line. It has its ancestors, until the next comes."""
    names = [f"{{*}}{unit}" for unit in units]
    parser = etree.XMLPullParser(("start", "end"), tag=names, **_OPTIONS)
    line, starts, begun = 1, list[int](), False
    size = tags = 0  # since a unit last began or ended
    with _named_errors(str(path)):
        for block in Text(path, encoding, DECLARATION):
            # Line by line, because libxml2's own line numbers stop at 65,535.
            for part in block.encode().splitlines(keepends=True):
                data = part if begun else part.lstrip()
                if data:
                    parser.feed(data)
                    begun = True
                for event, element in parser.read_events():
                    size = tags = 0
                    if event == "start":
                        starts.append(line)
                        continue
                    _require_root(element.getroottree().getroot(), str(path), roots)
                    yield starts.pop(), element
                    _forget(element)
                line += part.endswith(b"\n")
            size, tags = size + len(block), tags + block.count("<")
            place = f"{path}, line {line}"
            if starts:
                limits.require_length(place, "the unit", size, limits.UNIT_CHARACTERS)
            limits.require_holdable(place, "what stands between two units", size, tags)
        if not begun:
            raise PaecError(f"{path} is empty")
        _require_root(parser.close(), str(path), roots)


def _forget(unit: Element) -> None:
    unit.clear()
    for element in (unit, *unit.iterancestors()):
        while (before := element.getprevious()) is not None and element.getparent() is not None:
            if name_of(before) == "context-group":  # XLIFF's: it holds for the units that follow
                break
            element.getparent().remove(before)


def _require_root(root: Element, name: str, roots: Iterable[str]) -> None:
    if name_of(root) not in roots:
        expected = " or ".join(f"<{known}>" for known in roots)
        raise PaecError(f"{name}: expected {expected} as its root, but found <{name_of(root)}>")


@contextmanager
def _named_errors(name: str) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        # libxml2 ends its message with the place, or with advice for programmers.
        reason = re.sub(r", (see xml|line \d).*", "", " ".join(error.msg.split()))
        raise PaecError(f"{name}, line {error.lineno}: cannot read its XML: {reason}") from None
