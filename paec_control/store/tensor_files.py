"""Tensors with their settings in one file: trained controllers, and caches."""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import safetensors

from paec_control.errors import PaecError
from paec_control.files import replacing
from paec_control.progress import log
from paec_control.store.manifest import check_version

if TYPE_CHECKING:
    from torch import Tensor

NEWEST_VERSION = 2
"""Trained controllers have it, and other files 1. The next change to any of them takes 3."""
Tensors = dict[str, "Tensor"]


class Saved(NamedTuple):
    tensors: Tensors
    facts: dict[str, Any]


def save(path: Path, tensors: Mapping[str, "Tensor"], facts: Mapping[str, Any]) -> None:
    save_arrays(path, {name: tensor.detach().numpy() for name, tensor in tensors.items()}, facts)


def load(path: Path) -> Saved:
    import torch

    arrays, facts = load_arrays(path)
    return Saved({name: torch.from_numpy(array) for name, array in arrays.items()}, facts)


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], facts: Mapping[str, Any]) -> None:
    """One file, so that a crash cannot leave the two mismatched. It is laid out here, since the
    library would first make two copies of arrays that may be most of the process's memory."""
    facts = {"format_version": 1, "crc32": _checksum(arrays), **facts}
    header: dict[str, Any] = {"__metadata__": {"paec": json.dumps(facts)}}
    names, end = sorted(arrays, key=lambda name: -arrays[name].itemsize), 0  # so all are aligned
    for name in names:
        kind, span = arrays[name].dtype, [end, end := end + arrays[name].nbytes]
        dtype = "BOOL" if kind.kind == "b" else f"{kind.kind.upper()}{8 * kind.itemsize}"
        header[name] = {"dtype": dtype, "shape": arrays[name].shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(_bytes_of(arrays[name]))


def load_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with safetensors.safe_open(path, "np") as file:
        facts = json.loads(file.metadata()["paec"])
        check_version(path, facts["format_version"], NEWEST_VERSION)
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
    if facts["crc32"] != _checksum(arrays):
        raise ValueError("it fails its checksum")
    return arrays, facts


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(_bytes_of(arrays[name]), total)
    return total


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


UNREADABLE = (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError)


def cached(path: Path, inputs: object, make: Callable[[], Tensors]) -> Tensors:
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
