"""Giving keys to the segments that lack them. Each chunk is committed, so the work resumes."""

import functools
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from paec_control.errors import PaecError
from paec_control.progress import counted, log, progress_bar, readable_duration, readable_size
from paec_control.store import keys, shard
from paec_control.store.keys import KeyedChunk, key_chunk
from paec_control.store.segments import Numbered, SegmentDatabase

if TYPE_CHECKING:
    from paec_control.models.host import Host

Keyer = Callable[[Iterable[list[Numbered]], Callable[[int], object]], Iterable[KeyedChunk]]
"""From chunks, and a listener for characters done, to their keys, in the same order."""

_UNKEYED = "id IN (SELECT segment FROM unkeyed WHERE segment > ? ORDER BY segment LIMIT ?)"
_ESTIMATE_SEGMENTS = _SOME_SEGMENTS = 64
_LONG_SECONDS = 120
_SPARE_BYTES = 1e9  # keys that nobody has asked for must not fill the disk
_INDEX_BYTES = 80  # an entry, in the default index


def local_keyer(host: "Host") -> Keyer:
    return lambda chunks, advance: map(functools.partial(key_chunk, host, advance=advance), chunks)


def fill_keys(
    database: SegmentDatabase, host: "Host", keyer: Keyer, after: int = 0, shown: bool = True
) -> None:
    """Key the segments with ids above `after`. The store is locked only while rows are written."""
    characters, too_long, first = unkeyed_size(database, after)[1], 0, ""
    with progress_bar("Keys", characters, "characters", shown and characters > 0) as bar:
        for keyed in keyer(_chunks(database, after), bar.update):
            commit_keys(database, keyed)
            too_long, first = too_long + len(keyed.too_long), first or "".join(keyed.too_long[:1])
    if too_long:
        log.warning(
            "%s over the model's limit of %d tokens will serve as exact matches only "
            "(the first: %s)",
            counted(too_long, "segment"),
            length_limit(host),
            first,
        )


def key_some(database: SegmentDatabase, host: "Host", characters: int) -> bool:
    """Key the newest waiting segments, up to about that much text. Returns whether any are left,
    and the disk has room for them."""
    if shutil.disk_usage(database.folder).free < _SPARE_BYTES:
        return False
    newest = "id IN (SELECT segment FROM unkeyed ORDER BY segment DESC LIMIT ?) ORDER BY id DESC"
    waiting, chunk = database.select(newest, _SOME_SEGMENTS + 1), list[Numbered]()
    for found in waiting[:_SOME_SEGMENTS]:
        if characters > 0:
            chunk.append(found)
            characters -= len(found[1].target)
    if chunk:
        commit_keys(database, key_chunk(host, chunk))
    return len(waiting) > len(chunk)


def length_limit(host: "Host") -> int:
    return min(host.max_source_length, host.max_target_length)


def announce_estimate(database: SegmentDatabase, host: "Host", workers: int = 1) -> None:
    """Time a small sample, say what the rest will take, and stop if the disk cannot hold it."""
    segments, characters = unkeyed_size(database)
    if not segments:
        return
    sample = database.sample(min(_ESTIMATE_SEGMENTS, segments // 20 + 1))
    key_chunk(host, sample[:1])  # tokenisers and kernels are slow the first time
    start = time.perf_counter()
    sampled = sum(map(len, key_chunk(host, sample).entries))
    scale = characters / sum(len(segment.target) for _, segment in sample)
    seconds = (time.perf_counter() - start) * scale / workers
    entry = database.manifest().key_width * shard.KEY.itemsize + shard.ENTRY.itemsize + _INDEX_BYTES
    size = sampled * scale * entry
    log.info(
        "Estimate for %s: %s for the keys, and %s on disk",
        counted(segments, "segment"),
        readable_duration(seconds),
        readable_size(size),
    )
    advice = "" if database.manifest().lazy else "; --lazy keys only what each job needs"
    if advice and seconds > _LONG_SECONDS:
        log.info("To translate at once, stop and add --lazy, which keys only what each job needs")
    if size * 0.8 > (free := shutil.disk_usage(database.folder).free):
        raise PaecError(
            f"the keys need about {readable_size(size)}, "
            f"but the disk of {database.folder} has {readable_size(free)} free{advice}"
        )


def unkeyed_size(database: SegmentDatabase, after: int = 0) -> tuple[int, int]:
    """The number of segments, and of characters in their targets."""
    totals = f"SELECT count(*), total(length(target)) FROM segments WHERE {_UNKEYED}"
    count, characters = database.rows(totals, after, -1)[0]
    return count, int(characters)


def _chunks(database: SegmentDatabase, after: int) -> Iterator[list[Numbered]]:
    while chunk := database.select(f"{_UNKEYED} ORDER BY id", after, keys.CHUNK_SEGMENTS):
        yield chunk
        after = chunk[-1][0]


def commit_keys(database: SegmentDatabase, keyed: KeyedChunk) -> None:
    with database.writing():
        manifest = database.manifest()
        # Meanwhile another writer may have removed some of them, or keyed them itself.
        done = "DELETE FROM unkeyed WHERE segment = ?"
        wanted = [number for number in keyed.segments if database.change(done, number)]
        if not wanted:
            return
        info = manifest.shard
        if keyed.entries:
            entries = np.concatenate(keyed.entries)
            kept = np.isin(entries["segment"], wanted)
            entries, key_bits = entries[kept], np.concatenate(keyed.key_bits)[kept]
            _number_extra_pieces(database, keyed, entries["token"], manifest.vocabulary_size)
            info = shard.append(database.folder, info, key_bits, entries)
        spellings = (keyed.spellings[n].counts for n in wanted if n in keyed.spellings)
        database.change_each(
            "INSERT INTO spellings VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count",
            ((*spelling, count) for counts in spellings for spelling, count in counts.items()),
        )
        database.revise(manifest, shard=info)


def _number_extra_pieces(
    database: SegmentDatabase, keyed: KeyedChunk, tokens: np.ndarray, vocabulary_size: int
) -> None:
    """Change the chunk's own numbers in `tokens` for the store's."""
    pieces = database.extra_pieces()
    known = {piece: number for number, piece in enumerate(pieces, vocabulary_size)}
    places, free = np.flatnonzero(tokens >= vocabulary_size), vocabulary_size + len(pieces)
    own = list(keyed.extra_pieces)
    for place in places.tolist():
        piece = own[tokens[place] - vocabulary_size]
        if piece not in known:
            database.change("INSERT INTO extra_pieces VALUES (?, ?)", free, piece)
            known[piece], free = free, free + 1
        tokens[place] = known[piece]
