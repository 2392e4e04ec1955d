"""The stages of a build, after its segments are in: key them, index the keys, fit controllers."""

import dataclasses
import hashlib
from collections.abc import Mapping

import numpy as np

from paec_control.controllers.training import train_auto, train_vanilla
from paec_control.errors import PaecError
from paec_control.models.host import Host
from paec_control.store import shard
from paec_control.store.backfill import Keyer, fill_keys, length_limit
from paec_control.store.keys import CHUNK_SEGMENTS
from paec_control.store.manifest import Manifest, ShardInfo
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store
from paec_control.types import ModelSpec


def begin_store(
    database: SegmentDatabase,
    host: Host,
    model: ModelSpec,
    index: str | None = None,
    memory_budget: float | None = None,
) -> str:
    """Make it a store with no keys yet. Returns a digest of all that its keys will depend on."""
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
    )
    with database.writing():
        database.revise(manifest)
    digest = hashlib.sha256(manifest.to_json().encode())
    for chunk in database.chunks(CHUNK_SEGMENTS):
        digest.update(repr(chunk).encode())
    for table in ("removed", "deliveries"):
        digest.update(b"".join(database.column(f"SELECT * FROM {table}")))
    return digest.hexdigest()


def finish_store(
    database: SegmentDatabase, host: Host, keyer: Keyer, fixed: Mapping[str, float]
) -> None:
    """`fixed` has those of vanilla's constants that are not to be fitted."""
    fill_keys(database, host, keyer)
    store = Store(database)
    if not len(store.shard):
        raise PaecError(f"every segment is over {length_limit(host)} tokens long")
    store.device = host.device
    store.index(store.default_index)
    train_vanilla(store, host, fixed)
    train_auto(store, host)
    store.release_indexes()


def forget_keys(database: SegmentDatabase) -> None:
    """Leave only the memory and its history, for another model to key."""
    with database.writing():
        for table in ("manifest", "extra_pieces", "spellings", "tombstones", "unkeyed"):
            database.change(f"DELETE FROM {table}")
        database.change("UPDATE segments SET source_pieces = NULL, target_pieces = NULL")
        database.change("INSERT INTO unkeyed SELECT id FROM segments")
