"""The three caps of the trust region (equation 10)."""

from collections.abc import Callable

import torch
from torch import Tensor

from esm_sim.correction.metric import Metric
from esm_sim.correction.settings import Settings

INSIDE = 0.999  # a capped step stops this short, so that rounding cannot carry it over

Inner = Callable[[Tensor, Tensor], Tensor]


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(1)


def _to_boundary(inner: Inner, offset: Tensor, direction: Tensor, radius: float) -> Tensor:
    """The greatest α with |o + α d| ≤ r: (√((o·d)² + |d|² (r² - |o|²)) - o·d) / |d|²."""
    square, along = inner(direction, direction), inner(offset, direction)
    room = ((INSIDE * radius) ** 2 - inner(offset, offset)).clamp(min=0.0)
    length = ((along.square() + square * room).sqrt() - along) / square
    return length.nan_to_num(0.0)


def longest_steps(
    metric: Metric, offset: Tensor, direction: Tensor, settings: Settings
) -> tuple[Tensor, Tensor]:
    """The greatest multiples of `direction` that the metric's caps and the Euclidean cap allow."""
    step = INSIDE * settings.step_radius / metric.norm(direction)
    total = _to_boundary(metric.inner, offset, direction, settings.total_radius)
    euclidean = _to_boundary(_dot, offset, direction, settings.euclidean_radius)
    return torch.minimum(step, total), euclidean


def within_caps(metric: Metric, offset: Tensor, step: Tensor, settings: Settings) -> Tensor:
    """Whether a step, as rounded to the model's precision, respects all caps."""
    return (
        (metric.norm(step) <= settings.step_radius)
        & (metric.norm(offset + step) <= settings.total_radius)
        & ((offset + step).norm(dim=1) <= settings.euclidean_radius)
    )
