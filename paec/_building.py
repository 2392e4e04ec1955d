"""Building a store from Python."""

import itertools
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from paec._hosts import load_host, locate, require_fairseq
from paec_control.controllers.base import RetrievalSettings
from paec_control.errors import PaecError, require_decoded
from paec_control.formats.inputs import read_memory
from paec_control.formats.segment import Segment
from paec_control.store.building import finish_store, take_in
from paec_control.store.manifest import MODEL_FILES, ModelSpec
from paec_control.store.segments import SegmentDatabase
from paec_control.store.staging import staged_store

StrPath = str | os.PathLike[str]
FAIRSEQ_OPTIONS = (
    *("dictionaries", "tokenizer", "bpe", "bpe_codes", "sentencepiece_model"),
    *("moses_no_dash_splits", "moses_no_escape"),
)


def build_store(
    store: StrPath,
    memory: StrPath | Iterable[StrPath] | Iterable[tuple[str, str]],
    *,
    model: StrPath,
    source_language: str,
    target_language: str,
    overwrite: bool = False,
    encoding: str = "utf-8",
    split: str | None = None,
    key_layer: int = -1,
    index: str | None = None,
    k: int | None = None,
    mix_weight: float | None = None,
    temperature: float | None = None,
    precision: str = "float32",
    **model_options: Any,
) -> None:
    """Make a store from a translation memory, as `paec build` does.

    Args:
        store: the folder to make.
        memory: a path or a flat list of paths, as the command takes them, such as
            ["memory.en", "memory.de"]; or tuples of (source text, target text).
        model: a Hugging Face id or folder, or a fairseq checkpoint.
        split: which split of binarised data to read; "train" by default.
        key_layer: the decoder layer whose feed-forward input is the key.
        index: the default index; by default it follows the size of the store.
        k, mix_weight, temperature: fix these instead of fitting them.
        precision: "bfloat16" and "int8" make the keys sooner, and less exactly.
        model_options: `prefix` for T5; for fairseq, `dictionaries`, `tokenizer`, `bpe`,
            `bpe_codes`, `sentencepiece_model`, `moses_no_dash_splits` and `moses_no_escape`.

    Raises:
        PaecError: if an input, the model or an argument cannot be used. No store is left behind.
    """
    given: dict = {"k": k, "mix_weight": mix_weight, "temperature": temperature}
    fixed = {name: value for name, value in given.items() if value is not None}
    RetrievalSettings(**{"k": 1, "mix_weight": 1, "temperature": 1, "index": index, **fixed})
    fixed = {name: int(value) if name == "k" else float(value) for name, value in fixed.items()}
    languages = source_language, target_language
    for language in languages:
        if not re.fullmatch(r"[A-Za-z][\w-]*", language):
            raise PaecError(f"{language!r} is not a language code, such as en or pt-BR")
    name, host_name = locate(model)
    options = _checked_options(model_options, name, host_name)
    paths, segments = _sources(memory)
    data = [path for path in paths if path.is_dir()]
    if data and (host_name != "fairseq" or data != paths):
        raise PaecError(
            f"{data[0]} is a folder; a memory is text files, or binarised data for a fairseq model"
        )
    if split is not None and not data:
        raise PaecError("--split is for a folder of binarised fairseq data")
    if paths and not data:
        segments = read_memory(paths, languages, encoding)
    description = ", ".join(map(str, paths)) or "the memory"

    try:
        with (
            staged_store(Path(store), overwrite) as folder,
            closing(SegmentDatabase.create(folder)) as database,
        ):
            if not data:  # before the model loads, so that a faulty file is reported at once
                take_in(database, segments, description)
            if host_name == "fairseq":
                from fairseq_plugins.companions import collect

                checkpoint = Path(name.split(os.pathsep)[0])
                options = collect(checkpoint, languages, folder / MODEL_FILES, data, **options)
            spec = ModelSpec(name, host_name, *languages, key_layer, options)
            host = load_host(spec, folder, precision)
            if data:
                from fairseq_plugins.binarised import read_split

                parts = (read_split(d, split or "train", languages, host.tokenizer) for d in data)
                take_in(database, itertools.chain.from_iterable(parts), description)
            finish_store(folder, database, host, spec, index, fixed)
    except (OSError, sqlite3.OperationalError) as error:
        raise PaecError(f"cannot build {store}: {error}") from error


def _checked_options(options: dict[str, Any], name: str, host: str) -> dict[str, Any]:
    if unknown := options.keys() - {"prefix", *FAIRSEQ_OPTIONS}:
        raise TypeError(f"build_store() got an unexpected keyword argument {min(unknown)!r}")
    options = {key: value for key, value in options.items() if value not in (None, False)}
    if foreign := options.keys() - set(FAIRSEQ_OPTIONS if host == "fairseq" else ["prefix"]):
        kind = "fairseq checkpoint" if host == "fairseq" else "Hugging Face model"
        raise PaecError(f"--{min(foreign).replace('_', '-')} does not apply to {name}, a {kind}")
    if host == "fairseq":
        require_fairseq(f"the checkpoint {name}")
        for checkpoint in name.split(os.pathsep):
            if not Path(checkpoint).is_file():
                raise PaecError(f"there is no checkpoint at {checkpoint}")
    return options


def _sources(memory: Any) -> tuple[list[Path], Iterable[Segment]]:
    """Either paths, or segments that were given as tuples."""
    items = iter([memory] if isinstance(memory, str | os.PathLike) else memory)
    head = list(itertools.islice(items, 1))
    if head and isinstance(head[0], str | os.PathLike):
        paths = [*head, *items]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise PaecError("the memory must be all paths, or all (source, target) tuples")
        return [Path(path) for path in paths], ()
    return [], _from_tuples(itertools.chain(head, items))


def _from_tuples(pairs: Iterable[Any]) -> Iterator[Segment]:
    for number, pair in enumerate(pairs, 1):
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(text, str) for text in pair):
            raise PaecError(f"item {number} of the memory must be two strings, got {pair!r:.60}")
        if number == 1 and all(map(os.path.isfile, pair)):
            raise PaecError(f"a tuple is two texts; give files as a flat list, {list(pair)}")
        require_decoded(f"item {number} of the memory", "".join(pair))
        yield Segment(pair[0], pair[1], "the memory", number)
