"""TMX 1.1 to 1.4."""

import json
from collections.abc import Iterator
from pathlib import Path

from paec_control.formats.dates import utc_date
from paec_control.formats.inline import Renderer
from paec_control.formats.tally import UNTRANSLATED, Tally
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
        source = _text(variants[sides[0]], renderer)
        context, plural = _properties(unit)
        # A unit may offer several translations in one language.
        for place, variant in enumerate(variants):
            if place == sides[0] or codes[place] != codes[sides[1]]:
                continue
            if source.strip() and (target := _text(variant, renderer)).strip():
                yield tally.segment(line, source, target, context, plural, _date(variant, unit))
            else:
                tally.skip(UNTRANSLATED)
    tally.report()


def _text(variant: Element, renderer: Renderer) -> str:
    segment = child(variant, "seg")
    return "" if segment is None else renderer.render(segment).text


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
