"""What a repair did: the diagnostics of section 8 and C.4, for one step."""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property

import torch
from torch import Tensor


class Outcome(IntEnum):
    """Why a step's repair ended."""

    CLOSED = 0  # the budget was 0
    SPENT = 1  # the budget's last microstep was accepted
    CONVERGED = 2  # too little decrease was predicted, or a cap left no room
    REJECTED = 3  # the last microstep failed the acceptance test
    NOT_FINITE = 4  # the loss or a derivative was NaN or infinite, whether or not the gate opened
    HELD = 5  # the observation or the proposal was not finite: the last state and output were kept


@dataclass(frozen=True, kw_only=True)
class Report:
    """One step of a stream. Each field and property has shape (batch,); more may be added.

    Attributes:
        budget: K, the microsteps allowed.
        microsteps: those tried.
        accepted: those that passed the acceptance test.
        rejected: those that failed it, or were not finite.
        outcome: an `Outcome`'s value.
        hard_run: for how many steps in a row, this one included, the gate has been open.
        saturated: whether a cap shortened a microstep.
        euclidean_capped: whether the Euclidean cap did.
        curtailed: whether the deadline left no time for the gate, or cut its budget.
        late: whether the call overran the deadline.
        missing: whether the context held a NaN.
        loss: at the proposal; 0 where it was not evaluated.
        decrease: of the loss, from the proposal to the committed latent.
        predicted: the decrease that the microsteps predicted, rejected ones included.
        displacement: the Euclidean distance between the two.
        metric_displacement: that distance in the metric.
        longest_microstep: the longest accepted one, in the metric.
        captured_energy: the share of the measured curvature that the metric kept; 0 if closed.
    """

    budget: Tensor
    microsteps: Tensor
    accepted: Tensor
    rejected: Tensor
    outcome: Tensor
    hard_run: Tensor
    saturated: Tensor
    euclidean_capped: Tensor
    curtailed: Tensor
    late: Tensor
    missing: Tensor
    loss: Tensor
    decrease: Tensor
    predicted: Tensor
    displacement: Tensor
    metric_displacement: Tensor
    longest_microstep: Tensor
    captured_energy: Tensor
    # `Metric.core()` of each row. Eigenvalues cost more than a repair, so they wait.
    _cores: Tensor | None = field(default=None, repr=False)

    @property
    def gain_ratio(self) -> Tensor:
        """The realised decrease over the predicted one; NaN where none was predicted."""
        return self.decrease / self.predicted

    @property
    def condition(self) -> Tensor:
        """The metric's condition number, (λ + σ₁²) / λ; NaN where the gate was closed."""
        return self._extremes[:, 0]

    @property
    def spread(self) -> Tensor:
        """That of the directions that it holds, (λ + σ₁²) / (λ + σᵣ²); NaN where closed."""
        return self._extremes[:, 0] / self._extremes[:, 1]

    @cached_property
    def _extremes(self) -> Tensor:
        extremes = torch.full_like(self.decrease, torch.nan)[:, None].repeat(1, 2)
        if self._cores is not None:
            cores = self._cores[self.budget > 0]
            values = cores.new_zeros(len(cores), 1)
            if cores.shape[1]:
                values = torch.linalg.eigvals(cores.nan_to_num(0, 0, 0)).real.clamp(min=0)
            extremes[self.budget > 0] = 1 + torch.stack([values.amax(1), values.amin(1)], 1)
        return extremes


FIELDS = tuple(entry.name for entry in fields(Report) if not entry.name.startswith("_"))
DTYPES = (
    dict.fromkeys(FIELDS[:6], torch.int64)
    | dict.fromkeys(FIELDS[6:11], torch.bool)
    | dict.fromkeys(FIELDS[11:], torch.float64)
)


def blank_fields(budget: Tensor) -> dict[str, Tensor]:
    """The report's fields before any microstep."""
    kinds = list(DTYPES.values())
    zeros = {
        dtype: iter(budget.new_zeros(kinds.count(dtype), len(budget), dtype=dtype).unbind())
        for dtype in set(kinds)
    }
    return {name: next(zeros[dtype]) for name, dtype in DTYPES.items()} | {"budget": budget}


def blank_report(budget: Tensor) -> Report:
    return Report(**blank_fields(budget))
