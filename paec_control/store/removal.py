"""Taking segments out. Their text goes at once, and their keys at the next compaction."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from pathlib import Path

from paec_control.errors import PaecError, require_decoded
from paec_control.store.segments import LAST_ID, Numbered, SegmentDatabase, identity, loose_hash
from paec_control.text.normal_forms import normalise
from paec_control.types import Segment


def remove(
    database: SegmentDatabase,
    *,
    ids: Sequence[int] = (),
    source: str | None = None,
    target: str | None = None,
    context: str | None = None,
    origin: str | None = None,
    listed: Iterable[Segment] | None = None,
    dry_run: bool = False,
) -> list[Numbered]:
    """Remove for good the segments that meet every condition given, and return them.

    Args:
        origin: the file that they came from, as it was named then, or another path to that.
        listed: segments whose source and target they must have, and context, if one is named.
    """
    conditions = source, target, origin, listed
    if not ids and all(condition is None for condition in conditions):
        raise PaecError("say which segments to remove: by source, target, origin, id or file")
    if not all(isinstance(text, str | None) for text in (source, target, context, origin)):
        raise PaecError("a source, a target and a context must each be one string")
    if not (isinstance(ids, Collection) and all(isinstance(n, Integral) for n in ids)):
        raise PaecError(f"ids must be a list of numbers, got {ids!r:.60}")
    require_decoded(
        "a condition", "".join(text or "" for text in (source, target, context, origin))
    )
    named = None if listed is None else {n for each in listed for n in _named(database, each)}
    with database.transaction() if dry_run else database.writing():
        manifest, origins = database.manifest(), _names_of(database, origin)
        chosen = [
            (number, segment)
            for number, segment in _candidates(database, ids, named, source, target, origins)
            if (named is None or number in named)
            and _has(segment, source, target, context)
            and (origin is None or segment.origin in origins)
        ]
        if chosen and not dry_run:
            identities = ([identity(segment)] for _, segment in chosen)
            database.change_each("INSERT OR IGNORE INTO removed VALUES (?)", identities)
            removed = tombstone(database, [number for number, _ in chosen])
            database.revise(manifest, segments=manifest.segments - removed)
    return chosen


def tombstone(database: SegmentDatabase, ids: Sequence[int]) -> int:
    """Within `writing`: delete segments, and leave tombstones that hide their keys."""
    if not ids:
        return 0
    spellings = database.rows("SELECT rowid, letters_before, piece, letters_after FROM spellings")
    fragments = [(row, "".join(parts).replace("▁", "")) for row, *parts in spellings]
    for number in ids:
        target = normalise(database.value("SELECT target FROM segments WHERE id = ?", number))
        uses = ((target.count(part), row) for row, part in fragments if part in target)
        database.change_each("UPDATE spellings SET count = count - ? WHERE rowid = ?", uses)
        database.change("DELETE FROM segments WHERE id = ?", number)
        database.change("DELETE FROM unkeyed WHERE segment = ?", number)
        database.change("INSERT INTO tombstones VALUES (?)", number)
    database.change("DELETE FROM spellings WHERE count <= 0")
    return len(ids)


def _candidates(
    database: SegmentDatabase,
    ids: Sequence[int],
    named: set[int] | None,
    source: str | None,
    target: str | None,
    origins: Sequence[str],
) -> list[Numbered]:
    if ids or named is not None:
        numbers = (n for n in sorted(set(ids) or named or ()) if 0 < n <= LAST_ID)
        return [found for number in numbers for found in database.select("id = ?", number)]
    if source is not None:
        return database.with_source(source)
    if target is not None:
        return database.select("target_hash = ?", loose_hash(target))
    return [found for origin in origins for found in database.select("origin = ?", origin)]


def _names_of(database: SegmentDatabase, origin: str | None) -> list[str]:
    if not origin:
        return []
    names = database.column("SELECT DISTINCT origin FROM segments")
    return [name for name in names if Path(name).absolute() == Path(origin).absolute()]


def _named(database: SegmentDatabase, listed: Segment) -> list[int]:
    return [
        number
        for number, segment in database.with_source(listed.source)
        if _has(segment, None, listed.target, listed.context)
        and listed.plural in (None, segment.plural)
    ]


def _has(segment: Segment, source: str | None, target: str | None, context: str | None) -> bool:
    texts = (source, segment.source), (target, segment.target)
    return context in (None, segment.context or "") and all(
        wanted is None or normalise(wanted) == normalise(text) for wanted, text in texts
    )
