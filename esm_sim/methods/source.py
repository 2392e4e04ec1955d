"""The methods that a checkpoint's folder can run on a task. `Checkpoint` is its public face."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from esm_sim.correction import Gate, Settings, Stream
from esm_sim.correction.controller import Controller
from esm_sim.methods.registry import METHODS, get_method, get_stream_method
from esm_sim.models.files import BACKBONE_FILE, load_backbone
from esm_sim.storage import CheckpointError, reading, write_files
from esm_sim.tasks.task import ShippedTask, Task
from esm_sim.training.files import MethodFiles

SHIPPED = Path(__file__).parents[1] / "weights"


class Source(Protocol):
    """What `esm evaluate` and `esm bench` run: a `CheckpointSource`, or a `UserSource`."""

    @property
    def task(self) -> Task: ...

    @property
    def model(self) -> Any: ...

    @property
    def fingerprint(self) -> str: ...

    def available(self) -> list[str]: ...

    def settings(self, method: str) -> Settings: ...

    def stream(self, method: str, **options: Any) -> Stream: ...

    def exportable(self, batch_size: int) -> Stream: ...

    def controller(self, method: str, *, batch_size: int = 1, fast: bool = True) -> Controller: ...


class CheckpointSource:
    """A pickled one carries its files, so that a Ray worker needs no shared disk."""

    def __init__(self, task: ShippedTask, folder: Path | None = None) -> None:
        self.task, self.folder = task, SHIPPED / task.policy if folder is None else folder
        if not self.folder.is_dir():
            raise CheckpointError(f"checkpoint {self.folder} is not a folder")
        self.model, record = load_backbone(self.folder)
        with reading(path := self.folder / BACKBONE_FILE):
            self.run = record["run"]
            if self.run["task"] != task.policy:
                raise CheckpointError(
                    f"{path} was trained for {self.run['task']}, not {task.policy}"
                )
        self.fingerprint: str = record["sha256"]

    def __getstate__(self) -> tuple[ShippedTask, dict[str, bytes]]:
        return self.task, self.contents()

    def __setstate__(self, state: tuple[ShippedTask, dict[str, bytes]]) -> None:
        self._copy = TemporaryDirectory(prefix="esm-")
        write_files(folder := Path(self._copy.name), state[1])
        CheckpointSource.__init__(self, state[0], folder)

    def contents(self) -> dict[str, bytes]:
        """The backbone's file and every method's, by their paths within the folder."""
        paths = [self.folder / BACKBONE_FILE]
        for method in METHODS:
            files = self.files(method)
            paths += [files.weights_path, files.settings_path, files.gate_path]
            paths += sorted((self.folder / method).glob("*.safetensors"))
        return {p.relative_to(self.folder).as_posix(): p.read_bytes() for p in paths if p.exists()}

    def files(self, method: str) -> MethodFiles:
        return MethodFiles(self.folder, method, self.fingerprint)

    def require(self, method: str) -> None:
        if (only_for := get_method(method).only_for) not in (None, self.task.policy):
            raise ValueError(f"method {method!r} is for {only_for} only")

    def available(self) -> list[str]:
        """The methods that the folder has been trained or tuned for."""

        def has(method: str) -> bool:
            if method == "static" and self.task.distorted(self.model) is not self.model:
                return False  # it has only a fast path
            entry = METHODS[method]
            if entry.family == "attention":
                return (self.folder / method / BACKBONE_FILE).exists()
            owner = entry.calibration if entry.family == "stream" else method
            return owner is None or self.files(owner).settings_path.exists()

        return list(filter(has, METHODS))

    def settings(self, method: str) -> Settings:
        owner = get_stream_method(method).calibration
        return Settings.paper() if owner is None else self.files(owner).load_settings()[0]

    def budget(self, method: str) -> Gate | int:
        entry = get_stream_method(method)
        return self.gate(str(entry.calibration)) if entry.budget == "gate" else entry.budget

    def gate(self, method: str) -> Gate:
        return self.files(method).load_gate()[0]

    def options(self, method: str) -> dict[str, Any]:
        """What a method's stream takes beside its settings and its budget."""
        if method != "static":
            return {}
        with reading((files := self.files(method)).weights_path):
            factor = files.load_weights()["factor"]
            return {"factor": factor.reshape(-1, self.model.config.width).numpy()}

    def stream(
        self,
        method: str,
        *,
        settings: Settings | None = None,
        budget: Gate | int | None = None,
        batch_size: int = 1,
        **options: Any,
    ) -> Stream:
        """A stream for one episode at a time, or with a deadline, comes warmed up."""
        settings = self.settings(method) if settings is None else settings
        budget = self.budget(method) if budget is None else budget
        options |= self.options(method)
        if batch_size == 1 or options.get("deadline_ms") is not None:
            options["example"] = self.task.example(batch_size)
        return self.task.stream(self.model, settings, budget, batch_size=batch_size, **options)

    def exportable(self, batch_size: int) -> Stream:
        """The stream of `esm`, compiled to C++, with the task's loss in PyTorch operations."""
        from esm_sim.tasks.portable import OBJECTIVES, READ

        own, (observation, context) = OBJECTIVES[self.task.policy], self.task.example(batch_size)
        objective = replace(
            self.task.objective,
            loss=own.loss,
            gradient=own.gradient,
            weight=own.weight,
            risk=own.risk,
        )
        example = observation, {key: context[key] for key in READ[self.task.policy]}
        return replace(self.task, objective=objective).stream(
            self.model,
            self.settings("esm"),
            self.budget("esm"),
            fast=False,
            batch_size=batch_size,
            example=example,
            compile=True,
        )

    def controller(self, method: str, *, batch_size: int = 1, fast: bool = True) -> Controller:
        self.require(method)
        if METHODS[method].family == "stream":
            return self.stream(method, batch_size=batch_size, fast=fast)
        from esm_sim.methods.baselines import assemble

        return assemble(self, method, batch_size, fast)
