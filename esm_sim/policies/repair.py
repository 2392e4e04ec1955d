"""A calibrated repair of a user's policy."""

import logging
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from esm_sim import storage
from esm_sim.correction import Gate, Model, Objective, Settings, Stream, tree
from esm_sim.correction.behaviour import policy_behaviour, repair_behaviour
from esm_sim.correction.bounds import Bounds
from esm_sim.policies import binding, wrapping
from esm_sim.training.files import MethodFiles

_FILES = ("esm-gate.safetensors", "esm-site.safetensors", binding.FILE, "esm.json")
_log = logging.getLogger(__name__)


def fingerprint(model: Model) -> str:
    """The checksum of the weights that the model shows through `state_dict`, if any."""
    return storage.fingerprint(getattr(wrapping.unwrapped(model), "state_dict", dict)())


def _read(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _FILES if (folder / name).exists()}


@dataclass(frozen=True)
class Repair:
    """Settings and a gate, with the model and the objective that they were fitted to.

    Attributes:
        example: an `(observation, context)` of a few steps from calibration, one a row.
        bounds: `(low, high)` of the action space, which its streams keep.
        record: the figures of its calibration.
    """

    model: Model
    objective: Objective
    settings: Settings
    gate: Gate
    _: KW_ONLY
    example: tuple[Any, Any] | None = None
    bounds: tuple[Any, Any] | None = None
    record: Mapping[str, Any] = field(default_factory=dict)

    def stream(self, **options: Any) -> Stream:
        """A new stream. The options are `Stream`'s, such as `batch_size`, `compile` and
        `deadline_ms`. `example` and `bounds` default to the repair's own."""
        usual: dict[str, Any] = {"bounds": self.bounds}
        if self.example is not None and isinstance(
            size := options.get("batch_size", 1), int | np.integer
        ):
            rows = np.arange(size) % len(tree.leaves(self.example)[0])
            usual["example"] = tree.select(self.example, rows)
        return Stream(self.model, self.objective, self.settings, self.gate, **usual | options)

    def export(
        self, folder: str | PathLike[str], *, overwrite: bool = False, **options: Any
    ) -> None:
        """Write the policy with its repair as C++ that needs no library, with test vectors.

        The options are `stream`'s, such as `batch_size`. A file in the folder that differs from
        the new one is replaced only with `overwrite`.
        """
        self.stream(compile=True, **options).export(folder, overwrite=overwrite)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `esm.json` and its tensors. The model and the objective stay yours.

        An earlier repair of the same model moves to a subfolder, `replaced-1` and so on.

        Raises:
            CheckpointError: the folder holds another model's files, or ones that cannot be read.
        """
        with TemporaryDirectory() as scratch:
            self._write(Path(scratch))
            new = _read(Path(scratch))
        storage.require_folder(folder := Path(folder))
        if (old := _read(folder)) and old != new:
            self._require_own(folder)
            storage.back_up(folder, old)
        storage.write_files(folder, new)
        for name in old.keys() - new.keys():
            (folder / name).unlink()

    @classmethod
    def load(cls, folder: str | PathLike[str], model: Model, objective: Any) -> "Repair":
        """The model and the objective must behave as those that it was calibrated with.

        Raises:
            CheckpointError: they do not, or a file is missing or damaged.
        """
        files = MethodFiles(folder := Path(folder), "esm", fingerprint(model))
        (settings, saved), (gate, gate_record) = files.load_settings(), files.load_gate()
        if saved.get("gate", gate_record["sha256"]) != gate_record["sha256"]:
            raise storage.CheckpointError(f"{files.gate_path} belongs to another repair")
        wrapped, objective = wrapping.load(folder, saved.get("site"), model, objective)
        example = bounds = None
        if saved.get("behaviour"):
            example, bounds, _ = bound = binding.load(folder, saved["behaviour"])
            bound.require_policy(folder, model)
            bound.require_repair(folder, wrapped, objective)
        else:
            _log.warning(
                "%s has no saved inputs, so it cannot be checked against the objective, and its "
                "streams keep no bounds unless given them. Calibrating again adds both.",
                folder,
            )
        return cls(
            wrapped,
            objective,
            settings,
            gate,
            example=example,
            bounds=bounds,
            record=saved.get("record", {}),
        )

    def _write(self, folder: Path) -> None:
        files = MethodFiles(folder, "esm", fingerprint(self.model))
        files.save_gate(self.gate, {})
        record = {
            "gate": files.load_gate()[1]["sha256"],
            "site": wrapping.save(folder, self.model),
            "record": self.record,
        }
        if self.example is not None:
            behaviour = policy_behaviour(wrapping.unwrapped(self.model), self.example[0])
            behaviour |= repair_behaviour(self.model, self.objective, self.example)
            bounds = None if self.bounds is None else Bounds.of(self.bounds)
            bound = binding.Binding(self.example, bounds, behaviour)
            record["behaviour"] = binding.save(folder, bound)
        files.save_settings(self.settings, record)

    def _require_own(self, folder: Path) -> None:
        files = MethodFiles(folder, "esm", fingerprint(self.model))
        try:
            # `esm.json` is written last, so a save that was cut short may have left none.
            saved = (files.load_settings if files.settings_path.exists() else files.load_gate)()[1]
            if saved.get("behaviour"):
                bound = binding.load(folder, saved["behaviour"])
                bound.require_policy(folder, wrapping.unwrapped(self.model))
            elif files.backbone == storage.fingerprint({}):
                raise storage.CheckpointError("its files do not say which model they are for")
        except storage.CheckpointError as error:
            cause = str(error).partition(": delete it")[0]
            raise storage.CheckpointError(
                f"cannot save to {folder}, which holds other work ({cause}): choose another folder"
            ) from None
