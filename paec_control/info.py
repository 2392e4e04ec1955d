"""A summary of a store, for `paec info`."""

from pathlib import Path
from typing import Any

from paec_control.controllers.prompt import load_trial
from paec_control.controllers.trained import trained_facts
from paec_control.controllers.vanilla import load_settings
from paec_control.pipeline.risk import model
from paec_control.pipeline.risk.calibration import load_calibrations
from paec_control.store.index_cache import cached_indexes
from paec_control.store.store import Store


def describe(store: Store) -> dict[str, Any]:
    manifest, settings = store.manifest, load_settings(store.path)
    trained = trained_facts(store.path, manifest.key_space)
    model.load_model(store.path, manifest.segments)  # which raises if it is damaged
    unkeyed = store.segments.value("SELECT count(*) FROM unkeyed")
    return {
        "format_version": manifest.format_version,
        "segments": manifest.segments,
        "entries": manifest.entries - (tombstoned := store.tombstoned_entries()),
        "removed_entries": tombstoned,
        "lazy": manifest.lazy,
        "unkeyed_segments": int(unkeyed),
        "source_language": manifest.model.source_language,
        "target_language": manifest.model.target_language,
        "model": manifest.model.name,
        "host": manifest.model.host,
        "fingerprint": manifest.fingerprint,
        "key_layer": manifest.model.key_layer,
        "key_width": manifest.key_width,
        "extra_pieces": len(store.extra_pieces),
        "default_index": store.default_index,
        "memory_budget": manifest.memory_budget,
        "indexes": cached_indexes(store.shard),
        "vanilla": {
            "k": settings.k,
            "mix_weight": settings.mix_weight,
            "temperature": settings.temperature,
        },
        "controllers": ["none", "vanilla", *trained],
        "retrieval_trial": load_trial(store.path),
        "certificate": trained.get("paec", {}).get("certificate"),
        "risk_model": "fitted" if (store.path / model.FILE).exists() else "shipped",
        "calibrations": [
            each.summary() | {"drift": each.store_drift(store)}
            for each in load_calibrations(store.path)
        ],
        "bytes": sum(map(_size, store.path.rglob("*"))),
    }


def _size(path: Path) -> int:
    try:
        return path.stat().st_size if path.is_file() else 0
    except FileNotFoundError:  # a writer's passing file
        return 0
