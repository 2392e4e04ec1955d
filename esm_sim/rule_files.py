"""A calibrated rule on disk: its settings as JSON, and its gate.

Each file names the backbone that it was fitted to, by that backbone's checksum.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from esm_sim import storage
from esm_sim.correction import Gate, Settings

RULES: dict[str, Literal["sketch", "euclidean"]] = {"esm": "sketch", "euclidean": "euclidean"}


@dataclass(frozen=True)
class RuleFiles:
    folder: Path
    rule: str
    backbone: str

    @property
    def settings_path(self) -> Path:
        return self.folder / f"{self.rule}.json"

    @property
    def gate_path(self) -> Path:
        return self.folder / f"{self.rule}-gate.safetensors"

    def save_settings(self, settings: Settings, record: Mapping[str, Any]) -> None:
        record = {"backbone": self.backbone, "settings": asdict(settings), **record}
        storage.save_record(self.settings_path, "calibration", record)

    def load_settings(self) -> tuple[Settings, dict[str, Any]]:
        record = storage.load_record(self._existing(self.settings_path), "calibration")
        with storage.reading(self.settings_path):
            self._require_backbone(self.settings_path, record)
            return Settings(**record["settings"]), record

    def save_gate(self, gate: Gate, record: Mapping[str, Any]) -> None:
        config = {"most_microsteps": gate.most_microsteps, "quantile": gate.quantile}
        record = {"backbone": self.backbone, "config": config, **record}
        storage.save_tensors(self.gate_path, "gate", gate.state_dict(), record)

    def load_gate(self) -> tuple[Gate, dict[str, Any]]:
        tensors, record = storage.load_tensors(self._existing(self.gate_path), "gate")
        with storage.reading(self.gate_path):
            self._require_backbone(self.gate_path, record)
            gate = Gate(**record["config"])
            gate.load_state_dict(tensors)
        return gate.requires_grad_(False), record

    def _existing(self, path: Path) -> Path:
        if not path.exists():
            raise storage.CheckpointError(
                f"{path} does not exist: repeat the `esm train` command to finish the checkpoint"
            )
        return path

    def _require_backbone(self, path: Path, record: Mapping[str, Any]) -> None:
        if record["backbone"] != self.backbone:
            raise storage.CheckpointError(
                f"{path} was fitted to another backbone: delete it and repeat `esm train`"
            )
