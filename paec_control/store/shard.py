"""Keys and their entries, as two memory-mapped `.npy` files.

Rows are only ever appended, and count once the manifest includes them. So a reader's rows never
change, and what a killed writer left beyond them is ignored, and cut off by the next.

Keys are bfloat16, kept as their uint16 bits: T5's activations overflow float16.
"""

import copy
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np
from numpy.lib import format as npy

from paec_control.errors import PaecError
from paec_control.files import sync_file, sync_folder
from paec_control.store.manifest import ShardInfo, damaged

if TYPE_CHECKING:
    from torch import Tensor

ENTRY = np.dtype([("token", "<i4"), ("segment", "<i4"), ("position", "<i4")])
KEY = np.dtype("<u2")
BLOCK_ROWS = 16_384
_SIGNED_ROWS = 64


def bits_of(keys: "Tensor") -> np.ndarray:
    import torch

    return keys.cpu().bfloat16().view(torch.uint16).numpy()


def floats_of(key_bits: np.ndarray) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    wide = key_bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def append(store: Path, info: ShardInfo, key_bits: np.ndarray, entries: np.ndarray) -> ShardInfo:
    """Write rows after those of `info`, through to the disk. Only one writer may do so at once."""
    try:
        (store / "shards").mkdir(exist_ok=True)
        keys = _append(store / _file(info.name, "keys"), info.entries, key_bits, info.keys_crc32)
        rest = _append(
            store / _file(info.name, "entries"), info.entries, entries, info.entries_crc32
        )
        if not info.entries:
            sync_folder(store / "shards")
    except OSError as error:
        raise PaecError(f"cannot write the keys of {store}: {error.strerror}") from error
    return ShardInfo(info.name, info.entries + len(entries), keys, rest)


def _append(path: Path, kept: int, rows: np.ndarray, crc32: int) -> int:
    data = np.ascontiguousarray(rows).view(np.uint8).reshape(-1).data
    with path.open("r+b" if kept or path.exists() else "wb") as file:
        _write_header(file, rows, kept)
        end = file.tell() + kept * rows.itemsize * int(np.prod(rows.shape[1:]))
        if kept and file.seek(0, os.SEEK_END) < end:
            raise damaged(path.parents[1], f"shards/{path.name} is cut short")
        # Windows cuts no file that a reader has mapped. What lies beyond the rows does no harm.
        with suppress(PermissionError):
            file.flush()
            os.truncate(file.fileno(), end)
        file.seek(end)
        file.write(data)
        _write_header(file, rows, kept + len(rows))
        sync_file(file)
    return zlib.crc32(data, crc32)


def _write_header(file: BinaryIO, like: np.ndarray, rows: int) -> None:
    """NumPy pads it, so that its length does not depend on the number of rows."""
    file.seek(0)
    header = {"descr": npy.dtype_to_descr(like.dtype), "fortran_order": False}
    npy.write_array_header_1_0(file, {**header, "shape": (rows, *like.shape[1:])})


def _file(name: str, part: str) -> str:
    return f"shards/{name}.{part}.npy"


class Shard:
    """The rows that `info` covers, or a `part` of them."""

    def __init__(self, store: Path, info: ShardInfo, key_width: int) -> None:
        self.store, self.info, self.key_width = store, info, key_width
        self.name = info.name
        self.key_bits = self._map("keys", KEY, (info.entries, key_width))
        self.entries = self._map("entries", ENTRY, (info.entries,))

    @classmethod
    def in_memory(cls, store: Path, key_bits: np.ndarray, entries: np.ndarray) -> Self:
        """Rows that no file holds."""
        shard = cls.__new__(cls)
        shard.store, shard.info = store, ShardInfo("memory", len(entries))
        shard.name, shard.key_width = shard.info.name, key_bits.shape[1]
        shard.key_bits, shard.entries = key_bits, entries
        return shard

    def __len__(self) -> int:
        return len(self.entries)

    def part(self, start: int, stop: int | None = None) -> Self:
        """Those rows, numbered from 0."""
        part = copy.copy(self)
        part.name = f"{self.name}.{start}-{stop or ''}"
        part.key_bits, part.entries = self.key_bits[start:stop], self.entries[start:stop]
        return part

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """The float32 keys of `rows`, which may have any shape."""
        return floats_of(self.key_bits.take(rows, axis=0))

    def keys(self, rows: np.ndarray) -> "Tensor":
        """`vectors`, as a tensor."""
        import torch

        return torch.from_numpy(self.vectors(rows))

    def key_blocks(self, first: int = 0) -> Iterator[np.ndarray]:
        for start in range(first, len(self), BLOCK_ROWS):
            yield floats_of(self.key_bits[start : start + BLOCK_ROWS])

    def sample_rows(self, size: int, seed: int = 0) -> np.ndarray:
        rows = np.random.default_rng(seed).choice(len(self), min(size, len(self)), replace=False)
        return np.sort(rows)

    def signature(self, rows: int) -> int | None:
        """Tells whether a cache that was made of the first `rows` was made of these."""
        if rows > len(self):
            return None
        sample = np.linspace(0, rows - 1, min(rows, _SIGNED_ROWS)).astype(int)
        return zlib.crc32(self.key_bits[sample].tobytes() + self.entries[sample].tobytes())

    def verify_entries(self, checked: ShardInfo | None = None) -> None:
        """`checked` is an earlier state, whose rows need no second reading."""
        start, crc32 = (checked.entries, checked.entries_crc32) if checked else (0, 0)
        self._check("entries", self.entries[start:], crc32, self.info.entries_crc32)

    def verify_keys(self) -> None:
        self._check("keys", self.key_bits, 0, self.info.keys_crc32)

    def _check(self, part: str, rows: np.ndarray, before: int, after: int) -> None:
        if zlib.crc32(rows.view(np.uint8).reshape(-1).data, before) != after:
            raise damaged(self.store, f"{_file(self.info.name, part)} fails its checksum")

    def _map(self, part: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        name = _file(self.info.name, part)
        try:
            with (self.store / name).open("rb") as file:
                npy.read_magic(file)
                found, _, found_type = npy.read_array_header_1_0(file)
                rows = np.asarray(np.memmap(file, dtype, "r", file.tell(), shape))
        except OSError as error:
            raise damaged(self.store, f"{name}: {error.strerror}") from error
        except Exception as error:  # a garbled header makes NumPy raise all sorts
            raise damaged(self.store, f"{name} is cut short or garbled") from error
        if found_type != dtype or found[1:] != shape[1:]:
            raise damaged(self.store, f"{name} does not match the manifest")
        return rows
