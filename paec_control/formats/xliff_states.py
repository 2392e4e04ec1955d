"""How far a segment of an XLIFF file has come, by the standard's states and those of editors."""

import functools
import re
from enum import IntEnum

from paec_control.formats.xml_files import Element, inherited

TRADOS, MEMOQ = "{http://sdl.com/FileTypes/SdlXliff/1.0}", "{MQXliff}"
PHRASE, WORLDSERVER = "{http://www.memsource.com/mxlf/2.0}", "{http://www.idiominc.com/ws/asset}"


class State(IntEnum):
    NEW = 0
    DRAFT = 1
    REJECTED = 2
    UNSTATED = 3
    """The file does not say, as most files that programs write do not."""
    TRANSLATED = 4
    FINAL = 5


# The values of XLIFF's state, Trados's conf, memoQ's status and WorldServer's translation_status.
# XLIFF lets a program add states of its own after "x-".
_STATES = {
    state: re.compile(f"(?:x-)?(?:{names})", re.IGNORECASE)
    for state, names in {
        State.NEW: "new|initial|needs-translation|not-?started|(?:un|not-?)translated|unspecified",
        State.DRAFT: "needs-.*|draft|fuzzy|pending|un(?:reviewed|approved|confirmed)|.*edited"
        "|(?:pre|machine)-?translated|assembled.*|auto(?:joined|split).*",
        State.REJECTED: "rejected.*",
        State.TRANSLATED: "translated|reviewed|finished|.*confirmed|proofread",
        State.FINAL: "final|signed-off|approved.*",
    }.items()
}
# The values of state-qualifier that say that a program proposed the target.
_PROPOSED = re.compile(r".*-suggestion|fuzzy-match|id-match|leveraged-(?:mt|glossary)")


def state_of(unit: Element, holder: Element | None, trados: Element | None) -> State:
    """`holder` carries the standard's state, and `trados` is Trados's record of the segment."""
    attributes = {} if holder is None else holder.attrib
    qualifier = attributes.get("state-qualifier", "")
    if unit.get("approved") == "yes":
        return State.FINAL
    if qualifier.startswith("rejected"):
        return State.REJECTED
    if trados is not None:
        return _named(trados.get("conf", "unspecified"))
    if confirmed := unit.get(f"{PHRASE}confirmed"):
        return State.DRAFT if confirmed in ("0", "false") else State.TRANSLATED
    status = _worldserver_status(unit)
    names = unit.get(f"{MEMOQ}status"), status.get("translation_status"), attributes.get("state")
    if (state := _named(next(filter(None, names), ""))) != State.UNSTATED:
        return state
    is_proposed = _PROPOSED.fullmatch(qualifier) or "machine" in status.get("translation_type", "")
    return State.DRAFT if is_proposed or unit.get("approved") == "no" else state


def is_locked(unit: Element, trados: Element | None) -> bool:
    return (
        unit.get(f"{MEMOQ}locked") == "locked"
        or unit.get(f"{PHRASE}locked") == "true"
        or _worldserver_status(unit).get("lock_status") == "locked"
        or (trados is not None and trados.get("locked") in ("true", "1"))
    )


def is_translatable(unit: Element) -> bool:
    """Not so the header of the PO file that it was made from."""
    is_header = unit.get("restype") == "x-gettext-domain-header"
    return not is_header and inherited(unit, "translate") != "no"


def is_accepted(name: str) -> bool:
    """Whether an editor's name for a state leaves a translation fit for a memory."""
    return _named(name) >= State.UNSTATED


@functools.lru_cache(64)
def _named(name: str) -> State:
    return next(
        (state for state, names in _STATES.items() if names.fullmatch(name)), State.UNSTATED
    )


def _worldserver_status(unit: Element) -> dict[str, str]:
    status = next(unit.iter(f"{WORLDSERVER}status"), None)
    return {} if status is None else dict(status.attrib)
