"""Controllers that `paec train` makes, and the files that hold them."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor

from paec_control.controllers.base import Controller, Observation, RetrievalSettings
from paec_control.decoding.host import ModelView
from paec_control.errors import PaecError, first_line
from paec_control.store.neighbours import Neighbours
from paec_control.store.store import Store
from paec_control.store.tensor_files import UNREADABLE, Saved, load


def controller_file(store: Path, name: str) -> Path:
    return store / "controllers" / f"{name}.safetensors"


def trained_names(store: Path) -> list[str]:
    return sorted(path.stem for path in (store / "controllers").glob("*.safetensors"))


class TrainedController(Controller):
    """It chooses its own k and λ, and is attached to its store and model before it is used."""

    trained_as: str
    """The name of its file, and what `paec train --controller` takes."""
    published_pressure = False
    adapts_matches = False
    """Whether a source that differs from a stored one only in values gets its translation."""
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

    def suits(self, key_space: str) -> bool:
        return self._key_space in (None, key_space)

    def attach(self, store: Store, model: ModelView) -> None:
        if not self.suits(store.manifest.key_space):
            raise PaecError(
                f"{self.trained_as} was trained for another model or key layer; "
                f"run: {self._command(store.path)}"
            )

    def search(
        self, observation: Observation, rows: list[int], hidden: Sequence[np.ndarray] | None
    ) -> tuple[Neighbours, Tensor] | None:
        """For one that searches and weighs in one go: the neighbours of all rows, of which `rows`
        look, and their shares."""
        return None

    def draft(self, state: dict[str, Tensor], tokens: Tensor) -> list[int]:
        """A guess at the tokens after `tokens`, for a lone hypothesis, before its next step."""
        return []

    def near_copies(self) -> dict[int, int]:
        """For the last batch's sources that met one, the segment with nearly the same source."""
        return {}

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
