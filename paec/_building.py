"""Building a store from Python: from a memory, or from another store."""

import functools
import gc
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paec._hosts import host_of, load_host, locate, model_of, require_fairseq
from paec._memories import Memory, MemoryLike, StrPath
from paec_control.building import (
    begin_store,
    digest_of,
    finish_store,
    index_text,
    ready_controllers,
)
from paec_control.carryover import begin_rebuild, carry_database, carry_files
from paec_control.cluster.connection import check_ray_options, connected
from paec_control.controllers.prompt import load_trial
from paec_control.controllers.prompt_trial import try_retrieval
from paec_control.controllers.training import sole_trainer
from paec_control.decoding.controller import RetrievalSettings
from paec_control.errors import PaecError
from paec_control.languages import is_language_code
from paec_control.models.host import Host, PromptedHost
from paec_control.pipeline.fitness import require_fit
from paec_control.progress import counted, log
from paec_control.store.additions import add_to_build
from paec_control.store.backfill import Keyer, announce_estimate, fill_keys, local_keyer
from paec_control.store.input_files import is_built_from, require_safe_output
from paec_control.store.intake import Delivery, Intake
from paec_control.store.manifest import MODEL_FILES
from paec_control.store.precision import quickest_host
from paec_control.store.segments import SegmentDatabase
from paec_control.store.staging import StagingArea, staged_store
from paec_control.store.store import Store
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
    memory: MemoryLike | None = None,
    *,
    model: StrPath | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    lazy: bool = False,
    overwrite: bool = False,
    fresh: bool = False,
    encoding: str = "utf-8",
    split: str | None = None,
    **options: Any,
) -> None:
    """Make a store from a translation memory, as `paec build` does. A stopped build goes on.

    With no `memory`, or with the files that it was built from, it finishes a lazy store.

    Args:
        store: the folder to make.
        memory: a path or a flat list of paths, as the command takes them, such as
            ["memory.en", "memory.de"]; or tuples of (source text, target text).
        model: a Hugging Face id or folder, or a fairseq checkpoint.
        lazy: compute no keys and fit nothing. Each job then keys the segments that can help it.
        overwrite: replace a store that is there. What was added to it or removed from it carries
            over, with its history, unless `fresh` is true.
        split: which split of binarised data to read; "train" by default.
        options: any of these.
            key_layer: the decoder layer whose feed-forward input is the key.
            index: the default index; by default it follows the size of the store.
            memory_budget: gigabytes. The index is shaped to take at most half.
            k, mix_weight, temperature: fix these instead of fitting them.
            precision: "bfloat16" and "int8" make the keys sooner, and less exactly. The default,
                "auto", takes one if the processor has it and a sample keeps its neighbours.
            device: "auto", "cpu", "cuda" or "cuda:N".
            ray_address, ray_workers: make the keys on that cluster, with so many workers.
            skip_model_check: build even if the model seems unable to translate the memory.
            For T5 and chat models, `prefix`. For fairseq, `dictionaries`, `tokenizer`, `bpe`,
            `bpe_codes`, `sentencepiece_model`, `moses_no_dash_splits` and `moses_no_escape`.

    Raises:
        PaecError: if an input, the model or an argument cannot be used. No store is left behind.
    """
    path = Path(store)
    if memory is None:
        if lazy or overwrite or fresh or split or source_language or target_language:
            raise PaecError("give the memory's files, or only the lazy store to finish")
        _finish(path, model, options)
        return
    if model is None or source_language is None or target_language is None:
        raise PaecError("a build needs a model, a source language and a target language")
    languages = source_language, target_language
    for language in languages:
        if not is_language_code(language):
            raise PaecError(f"{language!r} is not a language code, such as en or pt-BR")
    plan, given = _Plan.of(model, languages, lazy=lazy, **options), Memory(memory, "the memory")
    data = [path for path in given.paths if path.is_dir()]
    if data and (plan.host != "fairseq" or data != given.paths):
        raise PaecError(
            f"{data[0]} is a folder; a memory is files, or binarised data for a fairseq model"
        )
    if split is not None and not data:
        raise PaecError("--split is for a folder of binarised fairseq data")
    if fresh and not overwrite:
        raise PaecError("--fresh is for --overwrite")
    deliveries = [] if data else given.deliveries(languages, encoding)
    if not (lazy or overwrite or data) and _is_lazy_store_of(path, given.paths, languages):
        _finish(path, model, options, lambda own: Intake(own, deliveries, str(given), given.paths))
        return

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
        del host  # so that it and the text's indexes are not in memory together
        plan.index(staging)
        if carries:
            carry_files(path, staging.work)


def rekey_store(
    store: StrPath, *, model: StrPath, output: StrPath | None = None, **options: Any
) -> None:
    """Make a store's keys again with another model, as `paec rekey` does.

    The store is replaced once the new one is whole, unless `output` names another folder for it.
    `options` are those of `build_store`. A lazy store stays lazy.
    """
    path = Path(store)
    in_place = output is None or Path(output).resolve() == path.resolve()
    with closing(SegmentDatabase.open(path)) as old:
        manifest = old.manifest()
    if output is not None and not in_place:
        require_safe_output(Path(output), path)
    kept: dict[str, Any] = {
        "index": manifest.default_index,
        "memory_budget": manifest.memory_budget,
    }
    kept |= {"lazy": manifest.lazy}
    given = {name: value for name, value in options.items() if value is not None}
    plan = _Plan.of(model, manifest.model.languages, **kept | given)
    with _intake(Path(output or store), overwrite=in_place) as (staging, database):
        with closing(SegmentDatabase.open(path)) as old:  # as it is now that writers wait
            carry_database(old, database)
        plan.carry_out(staging, database, *plan.load(database.folder))
        plan.index(staging)
        carry_files(path, staging.work)


def _is_lazy_store_of(store: Path, files: Sequence[Path], languages: tuple[str, str]) -> bool:
    try:
        with closing(SegmentDatabase.open(store)) as database:
            manifest = database.manifest()
            is_ours = manifest.lazy and manifest.model.languages == languages
            # A chat model's store is meant to stay lazy.
            return is_ours and not load_trial(store) and is_built_from(database, files)
    except PaecError:
        return False


def _finish(
    path: Path,
    model: StrPath | None,
    options: dict[str, Any],
    read: Callable[[SegmentDatabase], Intake] | None = None,
) -> None:
    """Key what is left of a store, in place, while others go on using it. A lazy one is then
    indexed and fitted. `read` gives its files again, which may have changed."""
    with closing(Store.open(path)) as store, sole_trainer(path):
        database, own = store.segments, store.manifest.model
        plan = _Plan.of(model or own.name, own.languages, **options)
        intake = read(database) if read else None
        host = host_of(store, model, plan.host_precision, plan.device)
        layer = host.key_layer if plan.key_layer == -1 else plan.key_layer
        if layer != own.key_layer or any(own.options.get(n) != v for n, v in plan.prefix.items()):
            raise PaecError(f"{path} has another key layer or prefix; run paec rekey")
        if intake:
            _take_in(intake, path)
        shape = {"default_index": plan.index_name, "memory_budget": plan.memory_budget}
        if not store.manifest.lazy and (plan.fixed or any(shape.values())):
            raise PaecError(f"{path} is finished; to change its settings, pass --overwrite")
        if any(shape.values()):
            with database.writing():
                database.revise(database.manifest(), **{n: v for n, v in shape.items() if v})
        if store.manifest.lazy and not plan.skip_model_check:
            require_fit(database, own, host)
        with plan.keyer(database, model_of(store, model), host) as keyer:
            if store.manifest.lazy:
                finish_store(database, host, keyer, plan.fixed)
            else:
                fill_keys(database, host, keyer)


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
    intake.release()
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
    index_name: str | None = None
    memory_budget: float | None = None
    lazy: bool = False
    skip_model_check: bool = False
    precision: str = "auto"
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
        own = take("key_layer", "lazy", "precision", "device", "ray_address", "ray_workers")
        own |= take("skip_model_check")
        check_ray_options(own.get("ray_address"), own.get("ray_workers"))
        is_plain = own.get("precision", "auto") in ("auto", "float32") and "ray_address" not in own
        if own.get("lazy") and not is_plain:
            raise PaecError("a lazy build computes no keys, so it takes no --precision or Ray")
        own |= {"index_name": shape.get("index"), "memory_budget": shape.get("memory_budget")}
        name, host = locate(model)
        return cls(name, host, languages, _checked(options, name, host), fixed, **own)

    @property
    def host_precision(self) -> str:
        return "float32" if self.precision == "auto" else self.precision

    @property
    def prefix(self) -> dict[str, str]:
        return {name: value for name, value in self.model_options.items() if name == "prefix"}

    def load(self, folder: Path, data: Sequence[Path] = ()) -> tuple[ModelSpec, Host]:
        options = self.model_options
        if self.host == "fairseq":
            from fairseq_plugins.companions import collect

            checkpoint = Path(self.name.split(os.pathsep)[0])
            options = collect(checkpoint, self.languages, folder / MODEL_FILES, data, **options)
        spec = ModelSpec(self.name, self.host, *self.languages, self.key_layer, options)
        return spec, load_host(spec, folder, self.host_precision, self.device)

    def carry_out(
        self, staging: StagingArea, intake: SegmentDatabase, spec: ModelSpec, host: Host
    ) -> None:
        if not self.skip_model_check:
            require_fit(intake, spec, None if self.lazy else host)
        lazy = self.lazy or isinstance(host, PromptedHost)  # its prompt needs no keys
        begin_store(intake, host, spec, self.index_name, self.memory_budget, lazy)
        digest = uuid.uuid4().hex if lazy else digest_of(intake)  # only keys are resumed
        intake.close()
        if staging.resume(f"{digest} {self.precision}"):
            log.info("Going on with the build that was stopped")
        with closing(SegmentDatabase.open(staging.work)) as database:
            if lazy:
                ready_controllers(database, host, self.fixed)
                try_retrieval(Store(database), host, may_run=not self.lazy)
            else:
                with self.keyer(database, spec, host) as keyer:
                    finish_store(database, host, keyer, self.fixed)

    def index(self, staging: StagingArea) -> None:
        with closing(SegmentDatabase.open(staging.work)) as database:
            if database.manifest().lazy:
                gc.collect()  # a model has cycles
                index_text(database)

    @contextmanager
    def keyer(self, database: SegmentDatabase, spec: ModelSpec, host: Host) -> Iterator[Keyer]:
        """It says what the keys will take."""
        load = functools.partial(load_host, spec, database.folder.resolve())
        with ExitStack() as stack:
            if self.ray_address is None:
                # Jobs on a lazy store use these keys at once, and must write the same without them.
                is_free = self.precision == "auto" and not database.manifest().lazy
                if is_free and spec.host != "fairseq":
                    host = quickest_host(database, host, functools.partial(load, device="cpu"))
                keyer = local_keyer(host)
            else:
                stack.enter_context(connected(self.ray_address))
                from paec_control.cluster.keyers import RayKeyer

                remote = functools.partial(load, self.host_precision, self.device.partition(":")[0])
                use_gpus = self.device != "cpu" and self.precision != "int8"
                keyer = RayKeyer(remote, host.fingerprint, self.ray_workers, use_gpus)
            announce_estimate(database, host, getattr(keyer, "workers", 1))
            yield keyer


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
