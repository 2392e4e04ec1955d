"""TMX 1.1 to 1.4."""

import json
from collections.abc import Iterator
from pathlib import Path

from paec_control.formats.dates import utc_date
from paec_control.formats.inline import Rendered, Renderer, is_untranslated
from paec_control.formats.tally import UNREVIEWED, UNTRANSLATED, Tally
from paec_control.formats.xliff_states import is_accepted
from paec_control.formats.xml_files import LANG, Element, child, read_units
from paec_control.types import Segment

CONTEXT, ESCAPED_CONTEXT, PLURAL = "x-context", "x-context-json", "x-plural"


def read_tmx(path: Path, languages: tuple[str, str], encoding: str = "utf-8") -> Iterator[Segment]:
    tally = Tally(path, languages)
    for line, unit in read_units(path, encoding, ["tmx"], ["tu"]):
        variants = list(unit.iterchildren("{*}tuv"))
        codes = [(variant.get(LANG) or variant.get("lang") or "").strip() for variant in variants]
        if not (sides := tally.sides(codes)):
            continue
        renderer = Renderer()
        source = _rendered(variants[sides[0]], renderer)
        context, plural = _properties(unit)
        # A unit may offer several translations in one language.
        for place, variant in enumerate(variants):
            if place == sides[0] or codes[place] != codes[sides[1]]:
                continue
            target = _rendered(variant, renderer)
            if not source.text.strip() or is_untranslated(source, target):
                tally.skip(UNTRANSLATED)
            elif not all(map(is_accepted, _states(unit, variant))):
                tally.skip(UNREVIEWED)
            else:
                date = _date(variant, unit)
                yield tally.segment(
                    line, source.text, target.text, context=context, plural=plural, date=date
                )
    tally.report()


def _rendered(variant: Element, renderer: Renderer) -> Rendered:
    segment = child(variant, "seg")
    return Rendered("", (), ()) if segment is None else renderer.render(segment)


def _states(*elements: Element) -> list[str]:
    """TMX has none of its own, but Trados exports its editor's as a property."""
    properties = (prop for element in elements for prop in element.iterchildren("{*}prop"))
    return [prop.text or "" for prop in properties if prop.get("type") == "x-ConfirmationLevel"]


def _properties(unit: Element) -> tuple[str | None, int | None]:
    # Case matters: Trados's x-Context is a hash of the sentence before.
    values = {prop.get("type"): prop.text or "" for prop in unit.iter("{*}prop")}
    context, plural = values.get(CONTEXT), values.get(PLURAL, "")
    if ESCAPED_CONTEXT in values:
        try:
            context = json.loads(f'"{values[ESCAPED_CONTEXT]}"').encode(errors="replace").decode()
        except ValueError:
            context = values[ESCAPED_CONTEXT]
    return context, int(plural) if plural.isdecimal() and len(plural) < 3 else None


def _date(*elements: Element) -> str | None:
    dates = (e.get(name) for name in ("changedate", "creationdate") for e in elements)
    return next(filter(None, (utc_date(date) for date in dates if date)), None)
