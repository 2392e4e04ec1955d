"""The damped low-rank metric, and its Woodbury inverse (equation 9)."""

from typing import NamedTuple

import torch
from torch import Tensor


class Metric(NamedTuple):
    """G = damping + U W U^T for each episode.

    `factor` is U^T, shape (batch, rank, width). `damping` is a number or a diagonal, shape
    (batch, 1) or (batch, width). `weight`, shape (batch, rank, rank), defaults to the identity.
    """

    factor: Tensor
    damping: float | Tensor
    weight: Tensor | None = None

    def project(self, vector: Tensor) -> Tensor:
        """U^T times vectors (batch, width)."""
        return (vector[:, None] @ self.factor.mT)[:, 0]

    def inner(self, one: Tensor, other: Tensor) -> Tensor:
        low_rank = (self.project(one) * self._weigh(self.project(other)[..., None])[..., 0]).sum(1)
        return (self.damping * one * other).sum(1) + low_rank

    def norm(self, vector: Tensor) -> Tensor:
        return self.inner(vector, vector).clamp(min=0.0).sqrt()

    def core(self) -> Tensor:
        """Shape (batch, rank, rank). Its eigenvalues are those of G over the damping, less 1."""
        damping = torch.as_tensor(self.damping).to(self.factor)
        if damping.ndim and damping.shape[1] > 1:
            return self._weigh((self.factor / damping[:, None]) @ self.factor.mT)
        return self._weigh(self.factor @ self.factor.mT) / damping.view(-1, 1, 1)

    def solve(self, vector: Tensor) -> Tensor:
        """G⁻¹ v = (v - U (I + W UᵀU / λ)⁻¹ W Uᵀ v / λ) / λ, for vectors v (batch, width)."""
        if not self.factor.shape[1]:
            return vector / self.damping
        core = self.core() + torch.eye(self.factor.shape[1]).to(self.factor)
        projected = self._weigh(self.project(vector / self.damping)[..., None])
        weights = torch.linalg.solve_ex(core, projected)[0]
        return (vector - (weights.mT @ self.factor)[:, 0]) / self.damping

    def _weigh(self, columns: Tensor) -> Tensor:
        return columns if self.weight is None else self.weight @ columns
