"""XLIFF 1.1, 1.2 and 2, with the marks that translators' editors add."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paec_control.formats.inline import Rendered, Renderer, is_untranslated
from paec_control.formats.tally import REJECTED, UNREVIEWED, UNTRANSLATED, Tally
from paec_control.formats.xliff_states import TRADOS, State, is_translatable, state_of
from paec_control.formats.xml_files import (
    LANG,
    SPACE,
    Element,
    child,
    inherited,
    name_of,
    read_units,
    text_of,
)
from paec_control.languages import is_language
from paec_control.progress import log
from paec_control.types import Segment

SUFFIXES = ("xlf", "xliff", "sdlxliff", "mqxliff", "mxliff")
UNITS = ("trans-unit", "unit")
# The types under which converters keep a PO file's msgctxt.
_CONTEXT_TYPE = re.compile("x-context|x-.*msgctxt")
# The plural form at the end of a unit's id.
_PLURAL_ID = re.compile(r"\[(\d)\]$")


class Pair(NamedTuple):
    """A segment of a unit."""

    unit: Element
    source: Element
    target: Element | None
    holder: Element | None
    """What carries the state: the <target> in XLIFF 1, and the <segment> in XLIFF 2."""
    trados: Element | None
    """Trados's record of the segment."""
    data: dict[str, str]
    """XLIFF 2's original data, by id."""

    @property
    def state(self) -> State:
        return state_of(self.unit, self.holder, self.trados)

    def renderer(self, annotations: bool = False) -> Renderer:
        unwrap = inherited(self.source, SPACE) != "preserve"
        return Renderer(self.data, unwrap=unwrap, annotations=annotations)

    def rendered(self) -> tuple[Rendered, Rendered | None]:
        renderer = self.renderer()
        source = renderer.render(self.source)
        return source, None if self.target is None else renderer.render(self.target)


def read_xliff(
    path: Path, languages: tuple[str, str], encoding: str = "utf-8"
) -> Iterator[Segment]:
    tally, assumed = Tally(path, languages), set()
    for line, unit in read_units(path, encoding, ["xliff"], UNITS):
        for pair in pairs_of(unit):
            source, target = pair.rendered()
            texts, state = (source.text, target.text if target else ""), pair.state
            if not is_translatable(unit):
                tally.skip("not for translation")
            elif not source.text.strip() or is_untranslated(source, target):
                tally.skip(UNTRANSLATED)
            elif state == State.REJECTED:
                tally.skip(REJECTED)
            elif state < State.UNSTATED:
                tally.skip(UNTRANSLATED if texts[0] == texts[1] else UNREVIEWED)
            else:
                declared = _languages(pair)
                codes = _completed(declared, languages)
                if sides := tally.sides(codes):
                    assumed |= set(codes) - set(declared)
                    yield tally.segment(
                        line,
                        source=texts[sides[0]],
                        target=texts[sides[1]],
                        context=context_of(unit),
                        plural=plural_of(unit),
                    )
    tally.report()
    if assumed:
        missing = " and ".join(code for code in languages if code in assumed)
        log.warning("%s does not name both its languages; assuming %s", path, missing)


def units_in(root: Element) -> list[Element]:
    return list(root.iter([f"{{*}}{name}" for name in UNITS]))


def pairs_of(unit: Element) -> list[Pair]:
    if name_of(unit) == "unit":
        originals = unit.iterfind("{*}originalData/{*}data")
        data = {item.get("id", ""): Renderer().render(item).text for item in originals}
        return [
            Pair(unit, source, child(segment, "target"), holder=segment, trados=None, data=data)
            for segment in unit.iterchildren("{*}segment")
            if (source := child(segment, "source")) is not None
        ]
    source, target = child(unit, "source"), child(unit, "target")
    sources, targets = markers(child(unit, "seg-source")), markers(target)
    if sources and (targets or _is_wordless(target)):
        by_id = {marker.get("mid"): marker for marker in targets}
        records = {
            seg.get("id", "").replace(" ", "_x0020_"): seg for seg in unit.iter(f"{TRADOS}seg")
        }
        return [
            Pair(unit, marker, by_id.get(mid), holder=target, trados=records.get(mid), data={})
            for marker in sources
            for mid in [marker.get("mid")]
        ]
    return (
        [] if source is None else [Pair(unit, source, target, holder=target, trados=None, data={})]
    )


def markers(element: Element | None) -> list[Element]:
    """The segments of an XLIFF 1 <seg-source> or <target>."""
    found = () if element is None else element.iter("{*}mrk")
    return [marker for marker in found if marker.get("mtype") == "seg"]


def declared_languages(element: Element) -> list[str | None]:
    """Those of the file that holds `element`."""
    names = ("source-language", "srcLang"), ("target-language", "trgLang")
    return [inherited(element, old) or inherited(element, new) or None for old, new in names]


def context_of(unit: Element) -> str | None:
    """What the author wrote to tell meanings apart. An id or a resource name only says where."""
    for holder in (unit, unit.getparent()) if plural_of(unit) is not None else (unit,):
        for context in holder.iterfind("{*}context-group/{*}context"):
            if _CONTEXT_TYPE.fullmatch(context.get("context-type", "")):
                return text_of(context)
    for note in unit.iter("{*}note"):
        if "meaning" in (note.get("from"), note.get("category")):
            return text_of(note)
    return None


def plural_of(unit: Element) -> int | None:
    """In a file made from a PO file, the forms are a group of units with ids such as 7[0]."""
    form = _PLURAL_ID.search(unit.get("id", ""))
    return int(form[1]) if form and inherited(unit, "restype") == "x-gettext-plurals" else None


def _is_wordless(target: Element | None) -> bool:
    return target is None or not Renderer().render(target).words.strip()


def _languages(pair: Pair) -> list[str | None]:
    own = [inherited(side, LANG) for side in (pair.source, pair.target)]
    return [a or b for a, b in zip(own, declared_languages(pair.unit), strict=True)]


def _completed(declared: list[str | None], languages: tuple[str, str]) -> list[str]:
    """A side that names no language is taken for the one that the other side is not."""
    is_reversed = any(
        code and is_language(other, code) and not is_language(own, code)
        for code, own, other in zip(declared, languages, languages[::-1], strict=True)
    )
    defaults = languages[::-1] if is_reversed else languages
    return [code or default for code, default in zip(declared, defaults, strict=True)]
