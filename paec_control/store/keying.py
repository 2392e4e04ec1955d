"""Running the model over a memory to make its keys, a bounded chunk at a time."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paec_control.decoding.batching import length_sorted_batches
from paec_control.decoding.host import Host
from paec_control.errors import PaecError
from paec_control.formats.segment import Segment
from paec_control.progress import counted, log, progress_bar, readable_duration, readable_size
from paec_control.store.manifest import ShardInfo
from paec_control.store.segments import SegmentDatabase
from paec_control.store.shard import ENTRY, KEY, ShardWriter
from paec_control.text.holes import hole_at
from paec_control.text.normalising import normalise
from paec_control.text.spellings import Spellings

CHUNK_SEGMENTS = 4096
BATCH_TOKENS = 1024
_ESTIMATE_SEGMENTS = 64
_INDEX_BYTES = 80  # an entry, in the default index


class TokenisedPair(NamedTuple):
    source: list[int]
    target_pieces: list[str]


def tokenise(segment: Segment, host: Host) -> TokenisedPair | None:
    """None if the segment is longer than the model can take."""
    tokenizer = host.tokenizer
    if segment.source_pieces is not None and segment.target_pieces is not None:
        source, target = segment.source_pieces.split(" "), segment.target_pieces.split(" ")
    else:
        source = tokenizer.split_source(normalise(segment.source))
        target = tokenizer.split_target(normalise(segment.target))
    if len(source) > host.max_source_length or len(target) > host.max_target_length:
        return None
    return TokenisedPair(tokenizer.source_vocabulary.ids(source), target)


@dataclass
class _Keyer:
    host: Host
    extra_pieces: dict[str, int] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=Spellings)
    too_long: int = 0
    first_too_long: str = ""

    def batches(self, chunk: list[tuple[int, Segment]]) -> Iterator[tuple[Tensor, np.ndarray, int]]:
        """Keys, their entries, and how many characters of target text they cover."""
        vocabulary = self.host.tokenizer.target_vocabulary
        items = []
        for number, segment in chunk:
            if pair := tokenise(segment, self.host):
                items.append((number, segment, pair))
            else:
                self.too_long += 1
                self.first_too_long = (
                    self.first_too_long or f"{segment.origin}, line {segment.line}"
                )
        lengths = [max(len(pair.source), len(pair.target_pieces)) + 1 for _, _, pair in items]
        for batch in length_sorted_batches(lengths, max_tokens=BATCH_TOKENS):
            numbers, segments, pairs = zip(*(items[i] for i in batch), strict=True)
            targets = [vocabulary.ids(pair.target_pieces) for pair in pairs]
            keys = self.host.teacher_force([pair.source for pair in pairs], targets).keys
            if not keys.sum().isfinite():
                place = f"{segments[0].origin}, line {segments[0].line}"
                raise PaecError(f"the model gave NaN or infinity on the batch of {place}")
            rows = [
                (token, number, position)
                for number, pair, target in zip(numbers, pairs, targets, strict=True)
                for position, token in enumerate(self._values(pair.target_pieces, target))
            ]
            entries = np.array(rows, ENTRY)
            kept = entries["token"] != vocabulary.unk
            yield keys[torch.from_numpy(kept)], entries[kept], sum(len(s.target) for s in segments)

    def _values(self, pieces: list[str], tokens: list[int]) -> list[int]:
        """The tokens to store: an extra piece for each `<unk>` whose text is known, and the end."""
        tokenizer = self.host.tokenizer
        vocabulary = tokenizer.target_vocabulary
        values = [*tokens, vocabulary.eos]
        for position, (piece, token) in enumerate(zip(pieces, tokens, strict=True)):
            if token == vocabulary.unk and piece != vocabulary.pieces[token]:
                new = len(vocabulary) + len(self.extra_pieces)
                values[position] = self.extra_pieces.setdefault(piece, new)
                self.spellings.add(hole_at(pieces, position, tokenizer.join))
        return values


def write_keys(folder: Path, database: SegmentDatabase, host: Host) -> tuple[ShardInfo, int]:
    """Key every segment into one shard. Returns the shard and the width of its keys."""
    _, characters = database.size()
    width = host.teacher_force([[]], [[]]).keys.shape[1]
    _announce_estimate(folder, database, host, width)
    keyer = _Keyer(host)
    writer = ShardWriter(folder, "000000", width)
    try:
        with progress_bar("Keys", characters, "characters") as bar:
            for chunk in database.chunks(CHUNK_SEGMENTS):
                for keys, entries, covered in keyer.batches(chunk):
                    writer.append(keys, entries)
                    bar.update(covered)
    finally:
        shard = writer.close()
    limit = f"{min(host.max_source_length, host.max_target_length)} tokens"
    if not shard.entries:
        raise PaecError(f"every segment, from {keyer.first_too_long} on, is over {limit} long")
    if keyer.too_long:
        log.warning(
            "%s over the model's limit of %s will serve as exact matches only (the first: %s)",
            *(counted(keyer.too_long, "segment"), limit, keyer.first_too_long),
        )
    database.add_pieces(keyer.extra_pieces, keyer.spellings)
    return shard, width


def _announce_estimate(folder: Path, database: SegmentDatabase, host: Host, width: int) -> None:
    """Time a small sample, say what the whole will take, and stop if the disk cannot hold it."""
    segments, characters = database.size()
    sample = database.sample(min(_ESTIMATE_SEGMENTS, segments // 20 + 1))
    list(_Keyer(host).batches(sample[:1]))  # tokenisers and kernels are slow the first time
    start = time.perf_counter()
    sampled = sum(len(entries) for _, entries, _ in _Keyer(host).batches(sample))
    scale = characters / sum(len(segment.target) for _, segment in sample)
    seconds = (time.perf_counter() - start) * scale
    size = sampled * scale * (width * KEY.itemsize + ENTRY.itemsize + _INDEX_BYTES)
    log.info(
        "Estimate for %s: %s for the keys, and %s on disk",
        *(counted(segments, "segment"), readable_duration(seconds), readable_size(size)),
    )
    if size * 0.8 > (free := shutil.disk_usage(folder).free):
        raise PaecError(
            f"the store needs about {readable_size(size)}, "
            f"but the disk of {folder.parent} has {readable_size(free)} free"
        )
