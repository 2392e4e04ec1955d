"""Building a store from Python: from a memory, or from another store."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paec._hosts import load_host, locate, require_fairseq
from paec._memories import Memory, MemoryLike, StrPath
from paec_control.building import begin_store, finish_store
from paec_control.carryover import begin_rebuild, carry_database, carry_files
from paec_control.cluster.connection import check_ray_options, connected
from paec_control.decoding.controller import RetrievalSettings
from paec_control.errors import PaecError
from paec_control.languages import is_language_code
from paec_control.models.host import Host
from paec_control.progress import counted, log
from paec_control.store.additions import add_to_build
from paec_control.store.backfill import Keyer, announce_estimate, local_keyer
from paec_control.store.input_files import require_safe_output
from paec_control.store.intake import Delivery, Intake
from paec_control.store.manifest import MODEL_FILES
from paec_control.store.segments import SegmentDatabase
from paec_control.store.staging import StagingArea, staged_store
from paec_control.types import ModelSpec

FAIRSEQ_OPTIONS = (
    "dictionaries",
    "tokenizer",
    "bpe",
    "bpe_codes",
    "sentencepiece_model",
    "moses_no_dash_splits",
    "moses_no_escape",
)
_FAULTY_ROWS_SHOWN = 20


def build_store(
    store: StrPath,
    memory: MemoryLike,
    *,
    model: StrPath,
    source_language: str,
    target_language: str,
    overwrite: bool = False,
    fresh: bool = False,
    encoding: str = "utf-8",
    split: str | None = None,
    **options: Any,
) -> None:
    """Make a store from a translation memory, as `paec build` does. A stopped build goes on.

    Args:
        store: the folder to make.
        memory: a path or a flat list of paths, as the command takes them, such as
            ["memory.en", "memory.de"]; or tuples of (source text, target text).
        model: a Hugging Face id or folder, or a fairseq checkpoint.
        overwrite: replace a store that is there. What was added to it or removed from it carries
            over, with its history, unless `fresh` is true.
        split: which split of binarised data to read; "train" by default.
        options: any of these.
            key_layer: the decoder layer whose feed-forward input is the key.
            index: the default index; by default it follows the size of the store.
            memory_budget: gigabytes. The index is shaped to take at most half.
            k, mix_weight, temperature: fix these instead of fitting them.
            precision: "bfloat16" and "int8" make the keys sooner, and less exactly.
            device: "auto", "cpu", "cuda" or "cuda:N".
            ray_address, ray_workers: make the keys on that cluster, with so many workers.
            For T5, `prefix`. For fairseq, `dictionaries`, `tokenizer`, `bpe`, `bpe_codes`,
            `sentencepiece_model`, `moses_no_dash_splits` and `moses_no_escape`.

    Raises:
        PaecError: if an input, the model or an argument cannot be used. No store is left behind.
    """
    languages = source_language, target_language
    for language in languages:
        if not is_language_code(language):
            raise PaecError(f"{language!r} is not a language code, such as en or pt-BR")
    plan, given = _Plan.of(model, languages, **options), Memory(memory, "the memory")
    data = [path for path in given.paths if path.is_dir()]
    if data and (plan.host != "fairseq" or data != given.paths):
        raise PaecError(
            f"{data[0]} is a folder; a memory is files, or binarised data for a fairseq model"
        )
    if split is not None and not data:
        raise PaecError("--split is for a folder of binarised fairseq data")
    if fresh and not overwrite:
        raise PaecError("--fresh is for --overwrite")
    path, deliveries = Path(store), [] if data else given.deliveries(languages, encoding)

    with _intake(path, overwrite) as (staging, database):
        carries = not fresh and begin_rebuild(path, database, languages)
        if not data:  # before the model loads, so that a faulty file is reported at once
            _take_in(Intake(database, deliveries, str(given), given.paths), path)
        spec, host = plan.load(database.folder, data)
        if data:
            from fairseq_plugins.binarised import read_split

            parts = (read_split(each, split or "train", languages, host.tokenizer) for each in data)
            _take_in(Intake(database, map(Delivery, parts), str(given), data), path)
        plan.carry_out(staging, database, spec, host)
        if carries:
            carry_files(path, staging.work)


def rekey_store(
    store: StrPath, *, model: StrPath, output: StrPath | None = None, **options: Any
) -> None:
    """Make a store's keys again with another model, as `paec rekey` does.

    The store is replaced once the new one is whole, unless `output` names another folder for it.
    `options` are those of `build_store`.
    """
    path = Path(store)
    in_place = output is None or Path(output).resolve() == path.resolve()
    with closing(SegmentDatabase.open(path)) as old:
        manifest = old.manifest()
    if output is not None and not in_place:
        require_safe_output(Path(output), path)
    kept = {"index": manifest.default_index, "memory_budget": manifest.memory_budget}
    given = {name: value for name, value in options.items() if value is not None}
    plan = _Plan.of(model, manifest.model.languages, **kept | given)
    with _intake(Path(output or store), overwrite=in_place) as (staging, database):
        with closing(SegmentDatabase.open(path)) as old:  # as it is now that writers wait
            carry_database(old, database)
        plan.carry_out(staging, database, *plan.load(database.folder))
        carry_files(path, staging.work)


@contextmanager
def _intake(store: Path, overwrite: bool) -> Iterator[tuple[StagingArea, SegmentDatabase]]:
    try:
        with (
            staged_store(store, overwrite) as staging,
            closing(SegmentDatabase.create(staging.intake)) as database,
        ):
            yield staging, database
    except OSError as error:
        raise PaecError(f"cannot build {store}: {error}") from error


def _take_in(intake: Intake, store: Path) -> None:
    is_rebuild = intake.database.has_manifest()
    report = add_to_build(intake, store)
    report.warn_of("conflict", "refused")
    report.warn_of("faulty", most=_FAULTY_ROWS_SHOWN)
    counts = report.counts
    if is_rebuild:
        notes = {
            "Took in %s that the old store lacks": counts["added"],
            "Dropped %s that the files no longer have": counts["pruned"],
            "Left out %s superseded by later work": counts["outdated"] + counts["conflicts"],
            "Left out %s removed earlier": counts["removed_before"],
            "Carried over %s from corrections and added files": _added_later(intake.database),
        }
    else:
        notes = {
            "Left out %s that an earlier file has": counts["unchanged"],
            "Left out %s that another file supersedes": counts["replaced"] + counts["outdated"],
        }
    for note, count in notes.items():
        if count:
            log.info(note, counted(count, "segment"))


def _added_later(database: SegmentDatabase) -> int:
    return database.value(
        """SELECT count(*) FROM history WHERE segment IS NOT NULL
        AND (file IS NULL OR file IN (SELECT id FROM files WHERE NOT built))"""
    )


@dataclass(frozen=True)
class _Plan:
    """How a store is to be keyed."""

    name: str
    host: str
    languages: tuple[str, str]
    model_options: dict[str, Any]
    fixed: dict[str, float] = field(default_factory=dict)
    key_layer: int = -1
    index: str | None = None
    memory_budget: float | None = None
    precision: str = "float32"
    device: str = "auto"
    ray_address: str | None = None
    ray_workers: int | None = None

    @classmethod
    def of(cls, model: StrPath, languages: tuple[str, str], **options: Any) -> "_Plan":
        def take(*names: str) -> dict[str, Any]:
            return {n: value for n in names if (value := options.pop(n, None)) is not None}

        fixed, shape = take("k", "mix_weight", "temperature"), take("index", "memory_budget")
        RetrievalSettings(**{"k": 1, "mix_weight": 1, "temperature": 1, **shape, **fixed})
        fixed = {name: int(value) if name == "k" else float(value) for name, value in fixed.items()}
        own = take("key_layer", "precision", "device", "ray_address", "ray_workers")
        check_ray_options(own.get("ray_address"), own.get("ray_workers"))
        name, host = locate(model)
        return cls(name, host, languages, _checked(options, name, host), fixed, **shape, **own)

    def load(self, folder: Path, data: Sequence[Path] = ()) -> tuple[ModelSpec, Host]:
        options = self.model_options
        if self.host == "fairseq":
            from fairseq_plugins.companions import collect

            checkpoint = Path(self.name.split(os.pathsep)[0])
            options = collect(checkpoint, self.languages, folder / MODEL_FILES, data, **options)
        spec = ModelSpec(self.name, self.host, *self.languages, self.key_layer, options)
        return spec, load_host(spec, folder, self.precision, self.device)

    def carry_out(
        self, staging: StagingArea, intake: SegmentDatabase, spec: ModelSpec, host: Host
    ) -> None:
        digest = begin_store(intake, host, spec, self.index, self.memory_budget)
        intake.close()
        if staging.resume(f"{digest} {self.precision}"):
            log.info("Going on with the build that was stopped")
        with closing(SegmentDatabase.open(staging.work)) as database, ExitStack() as stack:
            keyer: Keyer = local_keyer(host)
            if self.ray_address is not None:
                stack.enter_context(connected(self.ray_address))
                from paec_control.cluster.keyers import RayKeyer

                load = functools.partial(
                    load_host, spec, staging.work, self.precision, self.device.partition(":")[0]
                )
                use_gpus = self.device != "cpu" and self.precision != "int8"
                keyer = RayKeyer(load, host.fingerprint, self.ray_workers, use_gpus)
            announce_estimate(database, host, getattr(keyer, "workers", 1))
            finish_store(database, host, keyer, self.fixed)


def _checked(options: dict[str, Any], name: str, host: str) -> dict[str, Any]:
    if unknown := options.keys() - {"prefix", *FAIRSEQ_OPTIONS}:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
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
