"""The inline markup of TMX and XLIFF as text, the same for a memory and for a file to translate.

A tag becomes the native code that it holds, such as <b>. One that holds none becomes <x id="1"/>,
or <g id="1"> and </g> for a pair, numbered within the segment so that ids do not spoil a match.
"""

import copy
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from lxml import etree

from paec_control.formats.limits import SEGMENT_CHARACTERS
from paec_control.formats.xml_files import FORBIDDEN, Element, name_of, tag_like, text_of
from paec_control.types import Code, Translation

CHARACTER = "x-character"
"""The type of a TMX <ph> that holds, in hexadecimal, a character that XML forbids."""
_WRAPPERS = {"g", "pc"}
_OPENERS, _CLOSERS = {"bpt", "bx", "sc", "sm"}, {"ept", "ex", "ec", "em"}
_ANNOTATIONS = {"mrk", "hi", "sm", "em"}
# What a tag that holds no native code is written as.
_STAND_IN = re.compile(r'<g id="\d+">|</g>|<x id="\d+"/>')
# A line break and the indentation after it, with the spaces before it.
_INDENTATION = re.compile(r"(?<![ \t])[ \t]*+\n(?:\t|  )\s*+")
# The id of a placeholder that Angular writes for one tag of a pair: START_LINK_1, CLOSE_LINK.
_NAMED_PAIR = re.compile(r"(?:(?P<opens>START)|CLOSE)_(?P<name>\w+?)(?:_\d+)?")
_DEEPEST = 100


class Rendered(NamedTuple):
    text: str
    codes: tuple[Code, ...]
    elements: tuple[Element, ...]
    """One for each code. An element that wraps text stands here twice."""

    @property
    def words(self) -> str:
        """The text outside the codes."""
        starts, ends = [0, *(c.end for c in self.codes)], [*(c.start for c in self.codes), None]
        return "".join(self.text[start:end] for start, end in zip(starts, ends, strict=True))


def is_untranslated(source: Rendered, target: Rendered | None) -> bool:
    """Whether the target is empty, or has only the tags with which editors prepare one."""
    if target is None or not target.text.strip():
        return True
    return bool(target.codes) and not target.words.strip() and any(map(str.isalnum, source.words))


class Renderer:
    """For one source and its target, which share the numbers of their stand-ins.

    Args:
        data: XLIFF 2's original data, by id.
        unwrap: a line break that is followed by indentation only lays out the XML.
        annotations: whether terms, comments and the like become codes, or leave no trace.
    """

    def __init__(
        self, data: Mapping[str, str] = {}, unwrap: bool = False, annotations: bool = False
    ) -> None:
        self._data, self._unwrap, self._annotations = data, unwrap, annotations
        self._numbers: dict[tuple[str, str | None], int] = {}

    def render(self, element: Element) -> Rendered:
        self._text, self._codes, self._elements = "", list[Code](), list[Element]()
        self._add_content(element, 0)
        return Rendered(self._text, tuple(self._codes), tuple(self._elements))

    def _add_content(self, parent: Element, depth: int) -> None:
        partners = _partners(parent)
        opened: dict[Element, int] = {}
        self._add_text(parent.text, not depth, not depth and not len(parent))
        for element in parent:
            if len(self._text) > SEGMENT_CHARACTERS:  # the caller refuses it
                return
            name = name_of(element)
            if character := _character(element):
                self._text += character
            elif not name or element.get("mtype") == "x-sdl-deleted":
                pass
            elif name == "mrk" and _is_protected(element) and text_of(element):
                self._add_code(element, text_of(element))
            elif depth > _DEEPEST:
                self._add_code(element, text_of(element) or self._stand_in("x", element))
            elif name in _ANNOTATIONS and not self._annotations:
                self._add_content(element, depth + 1)
            elif name in _WRAPPERS or name == "mrk":
                start = self._data.get(element.get("dataRefStart")) or self._stand_in("g", element)
                opener = self._add_code(element, start)
                self._add_content(element, depth + 1)
                self._add_code(element, self._data.get(element.get("dataRefEnd")) or "</g>", opener)
            else:
                native = self._data.get(element.get("dataRef")) or text_of(element)
                native = native or (self._stand_in("x", element) if name == "x" else "")
                if element in opened:
                    self._add_code(element, native or "</g>", opened[element])
                elif element in partners:
                    start = native or self._stand_in("g", element)
                    opened[partners[element]] = self._add_code(element, start)
                else:
                    self._add_code(element, native or self._stand_in("x", element))
            self._add_text(element.tail, False, not depth and element.getnext() is None)

    def _add_text(self, text: str | None, is_first: bool, is_last: bool) -> None:
        if text and self._unwrap and "\n" in text:
            parts = _INDENTATION.split(text)
            parts = parts[is_first and not parts[0] :]
            text = " ".join(parts[:-1] if is_last and not parts[-1] else parts)
        self._text += text or ""

    def _add_code(self, element: Element, text: str, opener: int | None = None) -> int:
        self._codes.append(Code(len(self._text), len(self._text) + len(text), opener))
        self._elements.append(element)
        self._text += text
        return len(self._codes) - 1

    def _stand_in(self, kind: str, element: Element) -> str:
        key = name_of(element), element.get("x") or element.get("id") or _pair_key(element)
        number = self._numbers.setdefault(key, len(self._numbers) + 1)
        return f'<g id="{number}">' if kind == "g" else f'<x id="{number}"/>'


def write_target(target: Element, source: Rendered, translation: Translation, version: int) -> None:
    """Give the empty `target` a translation, with a copy of the source's element for each code."""
    literal = set(_STAND_IN.findall(source.words))
    wrappers = {
        c.opener
        for n, c in enumerate(source.codes)
        if c.opener is not None and source.elements[c.opener] is source.elements[n]
    }

    def append(parent: Element, text: str) -> None:
        # A match from the memory may have tags that this source lacks.
        _append(parent, _STAND_IN.sub(lambda tag: tag[0] * (tag[0] in literal), text), version)

    stack, done = [target], 0
    for (start, end), index in sorted(
        zip(translation.codes, range(len(source.codes)), strict=True)
    ):
        append(stack[-1], translation.text[done:start])
        element, done = source.elements[index], end
        if source.codes[index].opener in wrappers:
            stack.pop()
        elif index in wrappers:
            stack.append(etree.SubElement(stack[-1], element.tag, element.attrib))
        else:
            copied = copy.deepcopy(element)
            copied.tail = None
            stack[-1].append(copied)
    append(target, translation.text[done:])


def _append(parent: Element, text: str, version: int) -> None:
    for place, part in enumerate(FORBIDDEN.split(text)):
        if place % 2:
            if version == 2:
                etree.SubElement(parent, tag_like(parent, "cp"), hex=f"{ord(part):04X}")
        elif (last := next(parent.iterchildren(reversed=True), None)) is not None:
            last.tail = (last.tail or "") + part
        else:
            parent.text = (parent.text or "") + part


def _partners(parent: Element) -> dict[Element, Element]:
    """The closer of each opener among the children. Of pairs that overlap, only the first."""
    partners: dict[Element, Element] = {}
    opened: list[tuple[str | None, Element]] = []
    waiting: Counter[str | None] = Counter()
    for element in parent:
        named = _NAMED_PAIR.fullmatch(element.get("id", "")) if name_of(element) == "x" else None
        key = named["name"] if named else _pair_key(element)
        if name_of(element) in _OPENERS or (named and named["opens"]):
            opened.append((key, element))
            waiting[key] += 1
        elif (name_of(element) in _CLOSERS or named) and waiting[key]:
            while (last := opened.pop())[0] != key:
                waiting[last[0]] -= 1
            waiting[key] -= 1
            partners[last[1]] = element
    return partners


def _pair_key(element: Element) -> str | None:
    return next(filter(None, map(element.get, ("i", "rid", "startRef", "id"))), None)


def _is_protected(marker: Element) -> bool:
    return marker.get("mtype") == "protected" or marker.get("translate") == "no"


def _character(element: Element) -> str | None:
    if name_of(element) != "cp" and element.get("type") != CHARACTER:
        return None
    try:
        character = chr(int(element.get("hex") or element.text or "", 16))
    except (ValueError, OverflowError):
        return None
    return "\ufffd" if "\ud800" <= character <= "\udfff" else character
