"""Which rows of a delivery come in: a three-way merge of the file as it is, the file as it was
last time (the *base*), and the store."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

from paec_control.store.input_files import KnownFile
from paec_control.store.slots import Slot


class Verdict(Enum):
    TAKE = auto()
    LEAVE = auto()
    CONFLICT = auto()
    """The file has changed, and so has the store, which keeps its own."""


@dataclass
class Offer:
    """The translations that one delivery has for one slot."""

    identities: set[bytes]
    date: str
    """The latest of theirs, or ""."""

    def is_older_than(self, slot: Slot) -> bool:
        return "" < self.date < slot.date


@dataclass
class Build:
    """What tells the files of builds from the work that was added to the store."""

    files: Collection[int]
    """Those of this build and of earlier ones."""
    merged: set[int] = field(default_factory=set)
    """Those of this build so far."""


def for_correction(offer: Offer, slot: Slot) -> Verdict:
    return Verdict.LEAVE if offer.is_older_than(slot) else Verdict.TAKE


def for_sync(offer: Offer, slot: Slot, file: KnownFile, came_before: bool) -> Verdict:
    """`came_before`: a store of version 2 had a file with just this content."""
    base = slot.bases.get(file.base, {}).keys()
    is_own = slot.author == file.id and not slot.is_corrected
    if came_before or offer.identities <= base:
        # An unchanged row comes in only if whatever kept it out has been undone or pruned.
        is_free = is_own if slot.in_use else not slot.is_cleared
        is_missing = not offer.identities <= slot.in_use.keys()
        return Verdict.TAKE if is_free and is_missing else Verdict.LEAVE
    if slot.is_corrected:
        return Verdict.CONFLICT
    if is_own or not slot.in_use:
        return Verdict.TAKE
    if offer.date and slot.date:
        return Verdict.LEAVE if offer.is_older_than(slot) else Verdict.TAKE
    # Another file has the slot. It is a correction of this one if it replaced this one's row.
    has_rivals = bool(slot.in_use.keys() - offer.identities - base)
    return Verdict.CONFLICT if has_rivals and (base or not file.is_complete) else Verdict.TAKE


def for_build(offer: Offer, slot: Slot, build: Build) -> Verdict:
    """A build's files make the memory anew, and all that was added or removed stays on top."""
    is_new = bool(offer.identities.difference(*slot.bases.values()))
    if not slot.in_use:
        return Verdict.TAKE if is_new or not slot.is_cleared else Verdict.LEAVE
    if slot.is_corrected or slot.author not in build.files:
        return Verdict.CONFLICT if is_new else Verdict.LEAVE
    is_outdated = slot.author in build.merged and offer.is_older_than(slot)
    return Verdict.LEAVE if is_outdated else Verdict.TAKE
