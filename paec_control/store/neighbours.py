"""The result of a search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Neighbours:
    """Each field is [rows, k], nearest first. A row may have fewer than k: see `found`."""

    distances: Tensor
    """Squared Euclidean distances; infinite where there is no neighbour."""
    tokens: Tensor
    """The token that came next in the memory. Ids beyond the vocabulary are pieces it lacks."""
    segments: Tensor
    """The id of the memory's segment; −1 where there is no neighbour."""
    positions: Tensor
    """The token's place in that segment's translation, from 0."""

    @property
    def found(self) -> Tensor:
        return self.segments >= 0

    def softmax(self, temperature: float) -> Tensor:
        """Weights in proportion to exp(−distance / temperature); zeros in a row that found none."""
        return torch.softmax((self.distances[:, :1] - self.distances) / temperature, 1).nan_to_num()

    def to(self, device: torch.device) -> "Neighbours":
        if device == self.distances.device:
            return self
        return Neighbours(*(column.to(device) for column in self._columns()))

    @staticmethod
    def merge(parts: Sequence[tuple[list[int], "Neighbours"]], rows: int) -> "Neighbours":
        """Put the results of searches for some rows each into one table of `rows` rows."""
        if len(parts[0][0]) == rows:
            return parts[0][1]
        shape = (rows, max(part.tokens.shape[1] for _, part in parts))
        merged = Neighbours(*(torch.full(shape, missing) for missing in (math.inf, 0, -1, 0)))
        for places, part in parts:
            for whole, column in zip(merged._columns(), part._columns(), strict=True):
                whole[places, : column.shape[1]] = column
        return merged

    def _columns(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]
