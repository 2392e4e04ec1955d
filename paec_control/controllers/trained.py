"""Controllers that `paec train` makes, and the files that hold them."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from paec_control.decoding.controller import Controller, RetrievalSettings
from paec_control.errors import PaecError, first_line
from paec_control.models.host import ModelView
from paec_control.store.store import Store
from paec_control.store.tensor_files import UNREADABLE, Saved, load


def controller_file(store: Path, name: str) -> Path:
    return store / "controllers" / f"{name}.safetensors"


def trained_names(store: Path) -> list[str]:
    return sorted(path.stem for path in (store / "controllers").glob("*.safetensors"))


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
            raise PaecError(f"{cls.trained_as} is not trained yet; run: {cls._command(store)}")
        with cls._reading(path, store):
            saved = load(path)
            controller = cls.from_saved(settings, saved)
            controller._key_space = saved.facts["key_space"]
            controller.weights_id = str(saved.facts["crc32"])
        return controller

    def suits(self, key_space: str) -> bool:
        return self._key_space in (None, key_space)

    def attach_store(self, store: Store, model: ModelView) -> None:
        if not self.suits(store.manifest.key_space):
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
