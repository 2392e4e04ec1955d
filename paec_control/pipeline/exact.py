"""The units that need no model: blank ones, and those that the memory has as a whole.

Nothing here imports PyTorch, so a job of such units alone never waits for it.
"""

from paec_control.pipeline.lookup import MemoryLookup
from paec_control.store.segments import SegmentDatabase
from paec_control.text.markup.marked import Marked
from paec_control.types import Match, Passage, Translation, Unit


def exact_translation(
    unit: Unit, memory: MemoryLookup, segments: SegmentDatabase
) -> Translation | None:
    """None if the unit needs more than a look-up."""
    if not (unit.text.strip() or unit.codes):
        return Translation(unit.text, status="ok", risk=0.0)
    marked = Marked.of(unit)
    stored, source = memory.exact(unit, marked, marked.text), marked.text
    if not (stored and stored.how == "exact" and (segment := segments.find(stored.segment or 0))):
        return None
    text = (
        source[: len(source) - len(source.lstrip())] + stored.text + source[len(source.rstrip()) :]
    )
    places = marked.spans(text)
    passage = Passage(
        marked.reveal(source.strip()),
        marked.reveal(stored.text),
        "exact",
        stored.segment,
        status="ok",
        risk=0.0,
    )
    return Translation(
        marked.reveal(text),
        exact=True,
        codes=tuple(places[mark] for mark in marked.marks if mark.is_code),
        passages=(passage,),
        status="ok",
        risk=0.0,
        match=Match(segment.source, segment.target, 100),
    )
