"""Making what `fairseq-generate` needs to run a store's model on a text."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairseq_plugins.binarised import write_side
from fairseq_plugins.dictionaries import Renumbering, dictionary_name, load_dictionary
from fairseq_plugins.wrapped import save_checkpoint
from paec_control.errors import PaecError
from paec_control.models.host import LENGTH_FACTOR, LENGTH_OFFSET, PromptedHost
from paec_control.progress import log
from paec_control.store.manifest import MODEL_FILES
from paec_control.text.normal_forms import normalise
from paec_control.types import ModelSpec

_CHECKPOINT = "checkpoint.pt"
_MARKER = "made-by-paec-prepare"


def prepare_data(
    store: Path, spec: ModelSpec, host: Any, texts: list[tuple[Path, list[str]]], folder: Path
) -> list[str]:
    """Write the data into `folder`, and return the arguments of `fairseq-generate` that suit it.

    Args:
        texts: the path and lines of the source, and of the reference if there is one.
    """
    if (
        folder.exists()
        and not (folder / _MARKER).exists()
        and (folder.is_file() or any(folder.iterdir()))
    ):
        raise PaecError(f"{folder} exists and was not made by paec prepare; choose another folder")
    if isinstance(host, PromptedHost):
        raise PaecError(f"fairseq cannot run {spec.name}, a chat model; use paec translate")
    languages = spec.source_language, spec.target_language
    if languages[0] == languages[1]:
        raise PaecError(
            f"fairseq names its files by language, and {store} has {languages[0]} twice"
        )
    wrapped = spec.host == "transformers"
    tokenizer = host.tokenizer
    vocabularies = tokenizer.source_vocabulary, tokenizer.target_vocabulary
    splitters: list[Callable[[str], list[str]]] = [tokenizer.split_source, tokenizer.split_target]
    limits = host.max_source_length, host.max_target_length
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".paec-prepare-") as scratch:
        draft = Path(scratch)
        for side, language in enumerate(languages):
            if wrapped:
                renumbering = Renumbering(vocabularies[side], host.pad)
                dictionary, to_fairseq = renumbering.dictionary, renumbering.to_fairseq.tolist()
            else:
                dictionary = load_dictionary(store / MODEL_FILES / dictionary_name(language))
                to_fairseq = list(range(len(dictionary)))
            dictionary.save(str(draft / dictionary_name(language)))
            if side < len(texts):
                path, lines = texts[side]
                rows = [vocabularies[side].ids(splitters[side](normalise(line))) for line in lines]
                _check_lengths(path, rows, limits[side])
                if side and any(vocabularies[side].unk in row for row in rows):
                    log.warning(
                        "%s has characters that fairseq reads as <unk>, so its closing BLEU will "
                        "be off; score its D- lines with sacrebleu, or use paec evaluate",
                        path,
                    )
                prefix = draft / f"test.{'-'.join(languages)}.{language}"
                write_side(prefix, dictionary, ([to_fairseq[i] for i in row] for row in rows))
        if wrapped:
            save_checkpoint(spec, draft / _CHECKPOINT)
        _move_in(draft, folder)

    subwords = "sentencepiece" if wrapped else spec.options["bpe"]
    penalty = host.rules.length_penalty if wrapped else 1
    flags = {
        "--task": "knn_translation",
        "--knn-store": store,
        "--path": folder / _CHECKPOINT if wrapped else spec.name,
        "-s": languages[0],
        "-t": languages[1],
        "--batch-size": 32,
        "--max-len-a": LENGTH_FACTOR,
        "--max-len-b": LENGTH_OFFSET,
        "--lenpen": str(penalty) if penalty != 1 else None,
        "--post-process": subwords and subwords.replace("fastbpe", "subword_nmt"),
        "--tokenizer": spec.options.get("tokenizer"),
        "--scoring": "sacrebleu" if len(texts) > 1 else None,
    }
    return [str(folder), *(str(word) for flag in flags.items() if flag[1] for word in flag)]


def _check_lengths(path: Path, rows: list[list[int]], limit: int) -> None:
    for number, row in enumerate(rows, 1):
        if len(row) > limit:
            raise PaecError(
                f"{path}, line {number}: {len(row):,} tokens, and the model takes {limit:,}; "
                "fairseq does not split long lines, paec translate does"
            )


def _move_in(draft: Path, folder: Path) -> None:
    """The marker lists our files, so that a later run removes those and no others."""
    marker = folder / _MARKER
    for name in marker.read_text().split() if marker.exists() else []:
        (folder / Path(name).name).unlink(missing_ok=True)
    files = sorted(draft.iterdir())
    marker.write_text("".join(f"{file.name}\n" for file in files))
    for file in files:
        file.replace(folder / file.name)
