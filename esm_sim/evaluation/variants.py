"""The ablations and sweeps of Tables 3, 13 and 14 and Figure 6. Each swaps one part of a method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from esm_sim.correction import Gate, Settings
from esm_sim.methods.source import CheckpointSource
from esm_sim.seeds import Split
from esm_sim.storage import reading
from esm_sim.training.calibration import UNCAPPED
from esm_sim.training.gate import train_gate
from esm_sim.training.trials import Trials

RANK_SWEEP = "Rank of the sketch (Figure 6)"
PARTS = "Parts (Table 3)"
_RADII = ("step_radius", "total_radius", "euclidean_radius")
_PAPERS_RADII = (0.05, 0.10, 0.18, 0.30, 0.50)  # the third is its default


@dataclass(frozen=True)
class Variant:
    """A method, `base`, with other settings, another budget or another gate."""

    base: str = "esm"
    settings: Mapping[str, Any] = field(default_factory=dict)
    total_radius: float = 1.0  # a multiple of the calibrated one
    most_microsteps: int | None = None  # caps the base's gate
    gate: Mapping[str, Any] | None = None  # trains a new gate, with these options of `train_gate`
    static: bool = False
    split: Split = Split.TEST

    def build(self, source: CheckpointSource, trials: Trials) -> tuple[Settings, Gate | int, dict]:
        """The settings, the budget and the options of its stream."""
        settings, budget = source.settings(self.base), source.budget(self.base)
        settings = replace(settings, total_radius=self.total_radius * settings.total_radius)
        settings = replace(settings, **self.settings)
        if self.gate is not None:
            with reading((files := source.files(self.base)).settings_path):
                level = files.load_settings()[1]["median_loss"]
                mean_budget = files.load_gate()[1]["inputs"]["mean_budget"]
            budget = train_gate(trials, settings, level, mean_budget, **self.gate)[0]
        if self.most_microsteps is not None and isinstance(budget, Gate):
            budget.most_microsteps = self.most_microsteps
        return settings, budget, source.options("static") if self.static else {}


def _candidate(base: str = "esm", gate: Any = None, **settings: Any) -> Variant:
    return Variant(base, settings, gate=gate, split=Split.VALIDATION)


GROUPS: dict[str, dict[str, Variant]] = {
    PARTS: {
        "ESM": Variant(),
        "No gate": Variant("always-on"),
        "No decoder metric": Variant(settings={"metric": "euclidean", "search": "cauchy"}),
        "Static metric": Variant(settings={"metric": "sketch", "search": "cauchy"}, static=True),
        "No trust region": Variant(settings=dict.fromkeys(_RADII, UNCAPPED)),
        "No acceptance test": Variant(settings={"acceptance": "none"}),
    },
    "Choices (Table 13)": {
        "Dense pullback, gate with gradients": Variant(),
        "Residual-only gate": Variant(gate={"gradients": False}),
        "Sketch, kept after a rejection": Variant("sketch"),
        "Sketch, rolled back": Variant("sketch", {"rollback": True}),
    },
    "Most microsteps (Table 14)": {
        "0": Variant("frozen"),
        "1": Variant(most_microsteps=1),
        "2": Variant(most_microsteps=2),
        "3": Variant(),
        "4": Variant(gate={"most_microsteps": 4}),
    },
    "Total radius, over the calibrated one (Table 14)": {
        f"{radius / 0.18:.2f}": Variant(total_radius=radius / 0.18) for radius in _PAPERS_RADII
    },
    RANK_SWEEP: {
        str(rank): Variant("sketch", {} if rank == 16 else {"rank": rank})
        for rank in (1, 4, 8, 16, 32)
    },
    "Candidates for the default, on validation episodes": {
        "Sketch": _candidate("sketch"),
        "Sketch, a gradient probe": _candidate("sketch", gradient_probe=True),
        "Sketch, adaptive damping": _candidate("sketch", adaptive_damping=True),
        "Gauss-Newton": _candidate(adaptive_damping=False),
        "Gauss-Newton, adaptive damping": _candidate(adaptive_damping=True),
        "Gauss-Newton, labels by the 90% rule": _candidate(gate={"share": 0.9}),
        "Gauss-Newton, a gate from frozen rollouts": _candidate(gate={"closed_loop": False}),
    },
}
