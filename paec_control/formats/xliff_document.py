"""Filling an XLIFF file's untranslated segments."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from paec_control.formats import xliff
from paec_control.formats.charsets import MARKED_CHARSETS, Text
from paec_control.formats.document import NOTE_AUTHOR, Filled, require_language
from paec_control.formats.inline import Rendered, is_untranslated, write_target
from paec_control.formats.limits import require_segment
from paec_control.formats.xliff import Pair
from paec_control.formats.xliff_states import (
    MEMOQ,
    PHRASE,
    TRADOS,
    State,
    is_locked,
    is_translatable,
)
from paec_control.formats.xml_files import (
    DECLARATION,
    SPACE,
    Element,
    child,
    name_of,
    parse,
    tag_like,
)
from paec_control.languages import language_tag
from paec_control.types import Translation, Unit

_OUR_STATE = f"{NOTE_AUTHOR}:needs-review"
# The XML declaration, which lxml would not write back as it was.
_PROLOGUE = re.compile(r"(?:\s*(<\?xml\s.*?\?>\s*))?", re.DOTALL)


class XliffDocument:
    """`units` has one for each segment whose target is empty, or a copy that is marked as new."""

    def __init__(self, path: Path, languages: tuple[str, str], encoding: str) -> None:
        text = Text(path, encoding, DECLARATION)
        self._text, self._encoding, self._language = text.whole(), text.encoding, languages[1]
        self._root = parse(self._text, text.name, ["xliff"])
        for file in self._root.iterchildren("{*}file"):
            require_language(path, xliff.declared_languages(file), languages)
        self.units: list[Unit] = []
        self._gaps: list[tuple[Pair, Rendered]] = []
        for unit in self._root.iter(*(f"{{*}}{name}" for name in xliff.UNITS)):
            for pair in filter(_is_open, xliff.pairs_of(unit)):
                source = pair.renderer(annotations=True).render(pair.source)
                require_segment(path, unit.sourceline, source.text)
                if source.text.strip():
                    context, plural = xliff.context_of(unit), xliff.plural_of(unit)
                    self.units.append(Unit(source.text, context, plural, source.codes))
                    self._gaps.append((pair, source))

    def filled(self, translations: Sequence[Translation], notes: Sequence[str]) -> Filled:
        if not self.units:
            return Filled(self._text.encode(self._encoding))
        for (pair, source), translation, note in zip(self._gaps, translations, notes, strict=True):
            version = 2 if name_of(pair.unit) == "unit" else 1
            target = _target_for(pair)
            target.text, target[:] = None, []
            write_target(target, source, translation, version)
            if version == 2:
                _mark_segment(pair, note)
                holder, attribute = self._root, "trgLang"
            else:
                _mark_unit(pair, note, translation.exact)
                holder = next(pair.unit.iterancestors("{*}file"), self._root)
                attribute = "target-language"
            holder.set(attribute, holder.get(attribute) or language_tag(self._language))
        body = etree.tostring(self._root.getroottree(), encoding="unicode")
        body = body.replace("\n", "\r\n") if "\r\n" in self._text else body
        prologue = _PROLOGUE.match(self._text)
        declaration = (prologue and prologue[1]) or ""
        text = declaration + body + self._text[len(self._text.rstrip()) :]
        is_named = self._encoding in MARKED_CHARSETS or "encoding" in declaration
        return Filled(text.encode(self._encoding if is_named else "utf-8", "xmlcharrefreplace"))


def _is_open(pair: Pair) -> bool:
    if not _may_change(pair):
        return False
    source, target = pair.rendered()
    if target is None or not target.text.strip():
        return True
    if is_untranslated(source, target):  # tags alone, unless a translator meant them so
        return pair.state < State.TRANSLATED
    is_ours = pair.source.getparent().get("subState") == _OUR_STATE
    return pair.state == State.NEW and source.text == target.text and not is_ours


def _may_change(pair: Pair) -> bool:
    # Trados keeps a document's structure in units with no segment.
    is_structure = TRADOS[1:-1] in pair.unit.nsmap.values() and name_of(pair.source) != "mrk"
    is_closed = pair.state == State.FINAL or is_locked(pair.unit, pair.trados)
    return is_translatable(pair.unit) and not is_closed and not is_structure


def _target_for(pair: Pair) -> Element:
    if pair.target is not None:
        return pair.target
    is_marker = name_of(pair.source) == "mrk"
    source = pair.unit.find("{*}seg-source") if is_marker else pair.source
    target = child(source.getparent(), "target")
    if target is None:
        target = etree.Element(tag_like(source, "target"))
        if SPACE in source.attrib:
            target.set(SPACE, source.get(SPACE))
        last = child(source.getparent(), "seg-source")
        _insert_after(source if last is None else last, target)
    if not is_marker:
        return target
    if not xliff.markers(target):  # the tags and spaces between the segments come along
        target.text, target[:] = source.text, [copy.deepcopy(part) for part in source]
        for each in filter(_may_change, xliff.pairs_of(pair.unit)):  # a locked one keeps its source
            if (marker := each.target) is not None:
                marker.text, marker[:] = None, []
    for marker in xliff.markers(target):
        if marker.get("mid") == pair.source.get("mid"):
            return marker
    return etree.SubElement(target, pair.source.tag, pair.source.attrib)


def _mark_unit(pair: Pair, text: str, exact: bool) -> None:
    target = pair.unit.find("{*}target")
    # The segments of a unit share its target, which is an exact match only if they all are.
    has_others = target.get("state-qualifier") == "mt-suggestion" and name_of(pair.source) == "mrk"
    target.set("state", "needs-review-translation")
    target.set("state-qualifier", "exact-match" if exact and not has_others else "mt-suggestion")
    note = etree.Element(tag_like(target, "note"), {"from": NOTE_AUTHOR})
    note.text = f"segment {pair.source.get('mid')}: {text}" if pair.source.get("mid") else text
    _insert_after([target, *pair.unit.iterchildren("{*}note")][-1], note)
    if (record := pair.trados) is not None:
        record.attrib.update({"conf": "Draft", "origin": "tm" if exact else "mt"})
    if f"{MEMOQ}status" in pair.unit.attrib:
        pair.unit.set(f"{MEMOQ}status", "PreTranslated")
    if f"{PHRASE}confirmed" in pair.unit.attrib:
        pair.unit.set(f"{PHRASE}confirmed", "0")


def _mark_segment(pair: Pair, text: str) -> None:
    segment = pair.source.getparent()
    segment.attrib.update({"state": "initial", "subState": _OUR_STATE})
    if (notes := child(pair.unit, "notes")) is None:
        notes = etree.Element(tag_like(segment, "notes"))
        later = next(pair.unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable"))
        notes.tail = _indentation(later)
        later.addprevious(notes)
    segments = list(pair.unit.iterchildren("{*}segment"))
    if len(segments) > 1:
        text = f"segment {segment.get('id') or segments.index(segment) + 1}: {text}"
    attributes = {"category": NOTE_AUTHOR, "appliesTo": "target"}
    etree.SubElement(notes, tag_like(segment, "note"), attributes).text = text


def _insert_after(sibling: Element, element: Element) -> None:
    element.tail, sibling.tail = sibling.tail, _indentation(sibling)
    sibling.getparent().insert(sibling.getparent().index(sibling) + 1, element)


def _indentation(element: Element) -> str | None:
    previous = element.getprevious()
    before = element.getparent().text if previous is None else previous.tail
    return before if before and before.isspace() else None
