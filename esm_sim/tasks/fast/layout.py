"""Settings, gates and reports, in the forms that the compiled repair takes."""

from typing import NamedTuple

import numpy as np
import torch

from esm_sim.correction import Gate, Objective, Report, Settings
from esm_sim.correction.report import DTYPES, FIELDS
from esm_sim.jit import Array

# The columns of a report, and of the memory after its four recent averages.
(
    BUDGET,
    MICROSTEPS,
    ACCEPTED,
    REJECTED,
    OUTCOME,
    HARD_RUN,
    SATURATED,
    EUCLIDEAN_CAPPED,
    CURTAILED,
    LATE,
    MISSING,
    LOSS,
    DECREASE,
    PREDICTED,
    DISPLACEMENT,
    METRIC_DISPLACEMENT,
    LONGEST_MICROSTEP,
    CAPTURED_ENERGY,
) = range(len(FIELDS))
POSITION, DOUBLINGS, RUN, MEMORY_SIZE = 4, 5, 6, 7
ASK_THE_GATE = -1


class Constants(NamedTuple):
    """`Settings`, and the objective's priors."""

    damping: float
    step_radius: float
    total_radius: float
    euclidean_radius: float
    backtrack: float
    averaging: float
    least_decrease: float
    least_ratio: float
    output_prior: float
    latent_prior: float
    probes: int  # 0 if the factor is never measured
    exact: bool
    cauchy: bool
    tested: bool
    adaptive_damping: bool
    gradient_probe: bool
    rollback: bool

    @classmethod
    def of(cls, settings: Settings, objective: Objective) -> "Constants":
        numbers = vars(settings) | vars(objective)
        return cls._make(
            [
                *(float(numbers[name]) for name in cls._fields[:10]),
                int(settings.probes) if settings.metric == "sketch" else 0,
                settings.metric == "gauss-newton",
                settings.search == "cauchy",
                settings.acceptance == "ratio",
                *(bool(numbers[name]) for name in cls._fields[14:]),
            ]
        )


class Classifier(NamedTuple):
    """A `Gate`, with its temperature folded into the last layer."""

    scaling: Array  # each diagnostic's unit, mean and scale
    first: Array  # with the bias as its last column
    second: Array
    gradients: bool

    @classmethod
    def of(cls, gate: Gate | None) -> "Classifier":
        if gate is None:
            return cls(np.empty((3, 0)), np.empty((0, 0)), np.empty((0, 0)), False)
        parts = gate.state_dict()
        first, second = (
            torch.column_stack([parts[f"layers.{n}.weight"], parts[f"layers.{n}.bias"]])
            for n in (0, 2)
        )
        scaling = torch.stack([gate.unit, gate.mean, gate.scale])
        arrays = (
            part.double().numpy(force=True) for part in (scaling, first, second / gate.temperature)
        )
        return cls._make([*arrays, bool(gate.gradients)])


def as_report(table: Array, cores: Array) -> Report:
    columns = np.ascontiguousarray(table.T).copy()
    kinds = {
        torch.int64: columns[:SATURATED].astype(np.int64),
        torch.bool: columns > 0,
        torch.float64: columns,
    }
    fields = {name: torch.from_numpy(kinds[DTYPES[name]][n]) for n, name in enumerate(FIELDS)}
    return Report(**fields, _cores=torch.from_numpy(cores.copy()))
