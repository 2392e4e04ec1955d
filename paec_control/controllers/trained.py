"""Controllers that `paec train` makes, and the files that hold them."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import safetensors
import safetensors.torch
from torch import Tensor

from paec_control.controllers.base import Controller, RetrievalSettings
from paec_control.decoding.host import ModelView
from paec_control.errors import PaecError, first_line
from paec_control.files import replacing
from paec_control.store.manifest import check_version
from paec_control.store.store import Store

FORMAT_VERSION = 1


class Saved(NamedTuple):
    tensors: dict[str, Tensor]
    facts: dict[str, Any]


def save(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """Tensors and their settings go in one file, so a crash cannot leave them mismatched."""
    metadata = {"paec": json.dumps({"format_version": FORMAT_VERSION, **facts})}
    copies = {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(safetensors.torch.save(copies, metadata))


def load(path: Path) -> Saved:
    with safetensors.safe_open(path, "pt") as file:
        facts = json.loads(file.metadata()["paec"])
        check_version(path, facts["format_version"], FORMAT_VERSION)
        return Saved({name: file.get_tensor(name).clone() for name in file.keys()}, facts)  # noqa: SIM118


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
            if not all(tensor.isfinite().all() for tensor in saved.tensors.values()):
                raise ValueError("it holds NaN or infinity")
            controller = cls.from_saved(settings, saved)
            controller._key_space = saved.facts["key_space"]
        return controller

    def attach(self, store: Store, model: ModelView) -> None:
        if self._key_space not in (None, key_space(store)):
            raise PaecError(
                f"{self.trained_as} was trained for another model or key layer; "
                f"run: {self._command(store.path)}"
            )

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
