"""The constants of a repair: its damping, its trust region and its choice of parts."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

MetricName = Literal["sketch", "euclidean", "gauss-newton"]
_CHOICES = {
    "metric": get_args(MetricName),
    "search": ("cauchy", "unit"),
    "acceptance": ("ratio", "none"),
    **dict.fromkeys(("adaptive_damping", "gradient_probe", "rollback"), (False, True)),
}
_POSITIVE = ("damping", "step_radius", "total_radius", "euclidean_radius")
_FRACTIONS = ("averaging", "least_ratio", "backtrack")
_COUNTS = ("rank", "probes")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a repair moves. Damping and radii belong to the scale of the loss: calibrate them.

    Attributes:
        damping: λ, the metric's curvature outside the sketch.
        step_radius: ρ_step, the cap on one microstep, in the metric.
        total_radius: ρ_tot, the cap on the distance from the proposal, in the metric.
        euclidean_radius: ρ_Euc, the cap on that distance in latent units.
        metric: "gauss-newton" for the exact pullback (equation 6), at one VJP for each output;
            "sketch" (equation 8), for large outputs; "euclidean" for the damping alone.
        search: "cauchy" takes the step length that is best under the true curvature along the
            direction, for one more JVP and VJP. "unit" trusts the metric, as in Algorithm 1.
        backtrack: after a rejection, the next microstep retries at this fraction of the length.
            0 stops, as in Algorithm 1.
        rank: r, the number of directions that the sketch keeps.
        probes: r_0, the number of directions measured each time the gate opens.
        averaging: β, the share of the old sketch that a step keeps.
        least_decrease: δ_pred. A microstep that predicts no more than this ends the repair.
        least_ratio: η_min, the least ratio of realised to predicted decrease that is accepted.
        acceptance: "ratio" is that test (equation 12). "none" accepts every finite microstep.
        adaptive_damping: whether each episode's damping doubles after a step that realised under
            a quarter of its prediction, and halves after one over three quarters, within 16-fold.
        gradient_probe: whether the gradient replaces one of the sketch's probes.
        rollback: whether the sketch forgets its measurement when a repair ends in a rejection.
    """

    damping: float
    step_radius: float
    total_radius: float
    euclidean_radius: float
    metric: MetricName = "sketch"
    search: Literal["cauchy", "unit"] = "cauchy"
    backtrack: float = 0.25
    rank: int = 16
    probes: int = 8
    averaging: float = 0.5
    least_decrease: float = 1e-6
    least_ratio: float = 0.1
    acceptance: Literal["ratio", "none"] = "ratio"
    adaptive_damping: bool = False
    gradient_probe: bool = False
    rollback: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            number = value if isinstance(value, Real) else math.nan
            if name in _CHOICES:
                valid, expected = value in _CHOICES[name], f"one of {_CHOICES[name]}"
            elif name in _POSITIVE:
                valid, expected = 0 < float(number) < 1e100, "positive and finite"
            elif name in _FRACTIONS:
                valid, expected = 0 <= float(number) < 1, "at least 0 and below 1"
            elif name in _COUNTS:
                valid, expected = isinstance(value, Integral) and int(value) > 0, "1 or more"
            else:
                valid, expected = 0 <= float(number) < math.inf, "0 or more"
            if not valid:
                raise ValueError(f"{name} must be {expected}, got {value!r}")

    @classmethod
    def paper(cls) -> "Settings":
        """Algorithm 1 with the constants of section 7, as published."""
        return cls(
            damping=1e-3,
            step_radius=0.10,
            total_radius=0.18,
            euclidean_radius=0.35,
            search="unit",
            backtrack=0.0,
            averaging=0.92,
        )
