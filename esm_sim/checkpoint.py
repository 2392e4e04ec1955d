"""Trained policies with their calibrated repair: the shipped ones, or a folder of `esm train`."""

from os import PathLike
from pathlib import Path

from esm_sim.correction import Gate, Objective, Rule, Settings, Stream
from esm_sim.correction.controller import Controller
from esm_sim.correction.escalation import Fallback
from esm_sim.methods.source import CheckpointSource
from esm_sim.models import Backbone
from esm_sim.storage import CheckpointError
from esm_sim.tasks import get_task

__all__ = ["Checkpoint", "CheckpointError"]


class Checkpoint:
    """A task's frozen policy, and the streams that repair it.

    Args:
        task: "navigation" or "torsion". Their MuJoCo forms share their checkpoints.
        folder: what `esm train` wrote. The default is the shipped checkpoint.

    Attributes:
        objective: the task's repair loss. Its context is the environment's `context()`.
        fingerprint: the SHA-256 of the backbone's weights.

    Raises:
        CheckpointError: a file is missing, damaged, or belongs to another task or backbone.
    """

    def __init__(self, task: str, folder: str | PathLike[str] | None = None) -> None:
        self._source = CheckpointSource(get_task(task), None if folder is None else Path(folder))
        self.objective: Objective = self._source.task.objective
        self.fingerprint: str = self._source.fingerprint

    @property
    def model(self) -> Backbone:
        """The frozen backbone. After `model.to(device)`, new streams run there, in PyTorch."""
        return self._source.model

    def settings(self, method: str = "esm") -> Settings:
        """A method's constants."""
        return self._source.settings(method)

    def budget(self, method: str = "esm") -> Gate | int:
        """A method's gate, as a new copy, or its fixed number of microsteps."""
        return self._source.budget(method)

    def stream(
        self,
        method: str = "esm",
        *,
        batch_size: int = 1,
        fast: bool = True,
        deadline_ms: float | None = None,
        observe_only: bool = False,
        settings: Settings | None = None,
        budget: Gate | int | None = None,
    ) -> Stream:
        """A new stream for a method of `esm evaluate` that repairs the latent.

        With a batch size of one, or a deadline, it has been warmed up.

        Args:
            fast: whether to run the compiled path, and not the eager one that is its reference.
            deadline_ms, observe_only: as for `Stream`.
            settings, budget: in place of the method's own.
        """
        return self._source.stream(
            method,
            settings=settings,
            budget=budget,
            batch_size=batch_size,
            fast=fast,
            deadline_ms=deadline_ms,
            observe_only=observe_only,
        )

    def controller(self, method: str, *, batch_size: int = 1) -> Controller:
        """Any method of `esm evaluate`, with a stream's `step`, `reset`, `keep` and `report`."""
        return self._source.controller(method, batch_size=batch_size)

    def rules(self) -> dict[str, Rule]:
        """Rules for an `Escalation` of the `esm` stream, calibrated to spare ordinary episodes."""
        from esm_sim.methods.baselines import load_rules

        return load_rules(self._source)

    def fallback(self) -> Fallback:
        """The task's planner, for an `Escalation`: CEM on a new route, or iLQR-lite."""
        from esm_sim.methods.baselines import load_fallback

        return load_fallback(self._source)
