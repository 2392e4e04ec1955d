"""Where training keeps what it has done, so that a stopped run goes on and a changed one reuses."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from paec_control.controllers.trained import UNREADABLE, load, save
from paec_control.errors import PaecError


class Workshop:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def kept(
        self, name: str, inputs: object, make: Callable[[], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        """What `make` returns, or returned before for the same `inputs`, which must be JSON."""
        path = self._folder / f"{name}.safetensors"
        signature = digest(inputs)
        try:
            saved = load(path)
            if saved.facts["signature"] == signature:
                return saved.tensors
        except (*UNREADABLE, PaecError):
            pass
        save(path, make(), {"signature": signature})
        return load(path).tensors  # so that a resumed run sees exactly the same


def digest(inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
