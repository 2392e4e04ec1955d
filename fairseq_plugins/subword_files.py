"""Which BPE codes or SentencePiece model belong to each side of a checkpoint.

A side's dictionary was counted on text that its codes had split, so they can make nearly all of it.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from fairseq_plugins.tokenizer import subword_pieces
from paec_control.errors import PaecError
from paec_control.progress import log
from paec_control.text.vocabulary import Vocabulary

SCHEMES = "fastbpe", "subword_nmt", "sentencepiece"
# As fairseq's released models name them, and as people name one for each language.
_CODES = "bpecodes", "code", "bpecodes.*", "code.*", "codes.*", "*.code", "*.codes"
_MODELS = "sentencepiece.bpe.model", "sentencepiece.*.model", "spm.*.model"
_LEAST_FIT = 0.7


class SubwordFiles(NamedTuple):
    scheme: str
    source: Path
    target: Path


def find_subword_files(
    folder: Path,
    languages: tuple[str, str],
    vocabularies: list[Vocabulary],
    bpe: str | None,
    codes: str | Path | None,
    model: str | Path | None,
    required: bool = True,
) -> SubwordFiles | None:
    """`codes` and `model` name one file, or the source's and the target's as a:b.

    Args:
        required: whether files in `folder` that do not fit are an error. If not, none is used.
    """
    if bpe not in (None, *SCHEMES):
        raise PaecError(f"unknown bpe {bpe!r}; choose {', '.join(SCHEMES)}")
    if model and (codes or bpe not in (None, "sentencepiece")):
        raise PaecError("--sentencepiece-model does not go with --bpe-codes or another --bpe")
    if given := model or (codes if bpe != "sentencepiece" else None):
        paths = [Path(name) for name in os.fspath(given).split(os.pathsep)]
        if len(paths) > 2:
            raise PaecError(f"{given} names {len(paths)} files; give one, or one for each side")
        scheme = "sentencepiece" if model else bpe or "subword_nmt"
        found = SubwordFiles(scheme, paths[0], paths[-1])
    elif beside := None if codes else _beside(folder, languages, vocabularies, bpe):
        found = beside
    elif bpe:
        raise PaecError(f"--bpe {bpe} needs {_flag(bpe)}")
    else:
        return None
    if misfit := _misfit(found, languages, vocabularies):
        if given or required:
            raise PaecError(misfit)
        log.warning("Plain text cannot be translated with this store: %s", misfit)
        return None
    if not given:
        log.info("Using %s to split words", " and ".join(map(str, dict.fromkeys(found[1:]))))
    return found


def _beside(
    folder: Path, languages: tuple[str, str], vocabularies: list[Vocabulary], bpe: str | None
) -> SubwordFiles | None:
    for scheme, patterns in (("subword_nmt", _CODES), ("sentencepiece", _MODELS)):
        if bpe and (bpe == "sentencepiece") != (scheme == "sentencepiece"):
            continue
        paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
        if made := {path: pieces for path in paths if (pieces := _readable(scheme, path))}:
            source, target = map(_best, [made] * 2, languages, vocabularies)
            is_fast = source.name == "bpecodes" or "fastbpe" in source.name
            return SubwordFiles(bpe or ("fastbpe" if is_fast else scheme), source, target)
    return None


def _readable(scheme: str, path: Path) -> set[str]:
    """A file such as code.py only looks like codes. One with fairseq's own name must be."""
    try:
        return subword_pieces(scheme, path) if path.is_file() else set()
    except PaecError:
        if path.name in (*_CODES, *_MODELS):
            raise
        return set()


def _best(made: dict[Path, set[str]], language: str, vocabulary: Vocabulary) -> Path:
    """With one dictionary for both sides, only a file's name tells whose it is."""

    def merit(path: Path) -> float:
        is_named = language.lower() in re.findall("[a-z]+", path.name.lower())
        return _fit(made[path], vocabulary) + is_named / 4

    return max(made, key=merit)


def _misfit(
    found: SubwordFiles, languages: tuple[str, str], vocabularies: list[Vocabulary]
) -> str | None:
    made = [subword_pieces(found.scheme, path) for path in found[1:]]
    if vocabularies[0].pieces == vocabularies[1].pieces:
        made = [made[0] | made[1]] * 2
    for path, pieces, language, vocabulary in zip(
        (found.source, found.target), made, languages, vocabularies, strict=True
    ):
        if (fit := _fit(pieces, vocabulary)) < _LEAST_FIT:
            return (
                f"{path} makes only {fit:.0%} of the pieces in dict.{language}.txt, so it is not "
                "what the model was trained with; name the right file, or one for each side, with "
                f"{_flag(found.scheme)} SOURCE{os.pathsep}TARGET"
            )
    return None


def _fit(made: set[str], vocabulary: Vocabulary) -> float:
    """Single characters need no code, and fairseq pads a dictionary with made-up words."""
    pieces = (p for p in vocabulary.printable() if not p.startswith("madeupword"))
    joined = [piece for piece in pieces if len(piece.removesuffix("@@")) > 1]
    return sum(piece in made for piece in joined) / len(joined) if joined else 1.0


def _flag(scheme: str) -> str:
    return "--sentencepiece-model" if scheme == "sentencepiece" else "--bpe-codes"
