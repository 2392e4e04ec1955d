"""Carrying what people wrote in an earlier output into the XLIFF file that is to replace it."""

import copy
from collections import defaultdict, deque
from collections.abc import Iterator

from lxml import etree

from paec_control.formats import notes, xliff, xliff_notes
from paec_control.formats.document import Merged
from paec_control.formats.inline import is_untranslated
from paec_control.formats.xliff_states import State
from paec_control.formats.xml_files import Element, inherited, name_of, text_of

_OBSOLETE = f" {notes.AUTHOR}: obsolete "


def merge(
    root: Element, earlier: Element, with_drafts: bool = False
) -> tuple[set[Element], Merged]:
    """Give `root` each unit of `earlier` that a person has worked on, and return those. Unedited
    drafts come along only `with_drafts`.

    A unit is known by its source, and among equal ones by its id. One that `root` no longer has
    goes into a comment.
    """
    old = defaultdict[tuple[object, ...], deque[Element]](deque)
    for unit in xliff.units_in(earlier):
        old[_identity(unit)].append(unit)
    units = [
        (unit, equal.popleft() if (equal := old[_identity(unit)]) else None)
        for unit in xliff.units_in(root)
    ]
    renumbered = defaultdict[object, deque[Element]](deque)
    for (_, _, source), left in old.items():
        renumbered[source] += filter(_is_translated, left)
    carried, conflicts = set(), []
    for unit, before in units:
        if before is None and (equal := renumbered[_identity(unit)[2]]):
            before = equal.popleft()
        if before is None:
            continue
        is_ours = any(map(xliff_notes.is_ours, before.iter("{*}note")))
        is_kept = with_drafts and is_ours and not _targets(unit)
        if not is_kept and list(_content(before)) == list(_content(unit)):
            continue
        if not is_kept and not _is_translated(before):
            _copy_notes(before, unit)
            continue
        if _targets(unit) and _targets(unit) != _targets(before):
            conflicts.append(unit.sourceline)
        before.tail, before.sourceline = unit.tail, unit.sourceline
        if "id" in unit.attrib:
            before.set("id", unit.get("id"))
        unit.getparent().replace(unit, before)
        carried.add(before)
    known = {comment.text for comment in root.iterchildren(etree.Comment)}
    texts = [c.text for c in earlier.iterchildren(etree.Comment) if c.text.startswith(_OBSOLETE)]
    for unit in (unit for left in renumbered.values() for unit in left):
        written = etree.tostring(unit, encoding="unicode", with_tail=False)
        texts.append(f"{_OBSOLETE}{written.replace('--', '-&#45;')} ")
    for text in (text for text in texts if text not in known):
        root.append(etree.Comment(text))
        root[-1].tail = "\n"
    return carried, Merged(len(carried), conflicts)


def checksum_note(unit: Element) -> str:
    return notes.checksum_note(_content(unit))


def _identity(unit: Element) -> tuple[object, object, object]:
    """Its file, its id, and its source with the ids of its tags."""
    pairs = xliff.pairs_of(unit)
    texts = tuple(pair.renderer().render(pair.source).text for pair in pairs)
    ids = tuple(tag.get("id") for pair in pairs for tag in pair.source.iterdescendants("{*}*"))
    return inherited(unit, "original"), unit.get("id"), (texts, ids, xliff.context_of(unit))


def _content(unit: Element) -> Iterator[str]:
    """All that a person may change in it."""
    for pair in xliff.pairs_of(unit):
        target = pair.rendered()[1]
        yield from (target.text if target else "", pair.state.name)
    yield from (text_of(note) for note in unit.iter("{*}note") if not xliff_notes.is_ours(note))


def _targets(unit: Element) -> list[str]:
    """Without the empty ones, and the copies of a source that wait for a translation."""
    rendered = ((pair.state, *pair.rendered()) for pair in xliff.pairs_of(unit))
    return [
        target.text
        for state, source, target in rendered
        if target and not is_untranslated(source, target)
        if state != State.NEW or target.text != source.text
    ]


def is_unedited(unit: Element) -> bool:
    ours = "\n".join(text_of(note) for note in unit.iter("{*}note") if xliff_notes.is_ours(note))
    return notes.is_unedited(_content(unit), ours)


def _is_translated(unit: Element) -> bool:
    return bool(_targets(unit)) and not is_unedited(unit)


def _copy_notes(before: Element, unit: Element) -> None:
    known = {text_of(note) for note in unit.iter("{*}note")}
    for note in [] if is_unedited(before) else before.iter("{*}note"):
        if (
            not xliff_notes.is_ours(note)
            and text_of(note) not in known
            and name_of(unit) == name_of(before)
        ):
            xliff_notes.add_note(unit, copy.deepcopy(note))
