"""Running the model over a chunk of segments to make their keys. It touches no store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paec_control.errors import PaecError
from paec_control.store.segments import Numbered
from paec_control.store.shard import ENTRY, bits_of
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.unknowns import unknown_at
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import Segment

if TYPE_CHECKING:
    from paec_control.models.host import Host

CHUNK_SEGMENTS = 1024
BATCH_TOKENS = 1024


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

    vocabulary, keyed, items = host.tokenizer.target_vocabulary, KeyedChunk([]), []
    for number, segment in chunk:
        keyed.segments.append(number)
        if pair := tokenise(segment, host):
            items.append((number, segment, pair))
        else:
            keyed.too_long.append(f"{segment.origin}, line {segment.line}")
            advance(len(segment.target))
    lengths = [max(len(pair.source), len(pair.target_pieces)) + 1 for _, _, pair in items]
    for batch in length_sorted_batches(lengths, max_tokens=BATCH_TOKENS):
        numbers, segments, pairs = zip(*(items[i] for i in batch), strict=True)
        targets = [vocabulary.ids(pair.target_pieces) for pair in pairs]
        keys = host.teacher_force([pair.source for pair in pairs], targets).keys
        if not keys.sum().isfinite():
            place = f"{segments[0].origin}, line {segments[0].line}"
            raise PaecError(f"the model gave NaN or infinity on the batch of {place}")
        rows = [
            (token, number, position)
            for number, pair in zip(numbers, pairs, strict=True)
            for position, token in enumerate(_values(keyed, number, pair.target_pieces, host))
        ]
        entries = np.array(rows, ENTRY)
        kept = entries["token"] != vocabulary.unk
        keyed.key_bits.append(bits_of(keys)[kept])
        keyed.entries.append(entries[kept])
        advance(sum(len(segment.target) for segment in segments))
    return keyed


def _values(keyed: KeyedChunk, number: int, pieces: list[str], host: "Host") -> list[int]:
    """The tokens to store: an extra piece for each `<unk>` whose text is known, and the end."""
    vocabulary = host.tokenizer.target_vocabulary
    values = [*vocabulary.ids(pieces), vocabulary.eos]
    for position, piece in enumerate(pieces):
        if values[position] == vocabulary.unk and piece != vocabulary.pieces[vocabulary.unk]:
            new = len(vocabulary) + len(keyed.extra_pieces)
            values[position] = keyed.extra_pieces.setdefault(piece, new)
            oov = unknown_at(pieces, position, host.tokenizer.join)
            keyed.spellings.setdefault(number, Spellings()).add(oov)
    return values
