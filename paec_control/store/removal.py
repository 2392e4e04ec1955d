"""Taking segments out. The history keeps their text, unless they are purged."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from paec_control.errors import PaecError, require_decoded
from paec_control.store.changes import Draft
from paec_control.store.purge import erase, erase_terms
from paec_control.store.schema import folded
from paec_control.store.segments import CONTAINS, FIELDS, LAST_ID, SegmentDatabase, loose_hash
from paec_control.text.normal_forms import normalise
from paec_control.types import Segment, Term


@dataclass(frozen=True)
class Selection:
    """The segments that meet every condition given."""

    ids: Sequence[int] = ()
    source: str | None = None
    target: str | None = None
    context: str | None = None
    containing: str | None = None
    """A part of the source or the target, in any case."""
    origin: str | None = None
    """The file that they came from, as it was named then, or another path to that."""
    listed: Iterable[Segment] | None = None
    """Segments whose source and target they must have, and context, if one is named."""

    def __post_init__(self) -> None:
        texts = self.source, self.target, self.containing, self.origin
        if not self.ids and self.listed is None and all(text is None for text in texts):
            raise PaecError("say which segments to remove: by source, target, origin, id or file")
        if not all(isinstance(text, str | None) for text in (*texts, self.context)):
            raise PaecError("a source, a target and a context must each be one string")
        if not (
            isinstance(self.ids, Collection) and all(isinstance(n, Integral) for n in self.ids)
        ):
            raise PaecError(f"ids must be a list of numbers, got {self.ids!r:.60}")
        require_decoded("a condition", "".join(text or "" for text in (*texts, self.context)))
        if self.containing is not None and not self.containing.strip():
            raise PaecError("the text that the segments must contain is blank")

    @property
    def is_text(self) -> bool:
        """Whether it asks only for what a term has too."""
        return not (self.ids or self.context) and self.origin is None and self.listed is None


class Removal(NamedTuple):
    change: int | None
    segments: list[tuple[int | None, Segment]]
    """With their ids. One that is purged from the history alone has none."""
    terms: Sequence[Term] = ()
    """Those of the glossaries, rejected ones, and suggestions, that a purge erased with them."""


class _Found(NamedTuple):
    event: int
    id: int | None
    identity: bytes
    segment: Segment


def remove(
    database: SegmentDatabase,
    selection: Selection,
    by: str,
    *,
    purge: bool = False,
    dry_run: bool = False,
) -> Removal:
    """They stay out, whichever file brings them again.

    Args:
        purge: also match translations that are no longer in use, and erase the text of all that
            match from the history. `compact` must follow.
    """
    named = None
    if selection.listed is not None:
        named = {found.event for row in selection.listed for found in _named(database, row)}
    with database.transaction() if dry_run else database.writing():
        database.manifest()
        origins, chosen = _names_of(database, selection.origin), dict[bytes, _Found]()
        for found in _candidates(database, selection, named, origins):
            if (
                (found.id or purge)
                and (named is None or found.event in named)
                and _has(found.segment, selection.source, selection.target, selection.context)
                and _contains(found.segment, selection.containing)
                and (selection.origin is None or found.segment.origin in origins)
                and (found.id or found.identity not in chosen)
            ):
                chosen[found.identity] = found
        events, change = [found.event for found in chosen.values()], None
        terms = _terms(database, selection) if purge else {}
        purged = [found.segment for found in chosen.values()]
        others = _from_clients(database, selection, purged) if purge else {}
        if not dry_run:
            draft = Draft(database, "purge" if purge else "removal", by)
            draft.repeat(events, "remove")
            change = draft.apply()
        if purge and not dry_run:
            erase(database, events)
            for table, row in others:
                database.change(f"DELETE FROM {table} WHERE rowid = ?", row)
            if erase_terms(database, terms, selection.containing if selection.is_text else None):
                database.revise(database.manifest())
    segments = [(found.id, found.segment) for found in chosen.values()]
    return Removal(change, segments, list(dict.fromkeys([*terms.values(), *others.values()])))


def _from_clients(
    database: SegmentDatabase, selection: Selection, purged: Sequence[Segment]
) -> dict[tuple[str, int], Term]:
    """The suggestions and clients' glossary entries that a purge covers, by table and row."""
    pairs, found = {(normalise(each.source), normalise(each.target)) for each in purged}, {}
    for table in ("suggestions", "glossary_entries"):
        for row, source, target in database.rows(f"SELECT rowid, source, target FROM {table}"):
            own = Segment(source, target)
            fits = selection.is_text and _has(own, selection.source, selection.target, None)
            is_purged = (normalise(source), normalise(target)) in pairs
            if is_purged or (fits and _contains(own, selection.containing)):
                found[table, row] = Term(source, target)
    return found


def _terms(database: SegmentDatabase, selection: Selection) -> dict[int, Term]:
    """The events of the termbase that meet the conditions."""
    rows = database.rows("SELECT id, source, target FROM terms WHERE source IS NOT NULL")
    return {
        event: Term(*texts)
        for event, *texts in (rows if selection.is_text else ())
        if _has(Segment(*texts), selection.source, selection.target, selection.context)
        and _contains(Segment(*texts), selection.containing)
    }


def _candidates(
    database: SegmentDatabase, selection: Selection, named: set[int] | None, origins: Sequence[str]
) -> Iterator[_Found]:
    """By the condition that narrows them most."""
    values: Iterable[object]
    if selection.ids:
        condition = "segment = ?"
        values = sorted({int(n) for n in selection.ids if 0 < n <= LAST_ID})
    elif named is not None:
        condition, values = "id = ?", sorted(named)
    elif selection.source is not None:
        condition, values = "source_hash = ?", [loose_hash(selection.source)]
    elif selection.target is not None:
        condition, values = "target_hash = ?", [loose_hash(selection.target)]
    elif selection.containing is not None:
        condition, values = CONTAINS, [folded(selection.containing)]
    else:
        condition, values = "origin = ?", origins
    return (found for value in values for found in _select(database, condition, value))


def _select(database: SegmentDatabase, condition: str, value: object) -> list[_Found]:
    rows = database.rows(
        f"""SELECT id, segment, identity, {FIELDS} FROM history
        WHERE source IS NOT NULL AND {condition} ORDER BY id""",
        value,
    )
    return [_Found(row[0], row[1], row[2], Segment(*row[3:])) for row in rows]


def _names_of(database: SegmentDatabase, origin: str | None) -> list[str]:
    if not origin:
        return []
    names = database.column("SELECT DISTINCT origin FROM history")
    return [name for name in names if Path(name).absolute() == Path(origin).absolute()]


def _named(database: SegmentDatabase, listed: Segment) -> list[_Found]:
    return [
        found
        for found in _select(database, "source_hash = ?", loose_hash(listed.source))
        if _has(found.segment, listed.source, listed.target, listed.context)
        and listed.plural in (None, found.segment.plural)
    ]


def _has(segment: Segment, source: str | None, target: str | None, context: str | None) -> bool:
    texts = (source, segment.source), (target, segment.target)
    return context in (None, segment.context or "") and all(
        wanted is None or normalise(wanted) == normalise(text) for wanted, text in texts
    )


def _contains(segment: Segment, part: str | None) -> bool:
    sides = segment.source, segment.target
    return part is None or any(folded(part) in folded(side) for side in sides)
