"""Controllers that `paec train` makes, and the files that hold them."""

import json
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors
import safetensors.torch
from torch import Tensor

from paec_control.controllers.base import Controller, Observation, RetrievalSettings
from paec_control.decoding.host import ModelView
from paec_control.errors import PaecError, first_line
from paec_control.files import replacing
from paec_control.store.manifest import check_version
from paec_control.store.neighbours import Neighbours
from paec_control.store.store import Store

FORMAT_VERSION = 1


class Saved(NamedTuple):
    tensors: dict[str, Tensor]
    facts: dict[str, Any]


def save(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """Tensors and their settings go in one file, so a crash cannot leave them mismatched."""
    copies = {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}
    header = {"format_version": FORMAT_VERSION, "crc32": _checksum(copies), **facts}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(safetensors.torch.save(copies, {"paec": json.dumps(header)}))


def load(path: Path) -> Saved:
    with safetensors.safe_open(path, "pt") as file:
        facts = json.loads(file.metadata()["paec"])
        check_version(path, facts["format_version"], FORMAT_VERSION)
        names = file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    if facts["crc32"] != _checksum(tensors):
        raise ValueError("it fails its checksum")
    return Saved(tensors, facts)


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return total


UNREADABLE = (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError)


def controller_file(store: Path, name: str) -> Path:
    return store / "controllers" / f"{name}.safetensors"


def trained_names(store: Path) -> list[str]:
    return sorted(path.stem for path in (store / "controllers").glob("*.safetensors"))


def key_space(store: Store) -> str:
    """What a trained controller is tied to."""
    return f"{store.manifest.fingerprint}/{store.manifest.model.key_layer}"


class TrainedController(Controller):
    """It chooses its own k and λ, and is attached to its store and model before it is used."""

    trained_as: str
    """The name of its file, and what `paec train --controller` takes."""
    published_pressure = False
    _key_space: str | None = None

    @classmethod
    def from_saved(cls, settings: RetrievalSettings, saved: Saved) -> Self:
        raise NotImplementedError

    @classmethod
    def load(cls, store: Path, settings: RetrievalSettings) -> Self:
        path = controller_file(store, cls.trained_as)
        if not path.exists():
            raise PaecError(f"{cls.trained_as} is not trained yet; run: {cls._command(store)}")
        with cls._reading(path, store):
            saved = load(path)
            controller = cls.from_saved(settings, saved)
            controller._key_space = saved.facts["key_space"]
        return controller

    def attach(self, store: Store, model: ModelView) -> None:
        if self._key_space not in (None, key_space(store)):
            raise PaecError(
                f"{self.trained_as} was trained for another model or key layer; "
                f"run: {self._command(store.path)}"
            )

    def search(
        self, observation: Observation, rows: list[int], hidden: Sequence[np.ndarray] | None
    ) -> Neighbours | None:
        """For one with a search of its own: the neighbours of all rows, of which `rows` look."""
        return None

    def draft(self, state: dict[str, Tensor], tokens: Tensor) -> list[int]:
        """A guess at the tokens after `tokens`, for a lone hypothesis, before its next step."""
        return []

    @classmethod
    def _command(cls, store: Path) -> str:
        return shlex.join(["paec", "train", str(store), "--controller", cls.trained_as])

    @classmethod
    @contextmanager
    def _reading(cls, path: Path, store: Path) -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            raise PaecError(
                f"{path} is damaged ({first_line(error)}); restore a copy, "
                f"or run: {cls._command(store)}"
            ) from error
