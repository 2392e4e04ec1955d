"""A Word paragraph as parts, and its translation as runs again.

Word cuts runs wherever it likes, so those that look alike are joined. The paragraph's commonest
format is plain text, and each other one becomes a pair of tags.
"""

import copy
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lxml import etree

from paec_control.formats.parts import Part, has_words, placed, trimmed, unit_of
from paec_control.formats.xml_files import FORBIDDEN, SPACE, Element, child, name_of, tag_like
from paec_control.types import Translation

_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "dir", "bdo"}
_PROPERTIES = {"pPr", "rPr", "smartTagPr", "customXmlPr"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "\u2011", "softHyphen": ""}
_ELEMENTS = {"\t": "tab", "\n": "br", "\u2011": "noBreakHyphen"}
_DROPPED = {"proofErr", "lastRenderedPageBreak", ""}
# What takes no room. It goes to the start of a translated paragraph, or to its end.
_FIRST = re.compile(r"\w+Start")
_LAST = re.compile(r"\w+End|del|moveFrom|commentReference")
_WORDS = {"oMath", "fldSimple", "sym", "sdt", "ruby", "object"}
_INVISIBLE = {"lang", "noProof", "webHidden"}
_BOUND = {"dataBinding", "date", "dropDownList", "comboBox", "checkbox", "citation", "picture"}
# The name of a style for code.
_CODE_STYLE = re.compile(
    r"(?i:verbatim|preformatted|^(?:source|html|inline)?code(?:char|block)?$)|Tok$"
)
# What a tag is shown as. A match from the memory may have one that this source lacks.
_STAND_IN = re.compile(r'<g id="\d+">|</g>|<x id="\d+"/>')


class _Atom(NamedTuple):
    """Text, or else an element. It stands in a run if it `has_run`."""

    element: Element
    text: str | None = None
    properties: Element | None = None
    has_run: bool = False


class _Opening(NamedTuple):
    """The `native` of a pair's first part."""

    properties: Element | None
    """Of the text inside."""
    atoms: Sequence[_Atom] = ()
    """The start of a field."""
    container: Element | None = None


class Paragraph:
    def __init__(self, element: Element) -> None:
        self.element = element
        self._first, self._last = list[_Atom](), list[_Atom]()
        self._properties, self._parts = self._parts_of(list(self._atoms(element)))
        self._span = trimmed(self._parts, 0, len(self._parts))
        own, numbers = self._parts[slice(*self._span)], itertools.count(1)
        self._own = [
            p._replace(shown=p.shown.format(next(numbers)))
            if p.kind not in ("text", "close")
            else p
            for p in own
        ]
        self.unit = unit_of(self._own)
        self.is_prose = has_words(own) and not _is_code(child(element, "pPr"), "pStyle")

    def fill(self, translation: Translation) -> None:
        literal = set(_STAND_IN.findall("".join(p.shown for p in self._own if p.kind == "text")))
        translated = [
            part._replace(shown=_STAND_IN.sub(lambda t: t[0] * (t[0] in literal), part.shown))
            for part in placed(self._own, translation)
        ]
        _clear(self.element)
        self._write(self.element, self._first)
        stack = [(self.element, self._properties)]
        for part in self._parts[: self._span[0]] + translated + self._parts[self._span[1] :]:
            parent, properties = stack[-1]
            if part.kind == "text":
                self._write(parent, [_Atom(parent, part.shown, properties, True)])
            elif part.kind == "open":
                self._write(parent, part.native.atoms)
                if (container := part.native.container) is not None:
                    parent.append(container)
                    _clear(parent := _holder(container))
                stack.append((parent, part.native.properties))
            else:
                stack = stack[:-1] if part.kind == "close" else stack
                self._write(stack[-1][0], part.native or ())
        self._write(self.element, self._last)

    def _atoms(self, parent: Element) -> Iterator[_Atom]:
        for element in parent:
            in_run = name_of(element) == "r" and element.tag == tag_like(self.element, "r")
            properties = child(element, "rPr") if in_run else None
            for each in element if in_run else [element]:
                name = name_of(each)
                if name in _PROPERTIES or name in _DROPPED:
                    continue
                is_character = in_run and name in _CHARACTERS and not _value(each, "type")
                text = (
                    each.text or "" if name == "t" else _CHARACTERS[name] if is_character else None
                )
                atom = _Atom(each, text, properties, in_run)
                if _FIRST.fullmatch(name) or _LAST.fullmatch(name):
                    (self._first if _FIRST.fullmatch(name) else self._last).append(atom)
                elif text != "":
                    yield atom

    def _parts_of(self, atoms: list[_Atom]) -> tuple[Element | None, list[Part]]:
        """With the format of its plain text."""
        items, place = list[_Atom | list[Part]](), 0
        while place < len(atoms):
            atom = atoms[place]
            if _value(atom.element, "fldCharType") == "begin":
                parts, place = self._field(atoms, place)
                items.append(parts)
                continue
            name, place = name_of(atom.element), place + 1
            if atom.text is not None:
                items.append(atom)
            elif name in _CONTAINERS and not _is_bound(atom.element):
                properties, inner = self._parts_of(list(self._atoms(_holder(atom.element))))
                items.append(_pair(_Opening(properties, container=atom.element), inner))
            else:
                items.append(
                    [Part("word" if name in _WORDS else "padding", '<x id="{}"/>', [atom])]
                )
        lengths, formats = Counter[object](), dict[object, Element | None]()
        for item in items:
            if isinstance(item, _Atom) and not _is_code(item.properties, "rStyle"):
                lengths[_look(item.properties)] += len(item.text or "")
                formats.setdefault(_look(item.properties), item.properties)
        plain = lengths.most_common(1)[0][0] if lengths else ()
        parts = []
        for look, group in itertools.groupby(
            items, lambda item: _look(item.properties) if isinstance(item, _Atom) else None
        ):
            own = list(group)
            texts = [item for item in own if isinstance(item, _Atom)]
            text = "".join(atom.text or "" for atom in texts)
            words = [Part("text", word) for word in re.findall(r"\s+|\S+", text)]
            if not texts:
                parts += [part for item in own if isinstance(item, list) for part in item]
            elif _is_code(texts[0].properties, "rStyle"):
                parts.append(Part("word", '<x id="{}"/>', texts))
            elif look == plain or not text.strip(" "):
                parts += words
            else:
                parts += _pair(_Opening(texts[0].properties), words)
        return formats.get(plain), parts

    def _field(self, atoms: list[_Atom], first: int) -> tuple[list[Part], int]:
        """A field is one word, since Word computes its result, unless it is a link."""
        depth, middle = 0, None
        for place in range(first, len(atoms)):
            kind = _value(atoms[place].element, "fldCharType")
            depth += (kind == "begin") - (kind == "end")
            middle = place + 1 if kind == "separate" and depth == 1 else middle
            if depth:
                continue
            code = "".join(atom.element.text or "" for atom in atoms[first:middle])
            if not middle or not code.lstrip().startswith("HYPERLINK"):
                return [Part("word", '<x id="{}"/>', atoms[first : place + 1])], place + 1
            properties, inner = self._parts_of(atoms[middle:place])
            opening = _Opening(properties, atoms[first:middle])
            return _pair(opening, inner, [atoms[place]]), place + 1
        # It goes on in later paragraphs, as a table of contents does.
        return [Part("padding", '<x id="{}"/>', atoms[first:middle])], middle or len(atoms)

    def _write(self, parent: Element, atoms: Sequence[_Atom]) -> None:
        for element, text, properties, has_run in atoms:
            if text == "":
                continue
            holder = etree.SubElement(parent, tag_like(self.element, "r")) if has_run else parent
            if properties is not None:
                holder.append(copy.deepcopy(properties))
            if text is None:
                holder.append(element)
            for piece in filter(None, re.split("([\t\n\u2011])", FORBIDDEN.sub("", text or ""))):
                new = etree.SubElement(holder, tag_like(self.element, _ELEMENTS.get(piece, "t")))
                if piece not in _ELEMENTS:
                    new.text = piece
                    new.set(SPACE, "preserve")


def _pair(opening: _Opening, inner: list[Part], closing: Sequence[_Atom] = ()) -> list[Part]:
    return [Part("open", '<g id="{}">', opening), *inner, Part("close", "</g>", closing)]


def _holder(container: Element) -> Element:
    content = child(container, "sdtContent")
    return container if content is None else content


def _clear(parent: Element) -> None:
    parent[:] = [element for element in parent if name_of(element) in _PROPERTIES]


def _is_bound(container: Element) -> bool:
    """Whether it is a control whose text Word fills in."""
    if name_of(container) != "sdt":
        return False
    settings = container.iterfind("{*}sdtPr/*")
    return child(container, "sdtContent") is None or any(name_of(s) in _BOUND for s in settings)


def _value(element: Element | None, name: str) -> str:
    return "" if element is None else element.get(tag_like(element, name), "")


def _is_code(properties: Element | None, style: str) -> bool:
    return properties is not None and bool(
        _CODE_STYLE.search(_value(child(properties, style), "val"))
    )


def _look(properties: Element | None) -> tuple[object, ...]:
    """What a reader can see of a run's format."""
    settings = (
        (each.tag, tuple(sorted(item for item in each.items() if not item[0].endswith("}hint"))))
        for each in (() if properties is None else properties.iterdescendants("*"))
        if name_of(each) not in _INVISIBLE
    )
    return tuple(each for each in settings if each[1] or not each[0].endswith("}rFonts"))
