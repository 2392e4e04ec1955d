"""A Hugging Face tokenizer behind PAEC's `Tokenizer` protocol."""

from collections.abc import Callable, Sequence
from typing import Any

from paec_control.text.oov.splitter import LosslessSplitter
from paec_control.text.vocabulary import Vocabulary, join_sentencepiece


class HuggingFaceTokenizer:
    """Every supported family uses SentencePiece pieces.

    Args:
        source_size, target_size: the rows of the model's embeddings, which may be padded.
    """

    def __init__(self, tokenizer: Any, source_size: int, target_size: int) -> None:
        source_ids = tokenizer.get_vocab()
        separate = getattr(tokenizer, "separate_vocabs", False)
        target_ids = tokenizer.target_encoder if separate else source_ids
        special = {
            *tokenizer.all_special_tokens,
            *getattr(tokenizer, "supported_language_codes", ()),
            *getattr(tokenizer, "lang_token_to_id", ()),
        }
        self.source_vocabulary = _vocabulary(tokenizer, source_ids, source_size, special)
        self.target_vocabulary = _vocabulary(tokenizer, target_ids, target_size, special)
        source, target = _splitters(tokenizer)
        self._source, self._target = (
            LosslessSplitter(source, special),
            LosslessSplitter(target, special),
        )

    def split_source(self, text: str) -> list[str]:
        return self._source(text)

    def split_target(self, text: str) -> list[str]:
        return self._target(text)

    def join(self, pieces: Sequence[str]) -> str:
        return join_sentencepiece(pieces)


def _vocabulary(tokenizer: Any, ids: dict[str, int], size: int, special: set[str]) -> Vocabulary:
    named = {number: piece for piece, number in ids.items()}
    pieces = [named.get(number, f"<unused_{number}>") for number in range(size)]
    unwritten = [i for i, piece in enumerate(pieces) if piece in special or i not in named]
    return Vocabulary(pieces, ids[tokenizer.unk_token], ids[tokenizer.eos_token], unwritten)


def _splitters(tokenizer: Any) -> tuple[Callable[[str], list[str]], Callable[[str], list[str]]]:
    """The source's and the target's. Both give an unknown piece as its own text."""
    if hasattr(tokenizer, "spm_target"):  # Marian has a SentencePiece model for each side
        return (
            lambda text: tokenizer.spm_source.encode(text, out_type=str),
            lambda text: tokenizer.spm_target.encode(text, out_type=str),
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        return tokenizer.tokenize, tokenizer.tokenize
    backend, unk = tokenizer.backend_tokenizer, tokenizer.unk_token
    backend.no_truncation()
    backend.no_padding()

    def split(text: str) -> list[str]:
        encoding = backend.encode(text, add_special_tokens=False)
        pieces = encoding.tokens
        if unk in pieces:  # a BPE model, such as NLLB's, forgets what it could not read
            spans = zip(pieces, encoding.offsets, strict=True)
            return [text[a:b].strip() or unk if piece == unk else piece for piece, (a, b) in spans]
        return pieces

    return split, split
