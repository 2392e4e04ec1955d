"""Running the model over a chunk of segments to make their keys. It touches no store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paec_control.errors import PaecError
from paec_control.store.segments import Numbered
from paec_control.store.shard import ENTRY, bits_of
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.unknowns import Unknown, unknown_at
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import Segment

if TYPE_CHECKING:
    from paec_control.models.host import Host

CHUNK_SEGMENTS = 1024
BATCH_TOKENS = 1024
_DEVICE_BATCH_TOKENS = 4096


class TokenisedPair(NamedTuple):
    source: list[int]
    target_pieces: list[str]


def pieces_of(segment: Segment, tokenizer: Tokenizer) -> tuple[list[str], list[str]]:
    """Its source and its target, as the model reads them."""
    if segment.source_pieces is not None and segment.target_pieces is not None:
        return segment.source_pieces.split(" "), segment.target_pieces.split(" ")
    source, target = keyed_texts(segment)
    return tokenizer.split_source(source), tokenizer.split_target(target)


def tokenise(segment: Segment, host: "Host") -> TokenisedPair | None:
    """None if the segment is longer than the model can take."""
    source, target = pieces_of(segment, host.tokenizer)
    if len(source) > host.max_source_length or len(target) > host.max_target_length:
        return None
    return TokenisedPair(host.tokenizer.source_vocabulary.ids(source), target)


@dataclass
class KeyedChunk:
    segments: list[int]
    key_bits: list[np.ndarray] = field(default_factory=list)
    entries: list[np.ndarray] = field(default_factory=list)
    """One array for each batch. Tokens beyond the vocabulary count in `extra_pieces`."""
    extra_pieces: dict[str, int] = field(default_factory=dict)
    spellings: dict[int, Spellings] = field(default_factory=dict)
    """By segment."""
    too_long: list[str] = field(default_factory=list)
    """The file and line of each."""


def key_chunk(
    host: "Host", chunk: Sequence[Numbered], advance: Callable[[int], object] = lambda done: None
) -> KeyedChunk:
    """`advance` hears how many more characters of target text are done."""
    from paec_control.models.batches import length_sorted_batches  # it needs PyTorch

    vocabulary, keyed = host.tokenizer.target_vocabulary, KeyedChunk([])
    # Segments that differ only in their context or their markup read alike, and are run once.
    alike: dict[tuple[tuple[int, ...], tuple[str, ...]], list[Numbered]] = {}
    for number, segment in chunk:
        keyed.segments.append(number)
        if pair := tokenise(segment, host):
            read = tuple(pair.source), tuple(pair.target_pieces)
            alike.setdefault(read, []).append((number, segment))
        else:
            keyed.too_long.append(f"{segment.origin}, line {segment.line}")
            advance(len(segment.target))
    pairs = list(alike)
    lengths = [max(len(source), len(pieces)) + 1 for source, pieces in pairs]
    for places in length_sorted_batches(lengths, max_tokens=_batch_tokens(host)):
        batch = [pairs[place] for place in places]
        targets = [vocabulary.ids(pieces) for _, pieces in batch]
        keys = host.teacher_force([list(source) for source, _ in batch], targets).keys
        if not keys.sum().isfinite():
            first = alike[batch[0]][0][1]
            place = f"{first.origin}, line {first.line}"
            raise PaecError(f"the model gave NaN or infinity on the batch of {place}")
        rows, key_rows, start = list[tuple[int, int, int]](), list[int](), 0
        for source, pieces in batch:
            for number, segment in alike[source, pieces]:
                values = _values(keyed, number, list(pieces), host)
                rows += ((token, number, position) for position, token in enumerate(values))
                key_rows += range(start, start + len(values))
                advance(len(segment.target))
            start += len(pieces) + 1
        entries = np.array(rows, ENTRY)
        kept = entries["token"] != vocabulary.unk
        keyed.key_bits.append(bits_of(keys)[np.array(key_rows)[kept]])
        keyed.entries.append(entries[kept])
    return keyed


def _batch_tokens(host: "Host") -> int:
    return BATCH_TOKENS if host.device.type == "cpu" else _DEVICE_BATCH_TOKENS


def _values(keyed: KeyedChunk, number: int, pieces: list[str], host: "Host") -> list[int]:
    """The tokens to store: an extra piece for each `<unk>` whose text is known, and the end."""
    vocabulary = host.tokenizer.target_vocabulary
    values = [*vocabulary.ids(pieces), vocabulary.eos]
    for position, oov in unknowns_in(pieces, host.tokenizer):
        new = len(vocabulary) + len(keyed.extra_pieces)
        values[position] = keyed.extra_pieces.setdefault(pieces[position], new)
        keyed.spellings.setdefault(number, Spellings()).add(oov)
    return values


def unknowns_in(pieces: list[str], tokenizer: Tokenizer) -> Iterator[tuple[int, Unknown]]:
    """The target's pieces that the vocabulary lacks, with their positions."""
    vocabulary = tokenizer.target_vocabulary
    for position, token in enumerate(vocabulary.ids(pieces)):
        if token == vocabulary.unk and pieces[position] != vocabulary.pieces[vocabulary.unk]:
            yield position, unknown_at(pieces, position, tokenizer.join)
