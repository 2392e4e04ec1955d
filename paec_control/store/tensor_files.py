"""Tensors with their settings in one file: trained controllers, and caches."""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
from torch import Tensor

from paec_control.errors import PaecError
from paec_control.files import replacing
from paec_control.progress import log
from paec_control.store.manifest import check_version

FORMAT_VERSION = 1


class Saved(NamedTuple):
    tensors: dict[str, Tensor]
    facts: dict[str, Any]


def save(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """One file, so that a crash cannot leave the two mismatched."""
    copies = {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}
    header = {"format_version": FORMAT_VERSION, "crc32": _checksum(copies), **facts}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(safetensors.torch.save(copies, {"paec": json.dumps(header)}))


def load(path: Path) -> Saved:
    with safetensors.safe_open(path, "pt") as file:
        facts = json.loads(file.metadata()["paec"])
        check_version(path, facts["format_version"], FORMAT_VERSION)
        names = file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    if facts["crc32"] != _checksum(tensors):
        raise ValueError("it fails its checksum")
    return Saved(tensors, facts)


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return total


UNREADABLE = (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError)


def cached(path: Path, inputs: object, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """What `make` returned before for the same `inputs`, which must be JSON. If that is missing,
    stale or damaged, it is made again."""
    signature = digest(inputs)
    try:
        saved = load(path)
        if saved.facts["signature"] == signature:
            return saved.tensors
    except (*UNREADABLE, PaecError):
        pass
    tensors = make()
    try:
        save(path, tensors, {"signature": signature})
    except (OSError, PaecError) as error:
        log.warning("%s could not be saved, and will be made again: %s", path.name, error)
    return tensors


def digest(inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
