"""The attention cache, and attention over it.

A *cell* holds one token's keys and values in every layer. A row of a batch lists its cells in a
table, so nothing is copied when beams branch, and when sentences end or begin.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paec_control.models.network import Stack

_NO_BIAS = np.empty((0, 0), np.float32)


class Cache:
    """Cell 0 holds zeros, and pads the tables.

    Args:
        room: the cells to make at first.
        dtype: float32 or bfloat16.
    """

    def __init__(
        self, layers: int, room: int, width: int, dtype: torch.dtype, device: torch.device
    ) -> None:
        self._dtype, self._device = dtype, device
        self._allocate(layers, room + 1, width)
        self._whole[:, 0] = 0
        self._free = np.arange(1, room + 1)

    def _allocate(self, *shape: int) -> None:
        if self._device.type == "cpu":  # NumPy asks for huge pages, which spares many page faults
            self.arrays = np.empty(shape, np.float32 if self._dtype == torch.float else np.int16)
            self._whole = torch.from_numpy(self.arrays).view(self._dtype)
        else:
            self._whole = torch.empty(shape, dtype=self._dtype, device=self._device)
        self.layers = self._whole.unbind()

    def write(self, layer: int, cells: Tensor, projected: Tensor) -> None:
        projected = projected.to(self._dtype)
        if projected.is_cpu:  # NumPy copies whole rows, and PyTorch one number at a time
            bits = projected if self._dtype == torch.float else projected.view(torch.int16)
            self.arrays[layer][cells.numpy()] = bits.numpy()
        else:
            self.layers[layer].index_copy_(0, cells, projected)

    def take(self, count: int, *tables: np.ndarray) -> np.ndarray:
        """Cells that are in none of the `tables`."""
        if count > len(self._free):
            is_used = np.zeros(size := len(self.layers[0]), bool)
            is_used[0] = True
            for table in tables:
                is_used[table] = True
            self._free = np.flatnonzero(~is_used)
            if len(self._free) < count + size // 16:
                more = count + size // 2
                self._free = np.append(self._free, np.arange(size, size + more))
                old = self._whole
                self._allocate(len(old), size + more, old.shape[2])
                self._whole[:, :size] = old
        taken, self._free = self._free[:count], self._free[count:]
        return taken


class View(NamedTuple):
    """What the queries of one pass may see."""

    cells: np.ndarray
    """[rows, any]"""
    lengths: np.ndarray
    """[rows, queries]: how many of its row's cells each sees."""
    bias: Tensor | None = None
    """On a score, [how far the cell is before the last one seen, heads]."""


class CompiledAttention:
    """For a few queries a row, on the CPU."""

    def __init__(self, stack: Stack, cache: Cache, view: View) -> None:
        from paec_control.kernels.attention import attend

        self._stack, self._cache, self._attend = stack, cache, attend
        self._cells, self._lengths = map(np.ascontiguousarray, view[:2])
        self._bias = _NO_BIAS if view.bias is None else view.bias.numpy()

    def __call__(self, queries: Tensor, layer: int) -> Tensor:
        """Queries [rows, count, width] over one layer of the cache."""
        values, stack = np.ascontiguousarray(queries.numpy()), self._stack
        split, cache = values.reshape(*values.shape[:2], stack.heads, -1), self._cache.arrays[layer]
        mixed = self._attend(split, cache, self._cells, self._lengths, self._bias, stack.scale)
        return torch.from_numpy(mixed.reshape(values.shape))


class GatheredAttention:
    """For a GPU, and for whole sentences. It lays the cells side by side first."""

    def __init__(self, stack: Stack, cache: Cache, view: View) -> None:
        self._stack, self._cache = stack, cache
        device, longest = cache.layers[0].device, int(view.lengths.max())
        self._cells = torch.from_numpy(view.cells[:, :longest].flatten()).to(device)
        lengths = view.lengths[:1] if (view.lengths == view.lengths[:1]).all() else view.lengths
        distances = torch.from_numpy(lengths[:, :, None] - 1 - np.arange(longest)).to(device)
        self.bias = torch.where(distances < 0, -math.inf, 0)[:, None]
        if view.bias is not None:
            self.bias = self.bias + view.bias[distances.clamp(min=0)].permute(0, 3, 1, 2)

    def __call__(self, queries: Tensor, layer: int) -> Tensor:
        keys, values = self._stack.split_heads(self.gathered(self._cache.layers[layer]), 2)
        return self._stack.attend(self._stack.split_heads(queries, 1)[0], keys, values, self.bias)

    def gathered(self, layer: Tensor) -> Tensor:
        """[rows, longest, width]"""
        cells = layer.index_select(0, self._cells).float()
        return cells.view(-1, self.bias.shape[3], layer.shape[1])


def stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The rows of two tables, padded to one width."""
    table = np.zeros((len(first) + len(second), max(first.shape[1], second.shape[1])), np.int64)
    table[: len(first), : first.shape[1]] = first
    table[len(first) :, : second.shape[1]] = second
    return table
