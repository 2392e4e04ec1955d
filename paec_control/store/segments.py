"""Reading a store's segments, which are the truth that its keys follow from."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from paec_control.errors import require_count, require_decoded
from paec_control.store.database import Database
from paec_control.store.schema import folded
from paec_control.text.normal_forms import match_form, normalise, skeleton, text_hash
from paec_control.text.oov.spellings import Spellings
from paec_control.types import Segment

FIELDS = ", ".join(Segment._fields)
LAST_ID = 2**31 - 1
CONTAINS = "(instr(folded(source), ?1) OR instr(folded(target), ?1))"
Numbered = tuple[int, Segment]
"""A segment with its id."""


class SegmentDatabase(Database):
    def tombstones(self) -> np.ndarray:
        """The ids of removed segments whose entries are still in the shard."""
        return np.fromiter(self.column("SELECT segment FROM tombstones"), np.int64)

    def size(self) -> int:
        return self.value("SELECT count(*) FROM segments")

    def last_id(self) -> int:
        """Of any segment that there has been."""
        return self.value(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'segments'"
        )

    def extra_pieces(self) -> list[str]:
        return list(self.column("SELECT piece FROM extra_pieces ORDER BY id"))

    def spellings(self) -> Spellings:
        counts = {row[:3]: row[3] for row in self.rows("SELECT * FROM spellings")}
        return Spellings(counts, self.newest_targets())

    def newest_targets(self) -> list[str]:
        """Enough to show the memory's typography."""
        return list(self.column("SELECT target FROM segments ORDER BY id DESC LIMIT 1000"))

    def chunks(self, size: int, after: int = 0, last: int = LAST_ID) -> Iterator[list[Numbered]]:
        """The segments with ids in that range, in order of arrival."""
        while chunk := self.select("id > ? AND id <= ? ORDER BY id LIMIT ?", after, last, size):
            yield chunk
            after = chunk[-1][0]

    def sample(self, size: int) -> list[Numbered]:
        """Up to `size` segments in a random order that is the same every time, for any size."""
        ids = np.fromiter(self.column("SELECT id FROM segments"), int)
        ids.sort()
        chosen = np.random.default_rng(0).permutation(len(ids))[:size]
        return [found for i in chosen for found in self.select("id = ?", int(ids[i]))]

    def find(self, number: int) -> Segment | None:
        """None if it has been removed."""
        return next((segment for _, segment in self.select("id = ?", number)), None)

    def with_source(self, source: str) -> list[Numbered]:
        """Those with exactly this source, white space aside; or else direction marks aside too."""
        hashes = map(loose_hash, {normalise(source), match_form(source)})
        alike = [found for each in set(hashes) for found in self.select("source_hash = ?", each)]
        for form in (normalise, match_form) if alike else ():
            wanted = form(source)
            if equal := [found for found in alike if form(found[1].source) == wanted]:
                return equal
        return []

    def with_target(self, target: str, limit: int) -> list[Numbered]:
        """Those with this target, case and punctuation aside."""
        return self.select("target_hash = ? LIMIT ?", loose_hash(target), limit)

    def match(
        self, source: str, context: str | None = None, plural: int | None = None
    ) -> Numbered | None:
        """The stored translation of `source`: for this context if there is one, else for none,
        else for any; and of those the newest. A plural form never stands in for another."""

        def fits(segment: Segment) -> bool:
            # Binarised data may have lost pieces, and then the text is not whole.
            pieces = f"{segment.source_pieces} {segment.target_pieces}".split()
            return "<unk>" not in pieces and (plural is None or segment.plural in (plural, None))

        def rank(found: Numbered) -> tuple[object, ...]:
            number, segment = found
            in_context = segment.context == (context or None), segment.context is None
            form = segment.plural == plural, -(segment.plural or 0)
            return *in_context, *form, segment.date or "", self._arrival(number)

        candidates = [found for found in self.with_source(source) if fits(found[1])]
        return max(candidates, key=rank) if len(candidates) > 1 else next(iter(candidates), None)

    def search(self, text: str, limit: int, offset: int = 0) -> list[Numbered]:
        """Those whose source or target contains `text`, in any case. The newest come first."""
        require_count("limit", limit)
        require_decoded("the text", text)
        page = min(limit, LAST_ID), min(offset, LAST_ID)
        return self.select(f"{CONTAINS} ORDER BY id DESC LIMIT ?2 OFFSET ?3", folded(text), *page)

    def duplicates_of(self, segment: Segment) -> np.ndarray:
        """The ids of those with its source or its target, case and punctuation aside."""
        ids = self.column(
            "SELECT id FROM segments WHERE source_hash = ? OR target_hash = ?",
            *map(loose_hash, (segment.source, segment.target)),
        )
        return np.fromiter(ids, np.int64)

    def select(self, condition: str, *values: object) -> list[Numbered]:
        rows = self.rows(f"SELECT id, {FIELDS} FROM segments WHERE {condition}", *values)
        return [(row[0], Segment(*row[1:])) for row in rows]

    def _arrival(self, number: int) -> int:
        """A segment's place in the history. Unlike its id, that outlasts a removal and an undo."""
        return self.value("SELECT coalesce(max(id), 0) FROM history WHERE segment = ?", number)


def as_json(number: int | None, segment: Segment) -> dict[str, Any]:
    """As users see it, and as `paec add` reads it."""
    fields = {"id": number, **segment._asdict()}
    return {n: value for n, value in fields.items() if value is not None and "pieces" not in n}


def loose_hash(text: str) -> int:
    return text_hash(skeleton(text))


def identity(segment: Segment) -> bytes:
    """Segments with the same one are repeats. Stores keep it, so it must not change."""
    text = f"{normalise(segment.source)}\n{normalise(segment.target)}"
    if segment.context is not None or segment.plural is not None:
        text += f"\n{segment.plural}\n{segment.context or ''}"
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
