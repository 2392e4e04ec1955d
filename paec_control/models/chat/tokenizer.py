"""A chat model's tokenizer behind PAEC's `Tokenizer` protocol. No text yields a control token."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import tokenizers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from paec_control.text.vocabulary import Vocabulary

MARKER = re.compile(r"<<?[^<>\s]+>>?|\[/?[A-Za-z_]+\]")
"""What templates set turns apart with: <|im_end|>, <start_of_turn>, [/INST], <<SYS>>."""
_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")
_UNDECODED = re.compile("[\udc80-\udcff]")  # a byte that is no whole character, as Python keeps it
_SPACE = "▁"


class ChatTokenizer:
    """Pieces are spelled as SentencePiece spells them, also those of a byte-level vocabulary.

    Args:
        size: the rows of the model's output layer, which may be padded.
        eos: the token that closes a turn.
        markers: those of the chat template, which need not be tokens.
    """

    def __init__(self, tokenizer: Any, size: int, eos: int, markers: Iterable[str]) -> None:
        content = json.loads(tokenizer.backend_tokenizer.to_str())
        controls = control_tokens(tokenizer)
        is_byte_level = "ByteLevel" in json.dumps([content["pre_tokenizer"], content["decoder"]])
        byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
        named = {number: piece for piece, number in tokenizer.get_vocab().items()}
        literal = {*controls, *(each["id"] for each in content["added_tokens"])}
        pieces = [named.get(number, f"<unused_{number}>") for number in range(size)]
        for number, piece in enumerate(pieces):
            if is_byte_level and number not in literal and byte_of.keys() >= set(piece):
                pieces[number] = _spelled(bytes(map(byte_of.__getitem__, piece)))
        special = [n for n in range(size) if n in controls or n not in named]
        # Most need no <unk>, so any token that is never written can stand for it.
        unk = next(n for n in (tokenizer.unk_token_id, *special) if n not in (None, eos))
        self.source_vocabulary = self.target_vocabulary = Vocabulary(pieces, unk, eos, special)

        content |= {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
        for stage in ("normalizer", "pre_tokenizer"):
            content[stage] = _without_prefix_space(content[stage])
        self._plain = tokenizers.Tokenizer.from_str(json.dumps(content))
        self._markers = {text for text in (*controls.values(), *markers) if text}
        others = (re.escape(text) for text in self._markers if not MARKER.fullmatch(text))
        self._marker = re.compile("|".join([MARKER.pattern, *sorted(others)]))

    def split_source(self, text: str) -> list[str]:
        """With the space that follows its label in the prompt."""
        text, parts, end = f" {text}" if text else "", [], 0
        for found in self._marker.finditer(text):
            if any(marker in found[0] for marker in self._markers):  # a character at a time
                parts += [text[end : found.start()], *found[0]]
                end = found.end()
        return [piece for part in (*parts, text[end:]) for piece in self._pieces(part)]

    split_target = split_source

    def join(self, pieces: Sequence[str]) -> str:
        spaced = (piece.replace(_SPACE, " ").encode() for piece in pieces)
        data = b"".join(_BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), p) for p in spaced)
        return " ".join(data.decode(errors="ignore").split())

    def _pieces(self, text: str) -> list[str]:
        vocabulary, encoding = self.target_vocabulary, self._plain.encode(text)
        return [
            text[start:end] if number in vocabulary.special else vocabulary.pieces[number]
            for number, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
        ]


def control_tokens(tokenizer: Any) -> dict[int, str]:
    """Some, such as Qwen's <think>, are not declared special."""
    added = tokenizer.added_tokens_decoder.items()
    found = {n: t.content for n, t in added if t.special or MARKER.fullmatch(t.content)}
    return found | dict(zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True))


def _spelled(data: bytes) -> str:
    text = data.decode(errors="surrogateescape").replace(_SPACE, "<0xE2><0x96><0x81>")
    return _UNDECODED.sub(lambda byte: f"<0x{ord(byte[0]) & 0xFF:02X}>", text).replace(" ", _SPACE)


def _without_prefix_space(stage: Any) -> Any:
    """A text goes in the middle of a prompt, where no space is added before it."""
    if isinstance(stage, list):
        return [kept for part in stage if (kept := _without_prefix_space(part)) is not None]
    if not isinstance(stage, dict):
        return stage
    if stage.get("type") == "Prepend":
        return None
    off = {"add_prefix_space": False, "prepend_scheme": "never"}
    return {name: off.get(name, _without_prefix_space(value)) for name, value in stage.items()}
