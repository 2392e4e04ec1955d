"""A store with its model and controller, ready to translate. Everything that translates uses it."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from paec._hosts import host_of
from paec_control.controllers.base import Controller
from paec_control.controllers.registry import make_controller
from paec_control.errors import PaecError, require_count
from paec_control.store.store import Store
from paec_control.text.pipeline import TextPipeline
from paec_control.text.units import Translation, Unit


class Engine:
    """Threads may share one; their calls take turns. For the arguments, see `Translator`."""

    def __init__(
        self,
        store: Path,
        *,
        controller: str | type[Controller] | None = None,
        beam: int = 1,
        batch_size: int = 32,
        model: str | os.PathLike[str] | None = None,
        exact_matches: bool = True,
        precision: str = "float32",
        **retrieval: Any,
    ) -> None:
        require_count("beam", beam)
        require_count("batch_size", batch_size)
        self.store = Store.open(store)
        self.controller = make_controller(store, controller, **retrieval)
        self.host = host_of(self.store, model, precision)
        self.pipeline = TextPipeline(
            self.store, self.host, self.controller, beam, batch_size, exact_matches
        )
        self._lock, self._closed = threading.RLock(), False

    def translate(
        self,
        units: Sequence[Unit],
        advance: Callable[[int], object] = lambda units: None,
        trace: bool = False,
    ) -> list[Translation]:
        with self._lock:
            if self._closed:
                raise PaecError("this Translator is closed")
            return self.pipeline.translate_units(units, advance, trace)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.store.close()
