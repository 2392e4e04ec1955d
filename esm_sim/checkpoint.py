"""Trained policies with their calibrated repair: the shipped ones, or a folder of `esm train`."""

from os import PathLike
from pathlib import Path

from esm_sim.correction import Gate, Model, Objective, Settings, Stream
from esm_sim.methods import get_method
from esm_sim.models.files import BACKBONE_FILE, load_backbone
from esm_sim.rule_files import RuleFiles
from esm_sim.storage import CheckpointError, reading
from esm_sim.tasks import get_task

__all__ = ["Checkpoint", "CheckpointError"]

_SHIPPED = Path(__file__).with_name("weights")


class Checkpoint:
    """A task's frozen policy, and the streams that repair it.

    Args:
        task: "navigation" or "torsion".
        folder: what `esm train` wrote. The default is the shipped checkpoint.

    Attributes:
        model: the frozen backbone.
        objective: the task's repair loss. Its context is the environment's `context()`.
        fingerprint: the SHA-256 of the backbone's weights.

    Raises:
        CheckpointError: a file is missing, damaged, or belongs to another task or backbone.
    """

    def __init__(self, task: str, folder: str | PathLike[str] | None = None) -> None:
        self.objective: Objective = get_task(task).objective
        self._folder = _SHIPPED / task if folder is None else Path(folder)
        if not self._folder.is_dir():
            raise CheckpointError(f"checkpoint {self._folder} is not a folder")
        backbone, record = load_backbone(self._folder)
        with reading(path := self._folder / BACKBONE_FILE):
            if record["run"]["task"] != task:
                raise CheckpointError(f"{path} was trained for {record['run']['task']}, not {task}")
        self.model: Model = backbone
        self.fingerprint: str = record["sha256"]

    def settings(self, method: str = "esm") -> Settings:
        """A method's constants."""
        rule = get_method(method).rule
        return Settings.paper() if rule is None else self._files(rule).load_settings()[0]

    def budget(self, method: str = "esm") -> Gate | int:
        """A method's gate, as a new copy, or its fixed number of microsteps."""
        rule, budget = get_method(method)
        return self._files(str(rule)).load_gate()[0] if budget == "gate" else budget

    def stream(self, method: str = "esm", *, batch_size: int = 1) -> Stream:
        """A new stream for one of the methods of `esm evaluate`."""
        settings, budget = self.settings(method), self.budget(method)
        return Stream(self.model, self.objective, settings, budget, batch_size=batch_size)

    def _files(self, rule: str) -> RuleFiles:
        return RuleFiles(self._folder, rule, self.fingerprint)
