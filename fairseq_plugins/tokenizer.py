"""A fairseq model's text processing: Moses, then BPE or SentencePiece."""

import io
import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import sentencepiece
from fairseq.data.encoders.moses_tokenizer import MosesTokenizer
from subword_nmt.apply_bpe import BPE

from paec_control.errors import PaecError
from paec_control.formats.lines import read_lines
from paec_control.text.oov.splitter import LosslessSplitter
from paec_control.text.vocabulary import Vocabulary, join_sentencepiece
from paec_control.types import ModelSpec

SUBWORD_FILE = "subwords"
TARGET_SUBWORD_FILE = "subwords.target"
"""It is there if the target has codes of its own."""
# BPE's mark on a piece that its word goes on from.
_CONTINUATION = re.compile(r"@@( |$)")


class FairseqTokenizer:
    """`folder` holds the BPE codes or the SentencePiece model, if the spec has either."""

    def __init__(
        self, spec: ModelSpec, folder: Path, source: Vocabulary, target: Vocabulary
    ) -> None:
        self.source_vocabulary, self.target_vocabulary = source, target
        self._moses: dict[str, Any] = {}
        if spec.options.get("tokenizer") == "moses":
            for side, language in (
                ("source", spec.source_language),
                ("target", spec.target_language),
            ):
                settings = Namespace(
                    source_lang=language,
                    target_lang=spec.target_language,
                    moses_no_dash_splits=spec.options.get("moses_no_dash_splits", False),
                    moses_no_escape=spec.options.get("moses_no_escape", False),
                )
                self._moses[side] = MosesTokenizer(settings)
        bpe = spec.options.get("bpe")
        self._scheme = bpe or _scheme_of(target)
        self._source: Callable[[str], list[str]] = self._refuse if self._scheme else str.split
        self._target: Callable[[str], list[str]] = self._source
        if bpe:
            self._source = self._target = load_subwords(bpe, folder / SUBWORD_FILE)
            if (folder / TARGET_SUBWORD_FILE).exists():
                self._target = load_subwords(bpe, folder / TARGET_SUBWORD_FILE)

    def split_source(self, text: str) -> list[str]:
        return self._source(self._moses["source"].encode(text) if self._moses else text)

    def split_target(self, text: str) -> list[str]:
        return self._target(self._moses["target"].encode(text) if self._moses else text)

    def join(self, pieces: Sequence[str]) -> str:
        if self._scheme == "sentencepiece":
            text = join_sentencepiece(pieces)
        else:
            text = _CONTINUATION.sub("", " ".join(pieces))
        return self._moses["target"].decode(text) if self._moses else text

    def _refuse(self, text: str) -> list[str]:
        flag = "--sentencepiece-model" if self._scheme == "sentencepiece" else "--bpe-codes"
        raise PaecError(f"this model reads subwords, so plain text needs a store built with {flag}")


def _scheme_of(vocabulary: Vocabulary) -> str | None:
    if any(piece.startswith("▁") for piece in vocabulary.pieces):
        return "sentencepiece"
    return "subword_nmt" if any(piece.endswith("@@") for piece in vocabulary.pieces) else None


def load_subwords(bpe: str, path: Path) -> Callable[[str], list[str]]:
    if bpe == "sentencepiece":
        processor = _processor(path)
        return LosslessSplitter(lambda text: processor.encode(text, out_type=str), ["<unk>"])
    version, merges = _read_codes(path)
    codes = BPE(io.StringIO("\n".join([version, *merges])))
    return lambda text: codes.segment_tokens(text.split())


def subword_pieces(bpe: str, path: Path) -> set[str]:
    """The pieces that it can make, as a dictionary writes them."""
    if bpe == "sentencepiece":
        processor = _processor(path)
        return set(processor.id_to_piece(list(range(len(processor)))))
    merged = [merge.replace(" ", "") for merge in _read_codes(path)[1]]
    # The oldest codes have no form of their own for the end of a word.
    return {piece.removesuffix("</w>") + mark for piece in merged for mark in ("", "@@")}


def _processor(path: Path) -> Any:
    try:
        return sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError) as error:
        raise PaecError(f"{path} is not a SentencePiece model") from error


def _read_codes(path: Path) -> tuple[str, list[str]]:
    """Their version, and the merges. fastBPE's are subword-nmt's with a count on each line."""
    version, merges = "#version: 0.1", []
    for number, line in enumerate(read_lines(path), 1):
        fields = line.strip(" ").split(" ")
        if number == 1 and line.startswith("#version:"):
            version = line
        elif len(fields) in (2, 3):
            version = "#version: 0.2" if len(fields) == 3 else version
            merges.append(" ".join(fields[:2]))
        elif line:
            raise PaecError(f"{path}, line {number}: expected BPE codes, two pieces a line")
    if not merges:
        raise PaecError(f"{path} holds no BPE codes")
    return version, merges
