"""Keys and their entries, as two `.npy` files that are written once and then memory-mapped.

Keys are bfloat16, kept as their uint16 bits: T5's activations overflow float16.
"""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from paec_control.store.manifest import ShardInfo, damaged

ENTRY = np.dtype([("token", "<i4"), ("segment", "<i4"), ("position", "<i4")])
KEY = np.dtype("<u2")
_BLOCK_ROWS = 16_384


def _file(name: str, part: str) -> str:
    return f"shards/{name}.{part}.npy"


class _RowWriter:
    """Appends rows to a `.npy` file, whose header leaves room for the count to grow."""

    def __init__(self, path: Path, dtype: np.dtype, row_shape: tuple[int, ...]) -> None:
        self._dtype, self._row_shape = dtype, row_shape
        self._file = path.open("wb")
        self.rows = self.crc32 = 0
        self._write_header()

    def append(self, rows: np.ndarray) -> None:
        data = rows.astype(self._dtype, copy=False).tobytes()
        self._file.write(data)
        self.crc32 = zlib.crc32(data, self.crc32)
        self.rows += len(rows)

    def close(self) -> None:
        with self._file:
            self._file.seek(0)
            self._write_header()
            self._file.flush()
            os.fsync(self._file.fileno())

    def _write_header(self) -> None:
        header = {"descr": npy.dtype_to_descr(self._dtype), "fortran_order": False}
        npy.write_array_header_1_0(self._file, {**header, "shape": (self.rows, *self._row_shape)})


class ShardWriter:
    def __init__(self, store: Path, name: str, key_width: int) -> None:
        (store / "shards").mkdir(exist_ok=True)
        self._name = name
        self._keys = _RowWriter(store / _file(name, "keys"), KEY, (key_width,))
        self._entries = _RowWriter(store / _file(name, "entries"), ENTRY, ())

    def append(self, keys: Tensor, entries: np.ndarray) -> None:
        self._keys.append(keys.cpu().bfloat16().view(torch.uint16).numpy())
        self._entries.append(entries)

    def close(self) -> ShardInfo:
        self._keys.close()
        self._entries.close()
        return ShardInfo(self._name, self._keys.rows, self._keys.crc32, self._entries.crc32)


class Shard:
    def __init__(self, store: Path, info: ShardInfo, key_width: int) -> None:
        self._store, self.info, self.key_width = store, info, key_width
        self.key_bits = self._map("keys", KEY, (info.entries, key_width))
        self.entries = self._map("entries", ENTRY, (info.entries,))
        self._check("entries", self.entries, info.entries_crc32)

    def __len__(self) -> int:
        return self.info.entries

    def keys(self, rows: np.ndarray) -> Tensor:
        """The float32 keys of `rows`, which may have any shape."""
        return torch.from_numpy(self.key_bits.take(rows, axis=0)).view(torch.bfloat16).float()

    def key_blocks(self) -> Iterator[Tensor]:
        for start in range(0, len(self), _BLOCK_ROWS):
            yield self.keys(np.arange(start, min(start + _BLOCK_ROWS, len(self))))

    def sample_rows(self, size: int, seed: int = 0) -> np.ndarray:
        rows = np.random.default_rng(seed).choice(len(self), min(size, len(self)), replace=False)
        return np.sort(rows)

    def verify(self) -> None:
        """Read every key. Opening checks only their number."""
        self._check("keys", self.key_bits, self.info.keys_crc32)

    def _check(self, part: str, rows: np.ndarray, crc32: int) -> None:
        if zlib.crc32(rows.view(np.uint8).data) != crc32:
            raise damaged(self._store, f"{_file(self.info.name, part)} fails its checksum")

    def _map(self, part: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        name = _file(self.info.name, part)
        try:
            rows = np.asarray(npy.open_memmap(self._store / name, mode="r"))
        except OSError as error:
            raise damaged(self._store, f"{name}: {error.strerror}") from error
        except Exception as error:  # a garbled header makes NumPy raise all sorts
            raise damaged(self._store, f"{name} is cut short or garbled") from error
        if rows.dtype != dtype or rows.shape != shape:
            raise damaged(self._store, f"{name} does not match the manifest")
        return rows
