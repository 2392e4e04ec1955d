"""Controllers that `paec train` makes, and the files that hold them."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from paec_control.decoding.controller import Controller, RetrievalSettings
from paec_control.errors import PaecError, first_line
from paec_control.store.store import Store
from paec_control.store.tensor_files import UNREADABLE, Saved, load, load_arrays

if TYPE_CHECKING:
    from paec_control.models.host import ModelView

_FILE_OF = {"adaptive": "adaptive", "paec": "paec", "paec-online": "paec", "auto": "auto"}


def controller_file(store: Path, name: str) -> Path:
    return store / "controllers" / f"{name}.safetensors"


def trained_names(store: Path) -> list[str]:
    return sorted(path.stem for path in (store / "controllers").glob("*.safetensors"))


def trained_facts(store: Path, key_space: str) -> dict[str, dict[str, Any]]:
    """What was saved with each controller that suits the store. It raises if one is damaged, and
    needs no PyTorch."""
    found: dict[str, dict[str, Any]] = {}
    for name, file in _FILE_OF.items():
        if controller_file(store, file).exists():
            with _reading(store, file):
                facts = load_arrays(controller_file(store, file))[1]
                found |= {name: facts} if facts["key_space"] == key_space else {}
    return found


class TrainedController(Controller):
    """It chooses its own k and λ, with weights that suit one model and key layer."""

    trained_as: str
    """The name of its file, and what `paec train --controller` takes."""
    _key_space: str | None = None

    @classmethod
    def from_saved(cls, settings: RetrievalSettings, saved: Saved) -> Self:
        raise NotImplementedError

    @classmethod
    def load(cls, store: Path, settings: RetrievalSettings) -> Self:
        path = controller_file(store, cls.trained_as)
        if not path.exists():
            command = _command(store, cls.trained_as)
            raise PaecError(f"{cls.trained_as} is not trained yet; run: {command}")
        with _reading(store, cls.trained_as):
            saved = load(path)
            controller = cls.from_saved(settings, saved)
            controller._key_space = saved.facts["key_space"]
            controller.weights_id = str(saved.facts["crc32"])
        return controller

    def suits(self, key_space: str) -> bool:
        return self._key_space in (None, key_space)

    def attach_store(self, store: Store, model: "ModelView") -> None:
        if not self.suits(store.manifest.key_space):
            raise PaecError(
                f"{self.trained_as} was trained for another model or key layer; "
                f"run: {_command(store.path, self.trained_as)}"
            )


def _command(store: Path, name: str) -> str:
    return shlex.join(["paec", "train", str(store), "--controller", name])


@contextmanager
def _reading(store: Path, name: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise PaecError(
            f"{controller_file(store, name)} is damaged ({first_line(error)}); restore a copy, "
            f"or run: {_command(store, name)}"
        ) from error
