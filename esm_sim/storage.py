"""Versioned files, written atomically: tensors as safetensors, settings as JSON."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
from torch import Tensor

# Each format's newest version. Later versions only added fields, with defaults.
VERSIONS = {
    "backbone": 1,
    "training state": 1,
    "calibration": 3,
    "gate": 2,
    "site": 1,
    "behaviour": 1,
    "baseline": 1,
    "baseline's weights": 1,
    "ablations": 1,
}


class CheckpointError(ValueError):
    """A stored file is missing, damaged, or not what was asked for."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is interpreted into an error that names it."""
    try:
        yield
    except CheckpointError:
        raise
    except FileNotFoundError:
        raise CheckpointError(f"{path} does not exist") from None
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error}") from error
    except KeyError as error:
        raise CheckpointError(f"{path} is damaged: it has no {error}") from error
    except (safetensors.SafetensorError, ValueError, TypeError, RuntimeError) as error:
        raise CheckpointError(f"{path} is damaged: {error}") from error


def fingerprint(tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the tensors' names and values, the same at any precision that holds them."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].detach().cpu().float().numpy().tobytes())
    return digest.hexdigest()


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(data)
    partial.replace(path)


def require_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"output {folder} exists and is not a folder")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it."""
    require_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise ValueError(
            f"another `esm train`, `tune` or `ablate` is writing to {folder}"
        ) from None


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        write_atomically(folder / name, data)


def back_up(folder: Path, names: Iterable[str]) -> None:
    """Copy those of the files that exist to the first `replaced-N` subfolder that has none."""
    old = {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}
    places = (folder / f"replaced-{number}" for number in itertools.count(1))
    write_files(next(p for p in places if not any((p / name).exists() for name in old)), old)


def _encode(kind: str, record: Mapping[str, Any], indent: int | None) -> str:
    return json.dumps({"format": kind, "version": VERSIONS[kind], **record}, indent=indent)


def _decode(path: Path, kind: str, text: str) -> dict[str, Any]:
    record = json.loads(text)
    if record["format"] != kind:
        raise CheckpointError(f"{path} holds a {record['format']}, not a {kind}")
    if record["version"] > (newest := VERSIONS[kind]):
        raise CheckpointError(
            f"{path} has format version {record['version']}, and this release reads up to "
            f"{newest}: upgrade the package"
        )
    return record


def save_record(path: Path, kind: str, record: Mapping[str, Any]) -> None:
    write_atomically(path, (_encode(kind, record, indent=1) + "\n").encode())


def load_record(path: Path, kind: str) -> dict[str, Any]:
    with reading(path):
        return _decode(path, kind, path.read_text(encoding="utf-8-sig"))


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], record: Mapping[str, Any]
) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    header = _encode(kind, {**record, "sha256": fingerprint(tensors)}, indent=None)
    write_atomically(path, safetensors.torch.save(tensors, {"esm_sim": header}))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with reading(path), safetensors.safe_open(path, "pt") as file:
        record = _decode(path, kind, file.metadata()["esm_sim"])
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if fingerprint(tensors) != record["sha256"]:
            raise ValueError("its tensors do not match their checksum")
        return tensors, record
