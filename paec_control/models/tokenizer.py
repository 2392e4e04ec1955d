"""A Hugging Face tokenizer as plain data, and that data behind PAEC's `Tokenizer` protocol."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import sentencepiece
import tokenizers

from paec_control.text.oov.splitter import LosslessSplitter
from paec_control.text.vocabulary import Vocabulary, join_sentencepiece

Splitter = Callable[[str], list[str]]


@dataclass
class TokenizerData:
    ids: list[dict[str, int]]
    """The source's, and then the target's if they differ."""
    special: list[str]
    unk: str
    eos: str
    tags: dict[str, int]
    """By their language codes."""
    frames: dict[str, list[list[int]]]
    """For each of `tags`, the tokens before and after a source in that language."""
    target_tags: list[str]
    """Marian's, such as >>de<<."""
    languages: list[str | None]
    """The source and target language that Marian declares."""
    is_sentencepiece: bool
    splitters: list[bytes]
    """As with `ids`. SentencePiece models, or else a tokenizer.json."""
    foreign: Splitter | None = None
    """In place of `splitters`, for a tokenizer that only transformers can run."""

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        """From transformers' tokenizer."""
        separate = getattr(tokenizer, "separate_vocabs", False)
        target_tags = list(getattr(tokenizer, "supported_language_codes", ()))
        special = {*tokenizer.all_special_tokens, *target_tags}
        special |= {*getattr(tokenizer, "lang_token_to_id", ())}
        tags, frames = _language_tags(tokenizer), {}
        for code in tags if hasattr(tokenizer, "suffix_tokens") else ():
            tokenizer.src_lang = code
            frames[code] = [list(tokenizer.prefix_tokens), list(tokenizer.suffix_tokens)]
        splitters = _saved_splitters(tokenizer, special)
        return cls(
            ids=[tokenizer.get_vocab(), *([tokenizer.target_encoder] if separate else [])],
            special=sorted(special),
            unk=tokenizer.unk_token,
            eos=tokenizer.eos_token,
            tags=tags,
            frames=frames,
            target_tags=target_tags,
            languages=[vars(tokenizer).get(side) for side in ("source_lang", "target_lang")],
            is_sentencepiece=not hasattr(tokenizer, "backend_tokenizer"),
            splitters=splitters,
            foreign=None if splitters else tokenizer.tokenize,
        )

    @functools.cached_property
    def split(self) -> list[Splitter]:
        """As with `ids`. Each gives an unknown piece as its own text."""
        if self.foreign:
            return [self.foreign]
        if self.is_sentencepiece:
            models = (sentencepiece.SentencePieceProcessor(model_proto=m) for m in self.splitters)
            return [functools.partial(model.encode, out_type=str) for model in models]
        backend = tokenizers.Tokenizer.from_buffer(self.splitters[0])
        backend.no_truncation()
        backend.no_padding()
        return [functools.partial(_split_with, backend, self.unk)]

    def source_ids(self, pieces: Sequence[str]) -> list[int]:
        """Of special pieces too."""
        return [self.ids[0].get(piece, self.ids[0][self.unk]) for piece in pieces]


class HuggingFaceTokenizer:
    """Every supported family uses SentencePiece pieces.

    Args:
        source_size, target_size: the rows of the model's embeddings, which may be padded.
    """

    def __init__(self, data: TokenizerData, source_size: int, target_size: int) -> None:
        self.source_vocabulary = _vocabulary(data, data.ids[0], source_size)
        self.target_vocabulary = _vocabulary(data, data.ids[-1], target_size)
        self._source = LosslessSplitter(data.split[0], data.special)
        self._target = LosslessSplitter(data.split[-1], data.special)

    def split_source(self, text: str) -> list[str]:
        return self._source(text)

    def split_target(self, text: str) -> list[str]:
        return self._target(text)

    def join(self, pieces: Sequence[str]) -> str:
        return join_sentencepiece(pieces)


def _vocabulary(data: TokenizerData, ids: dict[str, int], size: int) -> Vocabulary:
    named, special = {number: piece for piece, number in ids.items()}, set(data.special)
    pieces = [named.get(number, f"<unused_{number}>") for number in range(size)]
    unwritten = [i for i, piece in enumerate(pieces) if piece in special or i not in named]
    return Vocabulary(pieces, ids[data.unk], ids[data.eos], unwritten)


def _language_tags(tokenizer: Any) -> dict[str, int]:
    return getattr(tokenizer, "lang_code_to_id", None) or {
        piece: tokenizer.convert_tokens_to_ids(piece)
        for piece in tokenizer.all_special_tokens
        # Such as de_DE or deu_Latn.
        if re.fullmatch(r"[a-z]{2,3}_[A-Za-z]{2,4}", piece)
    }


def _saved_splitters(tokenizer: Any, special: set[str]) -> list[bytes]:
    if hasattr(tokenizer, "spm_target"):  # Marian has a SentencePiece model for each side
        return [m.serialized_model_proto() for m in (tokenizer.spm_source, tokenizer.spm_target)]
    if hasattr(tokenizer, "backend_tokenizer"):
        return [tokenizer.backend_tokenizer.to_str().encode()]
    # transformers cuts out added tokens before SentencePiece runs. No text holds a special one.
    if hasattr(tokenizer, "sp_model") and special.issuperset(tokenizer.get_added_vocab()):
        return [tokenizer.sp_model.serialized_model_proto()]
    return []


def _split_with(backend: tokenizers.Tokenizer, unk: str, text: str) -> list[str]:
    encoding = backend.encode(text, add_special_tokens=False)
    pieces = encoding.tokens
    if unk in pieces:  # a BPE model, such as NLLB's, forgets what it could not read
        spans = zip(pieces, encoding.offsets, strict=True)
        return [text[a:b].strip() or unk if piece == unk else piece for piece, (a, b) in spans]
    return pieces
