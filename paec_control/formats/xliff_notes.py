"""Notes in an XLIFF unit, at the place that each version's schema gives them."""

from lxml import etree

from paec_control.formats.notes import AUTHOR
from paec_control.formats.xml_files import (
    FORBIDDEN,
    Element,
    child,
    indentation,
    insert_after,
    name_of,
    tag_like,
    text_of,
)


def is_ours(note: Element) -> bool:
    return AUTHOR in (note.get("from"), note.get("category"))


def write_notes(unit: Element, texts: dict[str, str]) -> Element:
    """A note for each segment, by its label, in place of an earlier one. Returns the last."""
    for old in list(filter(is_ours, unit.iter("{*}note"))):
        if "" in texts or text_of(old).partition(": ")[0] in texts:
            if (previous := old.getprevious()) is not None:
                previous.tail = old.tail
            old.getparent().remove(old)
    is_second = name_of(unit) == "unit"
    attributes = {"category": AUTHOR, "appliesTo": "target"} if is_second else {"from": AUTHOR}
    for label, text in texts.items():
        note = etree.Element(tag_like(unit, "note"), attributes)
        note.text = FORBIDDEN.sub("\ufffd", f"{label}: {text}" if label else text)
        add_note(unit, note)
    return note


def add_note(unit: Element, note: Element) -> None:
    if name_of(unit) != "unit":
        earlier = unit.iterchildren(
            "{*}source", "{*}seg-source", "{*}target", "{*}note", reversed=True
        )
        insert_after(next(earlier), note)
        return
    if (notes := child(unit, "notes")) is None:
        notes = etree.Element(tag_like(unit, "notes"))
        later = next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable"))
        notes.tail = indentation(later)
        later.addprevious(notes)
    note.tail = None
    notes.append(note)
