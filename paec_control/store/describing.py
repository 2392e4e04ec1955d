"""A summary of a store, for `paec info`."""

from typing import Any

from paec_control.controllers.registry import available_controllers, make_controller
from paec_control.controllers.vanilla import load_settings
from paec_control.store.index_cache import cached_indexes
from paec_control.store.store import Store


def describe(store: Store) -> dict[str, Any]:
    manifest, settings = store.manifest, load_settings(store.path)
    controllers = {n: make_controller(store.path, n) for n in available_controllers(store)}
    return {
        "format_version": manifest.format_version,
        "segments": manifest.segments,
        "entries": manifest.entries,
        "source_language": manifest.model.source_language,
        "target_language": manifest.model.target_language,
        "model": manifest.model.name,
        "host": manifest.model.host,
        "fingerprint": manifest.fingerprint,
        "key_layer": manifest.model.key_layer,
        "key_width": manifest.key_width,
        "extra_pieces": len(store.extra_pieces),
        "default_index": manifest.default_index,
        "indexes": cached_indexes(store.path, store.shard),
        "vanilla": {
            "k": settings.k,
            "mix_weight": settings.mix_weight,
            "temperature": settings.temperature,
        },
        "controllers": list(controllers),
        "certificate": getattr(controllers.get("paec"), "certificate", None),
        "bytes": sum(file.stat().st_size for file in store.path.rglob("*") if file.is_file()),
    }
