"""Who wrote each translation of a file, and for which source: what the last run recorded, and
what this one finds. Most formats have no place for that, so `lock` keeps it between runs."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from paec_control.types import Segment, Unit

State = Literal["draft", "failed", "found", "edited", "unpaired"]
"""PAEC wrote a draft, or failed to. The others are people's: found in the file, edited or accepted
since, or such that it is not sure which source they translate."""
Refill = Literal["drafts", "fuzzy", "outdated"]
UNKNOWN = "?"
"""The source of a person's translation, if it is not known."""


class Entry(NamedTuple):
    state: State
    source: str
    """The digest of the source that the translation was made for."""
    seen: str
    """That of the source as it is. Empty if it is gone."""
    target: str
    key: str = ""

    @property
    def is_ours(self) -> bool:
        return self.state in ("draft", "failed")

    @property
    def is_outdated(self) -> bool:
        return not self.is_ours and self.source != self.seen

    @property
    def is_reviewed(self) -> bool:
        return self.state in ("found", "edited") and self.source == self.seen


def digest(*texts: str | bytes | None) -> str:
    summary = hashlib.blake2b(digest_size=6)
    for text in texts:
        summary.update(text if isinstance(text, bytes) else (text or "").encode(errors="replace"))
        summary.update(b"\0")
    return summary.hexdigest()


class Ledger:
    """A document that is given one fills only what is due, and reports here what it finds.

    Args:
        old: the last run's entries.
        refill: what is due besides new and changed text.
        accept: a person has reviewed all that the file holds.
        is_stale: whether unreviewed translations of these units are copies that a tool made of
            another source's. It is told that source, if the file names it.
    """

    def __init__(
        self,
        old: Sequence[Entry] = (),
        refill: Collection[Refill] = (),
        accept: bool = False,
        is_stale: Callable[[Sequence[Unit], Sequence[str], str | None], bool] | None = None,
    ) -> None:
        self.old, self.refill, self.accept, self._is_stale = old, refill, accept, is_stale
        self.entries: list[Entry] = []
        """Complete once the document is filled."""
        self.reviewed: list[Segment] = []
        """People's translations, unless the format has a flag by which its reader finds them."""
        self.outdated: list[int] = []
        """The lines of people's translations whose source has changed or gone."""
        self.drafts: dict[Unit, int] = {}
        """With their lines. Failures count."""
        self._pairs = {(entry.source, entry.target) for entry in old if entry.is_ours}
        self._targets = {target for _, target in self._pairs}
        self._named = {(entry.key, entry.target) for entry in old if entry.is_ours and entry.key}

    def judge(self, old: Entry | None, source: str, target: str, key: str) -> Entry | None:
        """The entry of a translation that stays. None if it is to be made anew."""
        if old is None:
            return Entry("edited" if self.accept else "found", source, source, target, key)
        entry = old._replace(seen=source, target=target, key=key)
        if target != old.target and source != old.seen:  # which came first?
            entry = entry._replace(state="unpaired", source=UNKNOWN)
        elif target != old.target:
            entry = entry._replace(state="edited", source=source)
        elif old.is_ours:
            is_accepted = self.accept and old.state == "draft"
            if source != old.source or ("drafts" in self.refill and not is_accepted):
                return None
            return entry._replace(state="edited") if is_accepted else entry
        if self.accept and entry.is_outdated:
            return entry._replace(state="edited", source=source)
        is_replaced = entry.is_outdated and entry.state != "unpaired" and "outdated" in self.refill
        return None if is_replaced else entry

    def learn(self, entry: Entry, segment: Segment) -> None:
        """Tools fill a file with copies of the source, so one counts only as a person's edit."""
        if entry.is_reviewed and (entry.state == "edited" or segment.source != segment.target):
            self.reviewed.append(segment)

    def is_due(
        self,
        units: Sequence[Unit],
        targets: Sequence[str],
        line: int,
        is_ours: bool = False,
        previous: str | None = None,
        key: str = "",
    ) -> bool:
        """For a catalog's entry that is empty, or flagged for review.

        Args:
            is_ours: a checksum in the file shows that it is an unedited draft.
            previous: the source that the file says the translation was made for.
            key: its name, if that outlasts a change of its source.
        """
        entry = _entry(units, targets, key)
        if (entry.source, entry.target) in self._pairs or (
            is_ours and not previous and entry.target not in self._targets
        ):
            if "drafts" in self.refill:
                return True
            self.entries.append(entry)
            self.drafts |= dict.fromkeys(units, line)
            return False
        # A tool may have carried a draft over to a changed source.
        is_carried = (previous and entry.target in self._targets) or (
            key,
            entry.target,
        ) in self._named
        if not any(targets) or is_ours or is_carried:
            return True
        is_stale = self._is_stale if "fuzzy" in self.refill else None
        return bool(is_stale and is_stale(units, targets, previous))

    def wrote(self, units: Sequence[Unit], targets: Sequence[str], key: str = "") -> None:
        """A catalog's entry, which has no `targets` if it failed."""
        self.entries.append(_entry(units, targets, key))


def _entry(units: Sequence[Unit], targets: Sequence[str], key: str) -> Entry:
    source = digest(*(text for unit in units for text in (unit.text, unit.context)))
    if not any(targets):
        return Entry("failed", source, source, "", key)
    return Entry("draft", source, source, digest(*targets), key)
