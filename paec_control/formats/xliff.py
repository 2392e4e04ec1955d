"""XLIFF 1.1, 1.2 and 2, with the marks that Trados and memoQ add."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paec_control.formats.inline import Renderer
from paec_control.formats.tally import UNREVIEWED, UNTRANSLATED, Tally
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
TRADOS, MEMOQ = "{http://sdl.com/FileTypes/SdlXliff/1.0}", "{MQXliff}"
NEW_STATES = ("new", "needs-translation", "initial")
# The states of a translation that nobody has accepted: XLIFF's, Trados's and memoQ's.
_DRAFT_STATE = re.compile(
    r"new|initial|needs-.*|Draft|Rejected.*|NotStarted|PartiallyEdited|PreTranslated"
    r"|MachineTranslated|AssembledFromFragments"
)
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

    @property
    def trados(self) -> Element | None:
        """Trados's record of the segment."""
        mid = (self.source.get("mid") or "").replace("_x0020_", " ")
        return next((seg for seg in self.unit.iter(f"{TRADOS}seg") if seg.get("id") == mid), None)

    @property
    def state(self) -> str:
        if self.unit.get("approved") == "yes":
            return "final"
        if (record := self.trados) is not None and record.get("conf"):
            return record.get("conf")
        own = None if self.holder is None else self.holder.get("state")
        return self.unit.get(f"{MEMOQ}status") or own or ""

    def renderer(self, annotations: bool = False) -> Renderer:
        originals = self.unit.iterfind("{*}originalData/{*}data")
        data = {item.get("id", ""): Renderer().render(item).text for item in originals}
        return Renderer(data, inherited(self.source, SPACE) != "preserve", annotations)


def read_xliff(
    path: Path, languages: tuple[str, str], encoding: str = "utf-8"
) -> Iterator[Segment]:
    tally, assumed = Tally(path, languages), set()
    for line, unit in read_units(path, encoding, ["xliff"], UNITS):
        for pair in pairs_of(unit):
            renderer = pair.renderer()
            texts = ["" if side is None else renderer.render(side).text for side in pair[1:3]]
            if not is_translatable(unit):
                tally.skip("not for translation")
            elif not all(map(str.strip, texts)):
                tally.skip(UNTRANSLATED)
            elif _DRAFT_STATE.fullmatch(pair.state):
                tally.skip(UNTRANSLATED if texts[0] == texts[1] else UNREVIEWED)
            else:
                declared = _languages(pair)
                codes = _completed(declared, languages)
                if sides := tally.sides(codes):
                    assumed |= set(codes) - set(declared)
                    source, target = (texts[side] for side in sides)
                    yield tally.segment(line, source, target, context_of(unit), plural_of(unit))
    tally.report()
    if assumed:
        missing = " and ".join(code for code in languages if code in assumed)
        log.warning("%s does not name both its languages; assuming %s", path, missing)


def pairs_of(unit: Element) -> list[Pair]:
    if name_of(unit) == "unit":
        return [
            Pair(unit, source, child(segment, "target"), segment)
            for segment in unit.iterchildren("{*}segment")
            if (source := child(segment, "source")) is not None
        ]
    source, target = child(unit, "source"), child(unit, "target")
    sources, targets = markers(child(unit, "seg-source")), markers(target)
    if sources and (targets or is_empty(target)):
        by_id = {marker.get("mid"): marker for marker in targets}
        return [Pair(unit, marker, by_id.get(marker.get("mid")), target) for marker in sources]
    return [] if source is None else [Pair(unit, source, target, target)]


def markers(element: Element | None) -> list[Element]:
    """The segments of an XLIFF 1 <seg-source> or <target>."""
    found = () if element is None else element.iter("{*}mrk")
    return [marker for marker in found if marker.get("mtype") == "seg"]


def is_empty(target: Element | None) -> bool:
    return target is None or not (text_of(target).strip() or any(map(name_of, target)))


def is_translatable(unit: Element) -> bool:
    return inherited(unit, "translate") != "no"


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
