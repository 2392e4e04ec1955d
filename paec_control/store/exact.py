"""Exact search: on the CPU, or on the model's GPU."""

import functools
import math

import numpy as np
import torch
import torch.nn.functional as F

from paec_control.devices import CPU
from paec_control.linear import linear
from paec_control.store.faiss_library import faiss
from paec_control.store.indexes import Index
from paec_control.store.shard import Shard

_SCANNED_QUERIES = 64
_DEVICE_SHARE = 0.6  # of a GPU's free memory
_FAISS_GPU_COUNT = 2048  # the most that it finds for a query


class Scan:
    """A matrix product: for a batch, many times quicker than FAISS's flat index on the CPU."""

    layout, surplus, recall, thorough_at = "Flat", 8, 1.0, 1.0

    def __init__(self, shard: Shard, device: torch.device = CPU) -> None:
        self.rows, self._device = len(shard), device
        self._centre = _centre_of(shard)
        self._blocks = []
        for block in map(torch.from_numpy, shard.key_blocks()):
            halves = (block - self._centre).square_().sum(1) / -2
            self._blocks.append(
                linear(block, halves)
                if device == CPU
                else functools.partial(F.linear, weight=block.to(device), bias=halves.to(device))
            )

    def candidates(self, queries: np.ndarray, count: int, widening: float = 1) -> np.ndarray:
        result = np.full((len(queries), count), -1)
        for start in range(0, len(queries) if self.rows else 0, _SCANNED_QUERIES):
            rows = slice(start, start + _SCANNED_QUERIES)
            centred = (torch.from_numpy(queries[rows]) - self._centre).to(self._device)
            scores = torch.cat([block(centred) for block in self._blocks], 1)
            best = scores.topk(min(count, self.rows)).indices
            result[rows, : best.shape[1]] = best.cpu().numpy()
        return result


class FaissGpuScan:
    layout, surplus, recall, thorough_at = "Flat", 8, 1.0, 1.0

    def __init__(self, shard: Shard, device: torch.device) -> None:
        self.rows, self._centre = len(shard), _centre_of(shard)
        self._resources = faiss.StandardGpuResources()
        flat = faiss.IndexFlatL2(shard.key_width)
        for block in shard.key_blocks():
            flat.add(block - self._centre.numpy())
        self._index = faiss.index_cpu_to_gpu(self._resources, device.index or 0, flat)

    def candidates(self, queries: np.ndarray, count: int, widening: float = 1) -> np.ndarray:
        found = self._index.search(queries - self._centre.numpy(), min(count, _FAISS_GPU_COUNT))[1]
        return np.pad(found, ((0, 0), (0, count - found.shape[1])), constant_values=-1)


def on_device(shard: Shard, device: torch.device) -> Index | None:
    """None if the device is the CPU, or has no room for the keys."""
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf
    if device == CPU or len(shard) * shard.key_width * 4 > _DEVICE_SHARE * free:
        return None
    has_faiss_gpu = device.type == "cuda" and faiss.get_num_gpus() > 0
    return FaissGpuScan(shard, device) if has_faiss_gpu else Scan(shard, device)


def _centre_of(shard: Shard) -> torch.Tensor:
    """Measured from anywhere else, rounding would swamp the distances."""
    return shard.keys(shard.sample_rows(1000)).mean(0)
