"""Translate with a frozen model and a translation memory.

>>> paec.build_store("store", ["memory.en", "memory.de"], model="google-t5/t5-small",
...                  source_language="en", target_language="de")
>>> paec.Translator("store").translate("Save your changes.")

The names below, and the `paec` command, are the whole public interface.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paec._building import build_store, rekey_store
    from paec._terms import Terms
    from paec._translator import Translator
    from paec._upkeep import compact_store, export_store, store_history
    from paec_control.decoding.controller import (
        Controller,
        Decision,
        Observation,
        RetrievalSettings,
    )
    from paec_control.errors import PaecError
    from paec_control.store.neighbours import Neighbours

__all__ = [
    "Controller",
    "Decision",
    "Neighbours",
    "Observation",
    "PaecError",
    "RetrievalSettings",
    "Terms",
    "Translator",
    "build_store",
    "compact_store",
    "export_store",
    "rekey_store",
    "store_history",
]

# Imported on first use, so that `paec --help` does not wait for PyTorch.
_HOMES = {
    "Controller": "paec_control.decoding.controller",
    "Decision": "paec_control.decoding.controller",
    "Neighbours": "paec_control.store.neighbours",
    "Observation": "paec_control.decoding.controller",
    "PaecError": "paec_control.errors",
    "RetrievalSettings": "paec_control.decoding.controller",
    "Terms": "paec._terms",
    "Translator": "paec._translator",
    "build_store": "paec._building",
    "compact_store": "paec._upkeep",
    "export_store": "paec._upkeep",
    "rekey_store": "paec._building",
    "store_history": "paec._upkeep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paec' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
