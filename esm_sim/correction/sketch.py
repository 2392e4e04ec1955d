"""The Nyström sketch of the decoder's pullback metric, and its running average (equations 7, 8).

Factors and probes hold one vector a row: shape (batch, count, width).
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

_BANK_SIZE = 1021  # a prime, so that a stream meets every window of the bank before one repeats
_GREATEST_CURVATURE = 1e30


@lru_cache(maxsize=8)
def bank(width: int) -> Tensor:
    bits = np.random.PCG64(0).random_raw((_BANK_SIZE, width)) >> np.uint64(63)
    return torch.from_numpy((2.0 * bits - 1.0) / math.sqrt(width))


def draw_probes(positions: Tensor, count: int, width: int) -> Tensor:
    """Rademacher probes of unit length, from each episode's own position in a fixed bank."""
    rows = (positions.cpu()[:, None] % _BANK_SIZE + torch.arange(count)) % _BANK_SIZE
    return bank(width)[rows].to(positions.device)


def nystrom(probes: Tensor, products: Tensor, precision: float) -> Tensor:
    """Equation 7: the factor F = (Ω A Ωᵀ)^(-1/2) Ω A, with FᵀF ≈ A, from the probes Ω and Ω A.

    `precision` is the relative rounding error of the products, which sets the eigenvalues' floor.
    """
    core = probes @ products.mT
    values, vectors = torch.linalg.eigh((core + core.mT) / 2)
    floor = 10 * precision * values.abs().amax(1, keepdim=True) + 1e-100
    return values.maximum(floor).rsqrt()[..., None] * (vectors.mT @ products)


def blend(previous: Tensor, fresh: Tensor, averaging: float) -> Tensor:
    """Equation 8: a factor of β PᵀP + (1 - β) FᵀF, truncated to the rank of `previous`, P."""
    stacked = torch.cat([math.sqrt(averaging) * previous, math.sqrt(1 - averaging) * fresh], 1)
    values, vectors = torch.linalg.eigh(stacked @ stacked.mT)
    kept = slice(-previous.shape[1], None)
    clipped = (_GREATEST_CURVATURE / values[:, kept].abs()).clamp(max=1.0).sqrt()
    return clipped[..., None] * (vectors[..., kept].mT @ stacked)


def decay(factor: Tensor, averaging: float) -> Tensor:
    """The factor after a step with no measurement. Tiny entries become 0, not slow denormals."""
    return torch.nn.functional.hardshrink(math.sqrt(averaging) * factor, 1e-100)
