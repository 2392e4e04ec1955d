"""Filling an XLIFF file's untranslated segments."""

import copy
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from paec_control.formats import notes, xliff, xliff_merge
from paec_control.formats.charsets import MARKED_CHARSETS, Text
from paec_control.formats.document import Filled, Merged, require_language
from paec_control.formats.inline import Rendered, is_untranslated, write_target
from paec_control.formats.ledger import Ledger
from paec_control.formats.limits import require_segment
from paec_control.formats.xliff import Pair
from paec_control.formats.xliff_notes import write_notes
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
    insert_after,
    name_of,
    parse,
    tag_like,
)
from paec_control.languages import language_tag
from paec_control.text.markup.plural_branches import with_repeated_codes
from paec_control.types import Translation, Unit

_OUR_STATE = f"{notes.AUTHOR}:needs-review"
# The XML declaration, which lxml would not write back as it was.
_PROLOGUE = re.compile(r"(?:\s*(<\?xml\s.*?\?>\s*))?", re.DOTALL)


class XliffDocument:
    """`units` has one for each segment whose target is empty, or a copy that is marked as new,
    once what people wrote in `earlier` is taken over.

    With a ledger, the drafts of `earlier` are taken over too, and it decides which units are due.
    """

    def __init__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._ledger, self._ours = ledger, set[Element]()
        text = Text(path, encoding, DECLARATION)
        self._text, self._encoding, self._language = text.whole(), text.encoding, languages[1]
        self._root = _parsed(self._text, path, languages)
        self._carried, self.merged, self._is_merged = set[Element](), Merged(), bool(earlier)
        if earlier:
            old = _parsed(Text(earlier, encoding, DECLARATION).whole(), earlier, languages)
            self._carried, self.merged = xliff_merge.merge(self._root, old, bool(ledger))
        self.units: list[Unit] = []
        self.lines: list[int] = []
        self._gaps: list[tuple[Pair, Rendered, str]] = []  # with the label of each one's note
        for unit in xliff.units_in(self._root):
            context, plural, pairs = (
                xliff.context_of(unit),
                xliff.plural_of(unit),
                xliff.pairs_of(unit),
            )
            is_ours = bool(ledger) and xliff_merge.is_unedited(unit)
            self._ours |= {unit} if is_ours else set()
            for place, pair in enumerate(pairs, 1):
                is_open = _is_open(pair)
                if not is_open and not (is_ours and _is_draft(pair)):
                    continue
                source = pair.renderer(annotations=True).render(pair.source)
                require_segment(path, unit.sourceline, source.text)
                own, origins = with_repeated_codes(
                    Unit(source.text, context, plural, source.codes), languages
                )
                source = Rendered(own.text, own.codes, tuple(source.elements[n] for n in origins))
                targets = [] if is_open else _target_texts(pair)
                if source.text.strip() and (
                    not ledger or ledger.is_due([own], targets, unit.sourceline, not is_open)
                ):
                    self.units.append(own)
                    self.lines.append(unit.sourceline)
                    self._gaps.append((pair, source, _label(pair, place, len(pairs))))

    def filled(self, translations: Sequence[Translation]) -> Filled:
        if not self.units and not self._is_merged:
            return Filled(self._text.encode(self._encoding), translations)
        jobs = zip(self._gaps, self.units, translations, strict=True)
        for unit, own in itertools.groupby(jobs, lambda job: job[0][0].unit):
            texts, markers = {}, dict[str, Element]()
            for (pair, source, label), text, translation in own:
                texts[label] = "; ".join(notes.describe(translation))
                if translation.status != "failed":
                    target = _target_for(pair, markers)
                    target.text, target[:] = None, []
                    write_target(target, source, translation, 2 if name_of(unit) == "unit" else 1)
                    _mark_for_review(pair, translation.exact)
                    self._name_language(unit)
                    pair = pair._replace(target=target)
                if self._ledger:
                    is_empty = translation.status == "failed" and _is_open(pair)
                    self._ledger.wrote([text], [] if is_empty else _target_texts(pair))
            note = write_notes(unit, texts)
            if unit not in self._carried or unit in self._ours:
                note.text += f"; {xliff_merge.checksum_note(unit)}"
        for unit in self._carried:
            self._name_language(unit)
        body = etree.tostring(self._root.getroottree(), encoding="unicode")
        body = body.replace("\n", "\r\n") if "\r\n" in self._text else body
        prologue = _PROLOGUE.match(self._text)
        declaration = (prologue and prologue[1]) or ""
        text = declaration + body + self._text[len(self._text.rstrip()) :]
        is_named = self._encoding in MARKED_CHARSETS or "encoding" in declaration
        return Filled(
            text.encode(self._encoding if is_named else "utf-8", "xmlcharrefreplace"), translations
        )

    def _name_language(self, unit: Element) -> None:
        if name_of(unit) == "unit":
            holder, attribute = self._root, "trgLang"
        else:
            holder, attribute = next(unit.iterancestors("{*}file"), self._root), "target-language"
        holder.set(attribute, holder.get(attribute) or language_tag(self._language))


def _parsed(text: str, path: Path, languages: tuple[str, str]) -> Element:
    root = parse(text, str(path), ["xliff"])
    for file in root.iterchildren("{*}file"):
        require_language(path, xliff.declared_languages(file), languages)
    return root


def _label(pair: Pair, place: int, count: int) -> str:
    if name_of(pair.unit) == "unit":
        return f"segment {pair.source.getparent().get('id') or place}" if count > 1 else ""
    return f"segment {pair.source.get('mid')}" if pair.source.get("mid") else ""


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


def _is_draft(pair: Pair) -> bool:
    return _may_change(pair) and pair.target is not None and pair.state < State.TRANSLATED


def _target_texts(pair: Pair) -> list[str]:
    target = pair.rendered()[1]
    return [target.text] if target else []


def _may_change(pair: Pair) -> bool:
    # Trados keeps a document's structure in units with no segment.
    is_structure = TRADOS[1:-1] in pair.unit.nsmap.values() and name_of(pair.source) != "mrk"
    is_closed = pair.state == State.FINAL or is_locked(pair.unit, pair.trados)
    return is_translatable(pair.unit) and not is_closed and not is_structure


def _target_for(pair: Pair, markers: dict[str, Element]) -> Element:
    """`markers` remembers those of the unit's target, by id."""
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
        insert_after(source if last is None else last, target)
    if not is_marker:
        return target
    if not markers and not xliff.markers(
        target
    ):  # the tags and spaces between the segments come along
        target.text, target[:] = source.text, [copy.deepcopy(part) for part in source]
        for each in filter(_may_change, xliff.pairs_of(pair.unit)):  # a locked one keeps its source
            if (marker := each.target) is not None:
                marker.text, marker[:] = None, []
    if not markers:
        markers |= {marker.get("mid"): marker for marker in xliff.markers(target)}
    if (marker := markers.get(pair.source.get("mid"))) is not None:
        return marker
    return etree.SubElement(target, pair.source.tag, pair.source.attrib)


def _mark_for_review(pair: Pair, exact: bool) -> None:
    if name_of(pair.unit) == "unit":
        pair.source.getparent().attrib.update({"state": "initial", "subState": _OUR_STATE})
        return
    target = pair.unit.find("{*}target")
    # The segments of a unit share its target, which is an exact match only if they all are.
    has_others = target.get("state-qualifier") == "mt-suggestion" and name_of(pair.source) == "mrk"
    target.set("state", "needs-review-translation")
    target.set("state-qualifier", "exact-match" if exact and not has_others else "mt-suggestion")
    if pair.trados is not None:
        pair.trados.attrib.update({"conf": "Draft", "origin": "tm" if exact else "mt"})
    if f"{MEMOQ}status" in pair.unit.attrib:
        pair.unit.set(f"{MEMOQ}status", "PreTranslated")
    if f"{PHRASE}confirmed" in pair.unit.attrib:
        pair.unit.set(f"{PHRASE}confirmed", "0")
