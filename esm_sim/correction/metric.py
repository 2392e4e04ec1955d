"""The damped low-rank metric, and its Woodbury inverse (equation 9)."""

from typing import NamedTuple

import torch
from torch import Tensor


class Metric(NamedTuple):
    """G = damping * I + U U^T for each episode. `factor` is U^T, shape (batch, rank, width)."""

    factor: Tensor
    damping: float

    def project(self, vector: Tensor) -> Tensor:
        """U^T times vectors (batch, width)."""
        return (vector[:, None] @ self.factor.mT)[:, 0]

    def inner(self, one: Tensor, other: Tensor) -> Tensor:
        low_rank = (self.project(one) * self.project(other)).sum(1)
        return self.damping * (one * other).sum(1) + low_rank

    def norm(self, vector: Tensor) -> Tensor:
        return self.inner(vector, vector).sqrt()

    def solve(self, vector: Tensor) -> Tensor:
        """The inverse of G times vectors (batch, width)."""
        core = self.factor @ self.factor.mT
        core.diagonal(dim1=1, dim2=2).add_(self.damping)
        weights = torch.linalg.solve_ex(core, self.project(vector)[..., None])[0]
        return (vector - (weights.mT @ self.factor)[:, 0]) / self.damping
