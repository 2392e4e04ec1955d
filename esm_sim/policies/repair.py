"""A calibrated repair of a user's policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from esm_sim import storage
from esm_sim.correction import Gate, Model, Objective, Settings, Stream
from esm_sim.policies import wrapping
from esm_sim.training.files import MethodFiles


def fingerprint(model: Model) -> str:
    """The checksum of the weights that the model shows through `state_dict`, if any."""
    return storage.fingerprint(getattr(wrapping.unwrapped(model), "state_dict", dict)())


@dataclass(frozen=True)
class Repair:
    """Settings and a gate, with the model and the objective that they were fitted to."""

    model: Model
    objective: Objective
    settings: Settings
    gate: Gate
    record: Mapping[str, Any] = field(default_factory=dict, kw_only=True)  # of its calibration

    def stream(self, **options: Any) -> Stream:
        """A new stream. The options are `Stream`'s, such as `batch_size` and `deadline_ms`."""
        return Stream(self.model, self.objective, self.settings, self.gate, **options)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `esm.json` and `esm-gate.safetensors`. The model and the objective stay yours."""
        files = MethodFiles(Path(folder), "esm", fingerprint(self.model))
        files.save_gate(self.gate, {})
        site = wrapping.save(Path(folder), self.model)
        files.save_settings(self.settings, {"site": site, "record": self.record})

    @classmethod
    def load(cls, folder: str | PathLike[str], model: Model, objective: Any) -> "Repair":
        """Raises `CheckpointError` if a file is missing or damaged, or the weights have changed."""
        files = MethodFiles(Path(folder), "esm", fingerprint(model))
        settings, saved = files.load_settings()
        model, objective = wrapping.load(Path(folder), saved.get("site"), model, objective)
        return cls(model, objective, settings, files.load_gate()[0], record=saved.get("record", {}))
