"""A model's pieces, and how text is cut into them."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

# SentencePiece's piece for one byte.
_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


class Vocabulary:
    """The pieces of one language side, by id."""

    def __init__(self, pieces: Sequence[str], unk: int, eos: int, special: Iterable[int]) -> None:
        self.pieces = list(pieces)
        self.unk = unk
        self.eos = eos
        self.special = {unk, eos, *special}
        # Without the special pieces, so that a "</s>" in a user's text stays text.
        self._ids = {piece: i for i, piece in enumerate(pieces) if i not in self.special}

    @functools.cached_property
    def alphabet(self) -> set[str]:
        """Every character of every ordinary piece."""
        return set("".join(self._ids))

    def printable(self, extra_pieces: Sequence[str] = ()) -> list[str]:
        """The pieces by id, a store's extra ones after them, and "" for each special one."""
        plain = ("" if i in self.special else piece for i, piece in enumerate(self.pieces))
        return [*plain, *extra_pieces]

    def __len__(self) -> int:
        return len(self.pieces)

    def __contains__(self, piece: str) -> bool:
        return piece in self._ids

    def ids(self, pieces: Iterable[str]) -> list[int]:
        return [self._ids.get(piece, self.unk) for piece in pieces]


class Tokenizer(Protocol):
    """Splitting is lossless: a piece that the vocabulary lacks comes back as its own text."""

    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary

    def split_source(self, text: str) -> list[str]: ...

    def split_target(self, text: str) -> list[str]: ...

    def join(self, pieces: Sequence[str]) -> str: ...


def speller(tokenizer: Tokenizer, pieces: Sequence[str]) -> Callable[[Iterable[int]], str]:
    """From token ids to their text, given `Vocabulary.printable`."""
    return lambda tokens: tokenizer.join([piece for token in tokens if (piece := pieces[token])])


def join_sentencepiece(pieces: Sequence[str]) -> str:
    """A model trained with byte fallback writes a rare character as pieces such as <0xC5>."""
    data = (bytes.fromhex(p[3:5]) if _BYTE.fullmatch(p) else p.encode() for p in pieces)
    return " ".join(b"".join(data).decode(errors="ignore").replace("▁", " ").split())
