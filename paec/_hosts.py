"""Picking the host for a model, and loading it."""

import dataclasses
import importlib.util
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from fairseq_plugins import compat
from paec._loading import loading
from paec_control.devices import device_named
from paec_control.errors import PaecError
from paec_control.models.host import Host
from paec_control.models.prompts import as_built
from paec_control.store.manifest import MODEL_FILES
from paec_control.store.store import Store
from paec_control.types import ModelSpec


def locate(model: str | os.PathLike[str]) -> tuple[str, str]:
    """The name to remember the model by, and its host."""
    name = os.fspath(model)
    parts = name.split(os.pathsep)
    if all(part.endswith(".pt") or Path(part).is_file() for part in parts):
        return os.pathsep.join(os.path.abspath(part) for part in parts), "fairseq"  # noqa: PTH100
    if not name.strip():
        raise PaecError("the model's name is empty")
    is_path = Path(name).is_dir() or name.startswith((".", os.sep))
    return os.path.abspath(name) if is_path else name, "transformers"  # noqa: PTH100


def require_fairseq(purpose: str) -> None:
    """Import fairseq, or say how to install it."""
    if not all(map(importlib.util.find_spec, ("fairseq", "sacremoses", "subword_nmt"))):
        raise PaecError(
            f"{purpose} needs fairseq, which only an older pip installs: "
            "pip install 'pip<24.1' && pip install 'paec-esm[fairseq]'"
        )
    compat.install()
    logging.getLogger("fairseq").setLevel(logging.WARNING)
    root = logging.getLogger()
    guard = logging.NullHandler()  # makes the `basicConfig` that fairseq calls do nothing
    root.addHandler(guard)
    try:
        importlib.import_module("fairseq")
    finally:
        root.removeHandler(guard)


@loading()
def load_host(
    spec: ModelSpec, store: Path, precision: str = "float32", device: str = "auto"
) -> Host:
    chosen = device_named(device, precision)
    if spec.host == "fairseq":
        if precision != "float32":
            raise PaecError(
                f"precision {precision!r} is for Hugging Face models, not for {spec.name}"
            )
        require_fairseq(f"the checkpoint {spec.name}")
        from fairseq_plugins.host import FairseqHost

        return FairseqHost(spec, store / MODEL_FILES, chosen)
    if _is_chat_model(spec.name):
        from paec_control.models.chat.host import ChatHost

        return ChatHost(spec, precision, chosen)
    from paec_control.models.huggingface import TransformersHost

    return TransformersHost(spec, precision, chosen)


def _is_chat_model(name: str) -> bool:
    from paec_control.models.cache import CacheEntry

    if CacheEntry(name).is_current():  # only encoder-decoders have one
        return False
    from paec_control.models.loader import is_chat_model

    return is_chat_model(name)


def model_of(store: Store, model: str | os.PathLike[str] | None) -> ModelSpec:
    """The store's model, at the place `model` if that is given."""
    spec = store.manifest.model
    if model is None:
        return spec
    name, host = locate(model)
    if host != spec.host:
        raise PaecError(f"{store.path} was built with {spec.name}, not with {name}")
    return dataclasses.replace(spec, name=name)


def host_of(
    store: Store,
    model: str | os.PathLike[str] | None = None,
    precision: str = "float32",
    device: str = "auto",
    loaded: Sequence[Host] = (),
) -> Host:
    """Load the store's model, and refuse any other. The store then searches on its device.

    One of `loaded` that has the store's model lends its weights.
    """
    spec, own = model_of(store, model), store.manifest.model.name
    try:
        host = as_built(lambda own: _host_for(store, own, loaded, precision, device), spec)
    except PaecError as error:
        if spec.name == own:
            raise
        raise PaecError(f"{store.path} was built with {own}; {error}") from error
    store.manifest.require_model(store.path, spec.name, host.fingerprint)
    store.device = host.device
    return host


def _host_for(
    store: Store, spec: ModelSpec, loaded: Sequence[Host], precision: str, device: str
) -> Host:
    wanted = store.manifest.fingerprint, precision, device_named(device, precision)
    for each in loaded:
        if (each.fingerprint, each.precision, each.device) == wanted and hasattr(each, "for_spec"):
            return each.for_spec(spec)
    return load_host(spec, store.path, precision, device)
