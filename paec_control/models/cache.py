"""Checkpoints kept on disk, so that only a model's first load waits for transformers.

Each model folder has one file. It is used only while the folder's files and the libraries that
read them are unchanged, and its checksum holds. Otherwise it is made again.
"""

import dataclasses
import hashlib
import importlib.metadata
import json
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock
from huggingface_hub import constants as hub
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from paec_control.models.checkpoint import Checkpoint
from paec_control.models.tokenizer import TokenizerData

_FORMAT_VERSION = 1  # raise it whenever a model would give another `Checkpoint`
_SPARE_BYTES = 1_000_000_000  # of the disk
_FACTS, _SPLITTER = "/facts", "/splitter"  # no module has such a name
_UNUSABLE = (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError)


class CacheEntry:
    """That of the model `name`, as its files are now. No method raises: a cache only saves time."""

    def __init__(self, name: str) -> None:
        self._name, self._stamp = name, _stamp(name)

    def is_current(self) -> bool:
        """As far as that shows without reading all of it."""
        with suppress(*_UNUSABLE):
            return self._stamp is not None and _header(_path(self._stamp))["stamp"] == self._stamp
        return False

    def read(self) -> Checkpoint | None:
        if self._stamp is None:
            return None
        try:
            with safe_open(_path(self._stamp), "pt") as file:
                header, names = file.metadata(), file.keys()
                if header["stamp"] != self._stamp:
                    return None
                tensors = {name: file.get_tensor(name) for name in names}
            return _unpacked(tensors) if header["crc32"] == _checksum(tensors) else None
        except _UNUSABLE:
            return None

    def write(self, checkpoint: Checkpoint) -> None:
        """Unless the model has changed while it was loaded, another process is writing, or the
        disk is read-only or nearly full."""
        stamp = _stamp(self._name)
        if stamp is None or self._stamp not in (None, stamp) or checkpoint.tokenizer.foreign:
            return
        with suppress(*_UNUSABLE):
            folder = (path := _path(stamp)).parent
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(folder / "lock", timeout=0):
                draft = folder / "draft"
                shutil.rmtree(draft, ignore_errors=True)  # of a writer that was killed
                _remove_orphans(folder)
                size = sum(tensor.nbytes for tensor in checkpoint.tensors.values())
                if shutil.disk_usage(folder).free < size + _SPARE_BYTES:
                    return
                tensors = _packed(checkpoint)
                header = {"stamp": stamp, "crc32": _checksum(tensors)}
                try:
                    draft.mkdir()
                    save_file(tensors, draft / path.name, header)
                    (draft / path.name).replace(path)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)


def _path(stamp: str) -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paec"
    name = hashlib.sha256(os.fsencode(json.loads(stamp)["folder"])).hexdigest()[:32]
    return Path(os.environ.get("PAEC_CACHE") or usual) / "models" / f"{name}.paec-model"


def _header(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata()


def _stamp(name: str) -> str | None:
    """What a checkpoint depends on. None if the model is not on this machine."""
    try:
        folder = _folder_of(name).resolve()
        files = {file.name: file.stat() for file in sorted(folder.iterdir()) if file.is_file()}
        libraries = list(map(importlib.metadata.version, ("transformers", "tokenizers")))
    except (OSError, ValueError, importlib.metadata.PackageNotFoundError):
        return None
    # A copy may keep a file's size and the time of its last write, but not that of its last change.
    states = {name: [f.st_size, f.st_mtime_ns, f.st_ctime_ns] for name, f in files.items()}
    versions = [_FORMAT_VERSION, *libraries]
    return json.dumps({"folder": str(folder), "files": states, "versions": versions})


def _folder_of(name: str) -> Path:
    """By the documented layout of the hub's cache, as its own functions import an HTTP client."""
    if Path(name).is_dir():
        return Path(name)
    repository = Path(hub.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    return repository / "snapshots" / (repository / "refs" / "main").read_text("utf-8")


def _remove_orphans(folder: Path) -> None:
    """The entries of models that are gone."""
    for path in folder.glob("*.paec-model"):
        with suppress(*_UNUSABLE):
            if Path(json.loads(_header(path)["stamp"])["folder"]).is_dir():
                continue
        with suppress(OSError):
            path.unlink()


def _packed(checkpoint: Checkpoint) -> dict[str, Tensor]:
    tokenizer = checkpoint.tokenizer
    fields = {field.name: getattr(tokenizer, field.name) for field in dataclasses.fields(tokenizer)}
    facts = vars(checkpoint) | {"tensors": None, "tokenizer": fields | {"splitters": None}}
    blobs = {f"{_SPLITTER}{number}": blob for number, blob in enumerate(tokenizer.splitters)}
    blobs[_FACTS] = json.dumps(facts).encode()
    tensors = {name: _narrowest(tensor) for name, tensor in checkpoint.tensors.items()}
    return tensors | {
        name: torch.frombuffer(bytearray(blob), dtype=torch.uint8) for name, blob in blobs.items()
    }


def _unpacked(tensors: dict[str, Tensor]) -> Checkpoint:
    blobs = {n: tensors.pop(n).numpy().tobytes() for n in sorted(tensors) if n.startswith("/")}
    facts = json.loads(blobs.pop(_FACTS))
    tokenizer = TokenizerData(**facts["tokenizer"] | {"splitters": list(blobs.values())})
    return Checkpoint(**facts | {"tensors": tensors, "tokenizer": tokenizer})


def _narrowest(tensor: Tensor) -> Tensor:
    """In 16 bits if that loses nothing, as it does not for a model that was trained in them."""
    for kind in (torch.bfloat16, torch.float16):
        blocks = tensor.flatten().split(1 << 16)  # most that do not fit show it in the first
        if all(block.to(kind).float().equal(block) for block in blocks):
            return tensor.to(kind).contiguous()
    return tensor.contiguous()


def _checksum(tensors: dict[str, Tensor]) -> str:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), total)
        total = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, total)
    return str(total)
