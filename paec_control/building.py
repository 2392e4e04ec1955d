"""The stages of a build, after its segments are in: key them, index the keys, fit controllers."""

import dataclasses
import hashlib
from collections.abc import Mapping

import numpy as np

from paec_control.controllers.registry import make_controller
from paec_control.controllers.training import ship_controllers, train_auto, train_vanilla
from paec_control.errors import PaecError
from paec_control.models.host import Host
from paec_control.pipeline.lookup import shapes_of
from paec_control.pipeline.risk.fit import fit_risk
from paec_control.pipeline.templates import Templates
from paec_control.pipeline.word_index import WordIndex
from paec_control.progress import counted, log
from paec_control.store import shard
from paec_control.store.backfill import Keyer, fill_keys, length_limit
from paec_control.store.manifest import Manifest, ShardInfo
from paec_control.store.schema import TABLES
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store
from paec_control.types import ModelSpec


def begin_store(
    database: SegmentDatabase,
    host: Host,
    model: ModelSpec,
    index: str | None = None,
    memory_budget: float | None = None,
    lazy: bool = False,
) -> None:
    """Make it a store with no keys yet."""
    if not database.size():
        raise PaecError("no segment is left to build from: all were removed or refused")
    vocabulary, key = host.tokenizer.target_vocabulary, host.teacher_force([[]], [[]]).keys
    no_keys, no_entries = shard.bits_of(key[:0]), np.empty(0, shard.ENTRY)
    manifest = Manifest(
        model=dataclasses.replace(model, key_layer=host.key_layer),
        fingerprint=host.fingerprint,
        vocabulary_size=len(vocabulary),
        unk=vocabulary.unk,
        key_width=key.shape[1],
        segments=database.size(),
        shard=shard.append(database.folder, ShardInfo("000000"), no_keys, no_entries),
        default_index=index,
        memory_budget=memory_budget,
        lazy=lazy,
    )
    with database.writing():
        database.change("DELETE FROM tombstones")
        database.revise(manifest)


def digest_of(database: SegmentDatabase) -> str:
    """Of all that is in it. A stopped build goes on only if that is the same."""
    digest = hashlib.sha256()
    for table in TABLES:
        columns = "id, kind, origin, undoes" if table.name == "changes" else "*"  # not the time
        for row in database.stream(f"SELECT {columns} FROM {table.name}"):
            digest.update(repr(row).encode())
    return digest.hexdigest()


def finish_store(
    database: SegmentDatabase, host: Host, keyer: Keyer, fixed: Mapping[str, float]
) -> None:
    """`fixed` has those of vanilla's constants that are not to be fitted."""
    fill_keys(database, host, keyer)
    store = Store(database)
    # Other processes go on using a lazy store as such, until it is whole.
    was_lazy, store.manifest = store.manifest.lazy, dataclasses.replace(store.manifest, lazy=False)
    if not len(store.shard):
        raise PaecError(f"every segment is over {length_limit(host)} tokens long")
    store.device = host.device
    store.index(store.default_index)
    train_vanilla(store, host, fixed)
    train_auto(store, host)
    fit_risk(store, host, make_controller)
    store.release_indexes()
    if was_lazy:
        with database.writing():
            database.revise(database.manifest(), lazy=False)
        fill_keys(database, host, keyer)  # what was added meanwhile


def ready_controllers(database: SegmentDatabase, host: Host, fixed: Mapping[str, float]) -> None:
    """For a lazy store, which has no keys to fit on."""
    ship_controllers(Store(database), host, fixed)


def index_text(database: SegmentDatabase) -> None:
    """Make now the caches that a lazy store's first job would wait for, one in memory at a time."""
    log.info("Indexing %s", counted(database.manifest().segments, "segment"))
    for make in (WordIndex, Templates, shapes_of):
        make(Store(database))
