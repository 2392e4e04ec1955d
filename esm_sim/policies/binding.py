"""What ties a saved repair to its policy and objective: their results on saved inputs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from esm_sim import storage
from esm_sim.correction import Model, Objective, tree
from esm_sim.correction.behaviour import difference, policy_behaviour, repair_behaviour
from esm_sim.correction.bounds import Bounds

FILE, _KIND = "esm-behaviour.safetensors", "behaviour"


class Binding(NamedTuple):
    example: tuple[Any, Any]
    bounds: Bounds | None
    behaviour: dict[str, Tensor]

    def require_policy(self, folder: Path, policy: Model) -> None:
        self._require(folder, "model", lambda: policy_behaviour(policy, self.example[0]))

    def require_repair(self, folder: Path, model: Model, objective: Objective) -> None:
        """`model` is the policy in the wrapper that calibration chose, if any."""
        self._require(
            folder, "model or objective", lambda: repair_behaviour(model, objective, self.example)
        )

    def _require(
        self, folder: Path, subject: str, measure: Callable[[], dict[str, Tensor]]
    ) -> None:
        try:
            cause = difference(self.behaviour, measure())
        except Exception as error:  # it is the user's code, which can raise anything
            cause = f"this one fails ({type(error).__name__}: {error})"
        if cause is not None:
            raise storage.CheckpointError(
                f"{folder} was calibrated for another {subject}: on its saved inputs, {cause}"
            )


def _packed(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Nested arrays as JSON. Each array goes into `tensors`, and leaves its name."""
    if isinstance(value, Mapping):
        return {"dict": [[key, _packed(item, tensors)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return {"tuple": [_packed(item, tensors) for item in value]}
    if value is None:
        return None
    tensors[name := f"array.{len(tensors)}"] = torch.as_tensor(value).clone()
    return name


def _unpacked(value: Any, tensors: dict[str, Tensor]) -> Any:
    if not isinstance(value, dict):
        return None if value is None else tensors.pop(value)
    if "dict" in value:
        return {key: _unpacked(item, tensors) for key, item in value["dict"]}
    return tuple(_unpacked(item, tensors) for item in value["tuple"])


def save(folder: Path, binding: Binding) -> str:
    """Returns the checksum, for the repair's own record."""
    tensors: dict[str, Tensor] = {}
    record = {name: _packed(getattr(binding, name), tensors) for name in ("example", "bounds")}
    storage.save_tensors(folder / FILE, _KIND, tensors := tensors | binding.behaviour, record)
    return storage.fingerprint(tensors)


def load(folder: Path, checksum: str) -> Binding:
    tensors, record = storage.load_tensors(folder / FILE, _KIND)
    with storage.reading(folder / FILE):
        if record["sha256"] != checksum:
            raise storage.CheckpointError(f"{folder / FILE} belongs to another repair")
        example, bounds = (_unpacked(record[name], tensors) for name in ("example", "bounds"))
        # As arrays, whose floats a stream converts to the model's precision.
        arrays = tree.tree_map(Tensor.numpy, example)
        return Binding(arrays, bounds and Bounds(*bounds), tensors)
