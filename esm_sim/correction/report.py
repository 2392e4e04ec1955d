"""What a repair did."""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor


class Outcome(IntEnum):
    """Why a step's repair ended."""

    CLOSED = 0  # the budget was 0
    SPENT = 1  # the budget's last microstep was accepted
    CONVERGED = 2  # too little decrease was predicted, or a cap left no room
    REJECTED = 3  # the last microstep failed the acceptance test
    NOT_FINITE = 4  # the loss or a derivative was NaN or infinite
    HELD = 5  # the model itself proposed a NaN, so the previous state and output were kept


@dataclass(frozen=True, kw_only=True)
class Report:
    """One step of a stream. Each field has shape (batch,); more may be added.

    Attributes:
        budget: K, the microsteps allowed.
        microsteps: those tried.
        accepted: those that passed the acceptance test.
        outcome: an `Outcome`'s value.
        saturated: whether a cap shortened a microstep.
        decrease: of the loss, from the proposal to the committed latent.
        displacement: the Euclidean distance between the two.
        metric_displacement: that distance in the metric.
        longest_microstep: the longest accepted one, in the metric.
    """

    budget: Tensor
    microsteps: Tensor
    accepted: Tensor
    outcome: Tensor
    saturated: Tensor
    decrease: Tensor
    displacement: Tensor
    metric_displacement: Tensor
    longest_microstep: Tensor


def blank_report(budget: Tensor) -> Report:
    """The report before any microstep."""
    counts = ("microsteps", "accepted", "outcome")
    lengths = ("decrease", "displacement", "metric_displacement", "longest_microstep")
    return Report(
        budget=budget,
        saturated=torch.zeros_like(budget, dtype=torch.bool),
        **{name: torch.zeros_like(budget) for name in counts},
        **{name: torch.zeros_like(budget, dtype=torch.float64) for name in lengths},
    )
