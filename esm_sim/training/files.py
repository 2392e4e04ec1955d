"""A calibrated method or a tuned baseline on disk: its settings as JSON, and its tensors.

Each file names the backbone that it was fitted to, by that backbone's checksum. Settings and
gates that are replaced are backed up first.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from esm_sim import storage
from esm_sim.correction import Gate, Settings

TRAINED = ("esm", "euclidean")  # those of `esm train`


@dataclass(frozen=True)
class MethodFiles:
    folder: Path
    method: str
    backbone: str

    @property
    def settings_path(self) -> Path:
        return self.folder / f"{self.method}.json"

    @property
    def gate_path(self) -> Path:
        return self.folder / f"{self.method}-gate.safetensors"

    @property
    def weights_path(self) -> Path:
        return self.folder / f"{self.method}.safetensors"

    def save_settings(self, settings: Settings, record: Mapping[str, Any]) -> None:
        record = {"backbone": self.backbone, "settings": asdict(settings), **record}
        storage.back_up(self.folder, [self.settings_path.name])
        storage.save_record(self.settings_path, "calibration", record)

    def load_settings(self) -> tuple[Settings, dict[str, Any]]:
        record = self._record("calibration")
        with storage.reading(self.settings_path):
            return Settings(**record["settings"]), record

    def save_parameters(self, parameters: Mapping[str, float], record: Mapping[str, Any]) -> None:
        record = {"backbone": self.backbone, "parameters": parameters, **record}
        storage.back_up(self.folder, [self.settings_path.name])
        storage.save_record(self.settings_path, "baseline", record)

    def load_parameters(self) -> tuple[dict[str, float], dict[str, Any]]:
        record = self._record("baseline")
        with storage.reading(self.settings_path):
            parameters = {name: float(value) for name, value in dict(record["parameters"]).items()}
            for name, value in parameters.items():
                if not math.isfinite(value):
                    raise ValueError(f"{name} is {value}")
        return parameters, record

    def save_gate(self, gate: Gate, record: Mapping[str, Any]) -> None:
        config = {
            "most_microsteps": len(gate.state_dict()["layers.2.bias"]) - 1,
            "quantile": gate.quantile,
            "gradients": gate.gradients,
        }
        record = {
            "backbone": self.backbone,
            "config": config,
            "cap": gate.most_microsteps,
            **record,
        }
        storage.back_up(self.folder, [self.gate_path.name])
        storage.save_tensors(self.gate_path, "gate", gate.state_dict(), record)

    def load_gate(self) -> tuple[Gate, dict[str, Any]]:
        tensors, record = self._tensors(self.gate_path, "gate")
        with storage.reading(self.gate_path):
            gate = Gate(**record["config"])
            gate.load_state_dict(tensors)
            gate.most_microsteps = int(record.get("cap", gate.most_microsteps))
        return gate.requires_grad_(False), record

    def save_weights(self, tensors: Mapping[str, Tensor]) -> None:
        record = {"backbone": self.backbone}
        storage.save_tensors(self.weights_path, "baseline's weights", tensors, record)

    def load_weights(self) -> dict[str, Tensor]:
        return self._tensors(self.weights_path, "baseline's weights")[0]

    def _record(self, kind: str) -> dict[str, Any]:
        path = self.settings_path
        return self._checked(path, storage.load_record(self._existing(path), kind))

    def _tensors(self, path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = storage.load_tensors(self._existing(path), kind)
        return tensors, self._checked(path, record)

    @property
    def _command(self) -> str:
        return "esm train" if self.method in TRAINED else "esm tune"

    def _existing(self, path: Path) -> Path:
        if not path.exists():
            raise storage.CheckpointError(
                f"{path} does not exist: run `{self._command}` on this folder to make it"
            )
        return path

    def _checked(self, path: Path, record: dict[str, Any]) -> dict[str, Any]:
        with storage.reading(path):
            if record["backbone"] != self.backbone:
                raise storage.CheckpointError(
                    f"{path} was fitted to another backbone: delete it and repeat `{self._command}`"
                )
        return record
