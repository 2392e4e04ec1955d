"""Finding the files that go with a checkpoint, and copying them into the store."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq_plugins.dictionaries import dictionary_name, load_dictionary
from fairseq_plugins.tokenizer import SUBWORD_FILE, load_subwords
from paec_control.errors import PaecError
from paec_control.progress import log

# The names that fairseq's released models use.
_KNOWN_FILES = {
    "bpecodes": "fastbpe",
    "code": "subword_nmt",
    "sentencepiece.bpe.model": "sentencepiece",
}


def collect(
    checkpoint: Path,
    languages: tuple[str, str],
    destination: Path,
    data: Sequence[Path] = (),
    *,
    dictionaries: str | Path | None = None,
    tokenizer: str | None = None,
    bpe: str | None = None,
    bpe_codes: str | Path | None = None,
    sentencepiece_model: str | Path | None = None,
    moses_no_dash_splits: bool = False,
    moses_no_escape: bool = False,
) -> dict[str, Any]:
    """Fill `destination`, and return the options of the model's spec.

    Args:
        data: folders of binarised data, which may hold the dictionaries.
    """
    destination.mkdir()
    folders = [Path(dictionaries)] if dictionaries else [*data, checkpoint.parent]
    for language in languages:
        name = dictionary_name(language)
        found = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if found is None:
            present = sorted(
                {file.name for folder in folders for file in folder.glob("dict.*.txt")}
            )
            hint = (
                f"only {', '.join(present)}" if present else "name its folder with --dictionaries"
            )
            raise PaecError(f"there is no {name} in {' or '.join(map(str, folders))}; {hint}")
        load_dictionary(found)
        shutil.copyfile(found, destination / name)

    if tokenizer not in (None, "moses", "none"):
        raise PaecError(f"unknown tokenizer {tokenizer!r}; choose moses or none")
    bpe, file = _subword_file(checkpoint.parent, bpe, bpe_codes, sentencepiece_model)
    if bpe and file:
        load_subwords(bpe, file)
        shutil.copyfile(file, destination / SUBWORD_FILE)
    if tokenizer is None and bpe in ("fastbpe", "subword_nmt"):
        log.info("Tokenising with Moses before BPE; --tokenizer none switches that off")
        tokenizer = "moses"
    if (moses_no_dash_splits or moses_no_escape) and tokenizer != "moses":
        raise PaecError("--moses-no-dash-splits and --moses-no-escape need --tokenizer moses")
    return {
        "tokenizer": "moses" if tokenizer == "moses" else None,
        "bpe": bpe,
        "moses_no_dash_splits": moses_no_dash_splits,
        "moses_no_escape": moses_no_escape,
    }


def _subword_file(
    folder: Path, bpe: str | None, codes: str | Path | None, model: str | Path | None
) -> tuple[str | None, Path | None]:
    if bpe not in (None, *_KNOWN_FILES.values()):
        raise PaecError(f"unknown bpe {bpe!r}; choose {', '.join(_KNOWN_FILES.values())}")
    if model and (codes or bpe not in (None, "sentencepiece")):
        raise PaecError("--sentencepiece-model does not go with --bpe-codes or another --bpe")
    if model:
        return "sentencepiece", Path(model)
    if codes and bpe != "sentencepiece":
        return bpe or "subword_nmt", Path(codes)
    for name, kind in _KNOWN_FILES.items():
        suits = bpe is None or (bpe == "sentencepiece") == (kind == "sentencepiece")
        if suits and not codes and (folder / name).is_file():
            log.info("Using %s to split words", folder / name)
            return bpe or kind, folder / name
    if bpe:
        flag = "--sentencepiece-model" if bpe == "sentencepiece" else "--bpe-codes"
        raise PaecError(f"--bpe {bpe} needs {flag}")
    return None, None
