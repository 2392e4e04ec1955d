"""Indexes on disk. They are caches: one that is missing, stale or damaged is made again."""

import json
import zlib
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from paec_control.errors import PaecError
from paec_control.files import replacing, write_json
from paec_control.progress import log
from paec_control.store.indexes import INDEX_NAMES, Index, layout_for
from paec_control.store.shard import Shard
from paec_control.store.tuning import tune

_FORMAT_VERSION = 1
_SETTINGS = ("layout", "effort", "surplus", "recall")


def load_or_build(store: Path, shard: Shard, name: str) -> Index:
    if layout_for(name, len(shard), shard.key_width) == "Flat":
        return Index.build("exact", shard)  # a copy of the keys, so not worth a file
    if index := _load(store, shard, name):
        return index
    log.info("Making the %s index of %s entries", name, f"{len(shard):,}")
    shard.verify()
    index = Index.build(name, shard)
    tune(index, shard)
    try:
        _save(store, shard, name, index)
    except (OSError, PaecError) as error:
        log.warning("The %s index could not be saved, and will be made again: %s", name, error)
    return index


def cached_indexes(store: Path, shard: Shard) -> dict[str, dict[str, Any]]:
    """The settings of each index that is on disk."""
    found = {name: _read_settings(store, shard, name) for name in INDEX_NAMES}
    return {name: {key: s[key] for key in _SETTINGS} for name, s in found.items() if s}


def _path(store: Path, shard: Shard, name: str, suffix: str) -> Path:
    return store / "indexes" / f"{shard.info.name}.{name}.{suffix}"


def _read_settings(store: Path, shard: Shard, name: str) -> dict[str, Any] | None:
    try:
        settings = json.loads(_path(store, shard, name, "json").read_bytes())
        made_for = settings["format_version"], settings["keys_crc32"]
        complete = settings.keys() >= {*_SETTINGS, "crc32"}
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return settings if complete and made_for == (_FORMAT_VERSION, shard.info.keys_crc32) else None


def _load(store: Path, shard: Shard, name: str) -> Index | None:
    if settings := _read_settings(store, shard, name):
        try:
            data = np.fromfile(_path(store, shard, name, "faiss"), np.uint8)
            if zlib.crc32(data.data) == settings["crc32"]:  # FAISS can crash on a damaged file
                return Index(faiss.deserialize_index(data), *(settings[key] for key in _SETTINGS))
        except (OSError, RuntimeError):
            pass
    return None


def _save(store: Path, shard: Shard, name: str, index: Index) -> None:
    (store / "indexes").mkdir(exist_ok=True)
    data = faiss.serialize_index(index.faiss_index).data
    with replacing(_path(store, shard, name, "faiss")) as file:
        file.write(data)
    settings = {
        "format_version": _FORMAT_VERSION,
        "keys_crc32": shard.info.keys_crc32,
        "crc32": zlib.crc32(data),
        **{key: getattr(index, key) for key in _SETTINGS},
    }
    write_json(_path(store, shard, name, "json"), settings)
