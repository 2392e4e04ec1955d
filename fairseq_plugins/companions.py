"""Finding the files that go with a checkpoint, and copying them into the store."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq_plugins.dictionaries import dictionary_name, load_dictionary, vocabulary_of
from fairseq_plugins.subword_files import find_subword_files
from fairseq_plugins.tokenizer import SUBWORD_FILE, TARGET_SUBWORD_FILE
from paec_control.errors import PaecError
from paec_control.progress import log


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
    vocabularies = []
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
        vocabularies.append(vocabulary_of(load_dictionary(found)))
        shutil.copyfile(found, destination / name)

    if tokenizer not in (None, "moses", "none"):
        raise PaecError(f"unknown tokenizer {tokenizer!r}; choose moses or none")
    files = find_subword_files(
        checkpoint.parent, languages, vocabularies, bpe, bpe_codes, sentencepiece_model, not data
    )
    bpe = files.scheme if files else None
    if files:
        shutil.copyfile(files.source, destination / SUBWORD_FILE)
        if files.target != files.source:
            shutil.copyfile(files.target, destination / TARGET_SUBWORD_FILE)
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
