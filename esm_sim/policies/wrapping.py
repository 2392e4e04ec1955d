"""What calibration wraps around a user's model, in a file of the saved repair."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from esm_sim import storage
from esm_sim.correction import Model, Objective
from esm_sim.policies.goals import Goal, goals_of
from esm_sim.policies.sites import Offset, Site
from esm_sim.policies.steering import UNMET_DEMAND, Gains, Response, Steered

_FILE, _KIND = "esm-site.safetensors", "site"
_TENSORS = ("directions", "sensitivity", "deviations")


def unwrapped(model: Model) -> Model:
    """The user's own model."""
    return model.policy if isinstance(model, Offset | Steered) else model


def _described(goals: tuple[Goal, ...]) -> list[dict[str, Any]]:
    return json.loads(json.dumps([asdict(goal) for goal in goals]))


def save(folder: Path, model: Model) -> str | None:
    """Write the wrapper, if there is one. Returns its checksum, for the repair's own record."""
    if not isinstance(model, Offset | Steered):
        return None
    record: dict[str, Any] = {"site": asdict(model.site)}
    tensors = {}
    if isinstance(model, Steered):
        record["goals"], record["widths"] = _described(model.goals), model.widths
        record["gains"], record["time_constant"] = asdict(model.gains), model.time_constant
        tensors = {name: getattr(model, name) for name in _TENSORS}
    storage.save_tensors(folder / _FILE, _KIND, tensors, record)
    return _checksum(folder / _FILE)


def load(
    folder: Path, checksum: str | None, model: Model, objective: Any
) -> tuple[Model, Objective]:
    """The model and the objective for a stream, from the user's own and what `save` returned."""
    path, goals = folder / _FILE, goals_of(objective)
    tensors, record = storage.load_tensors(path, _KIND) if checksum else ({}, {})
    if checksum and checksum != _checksum(path):
        raise storage.CheckpointError(f"{path} belongs to another repair")
    if _described(goals) != (saved := record.get("goals", [])):
        wanted = [Goal(**goal) for goal in saved] or "a loss"
        raise storage.CheckpointError(f"{folder} was calibrated for {wanted}, not this objective")
    if not record:
        return model, objective
    site = Site(**record["site"])
    if not goals:
        return Offset(model, site), objective
    directions, sensitivity, deviations = (tensors[name] for name in _TENSORS)
    response = Response(directions, sensitivity, deviations, record["time_constant"])
    gains = Gains(**record["gains"])
    return Steered(model, goals, record["widths"], site, response, gains), UNMET_DEMAND


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
