"""Translating from Python."""

import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self, overload

from paec._hosts import host_of
from paec_control.controllers.base import Controller
from paec_control.controllers.registry import make_controller
from paec_control.errors import PaecError, require_count, require_decoded
from paec_control.store.store import Store
from paec_control.text.pipeline import TextPipeline

_LINE_BREAK = re.compile(r"(\r\n|\n|\r)")


class Translator:
    """A store and its model, loaded once. Threads may share one; their calls take turns.

    Args:
        store: the folder that `paec build` made.
        controller: the name of a built-in one, "module:Class", or a `Controller` subclass.
        beam: 1 is greedy search.
        batch_size: sentences decoded at once. It changes the speed, not the result.
        model: where the store's model is, if it has moved.
        exact_matches: whether a source that is in the memory gets its stored translation.
        k, mix_weight, temperature, index: replace the store's own.
        latency_budget, memory_budget: milliseconds for a decoding step, and gigabytes for the
            process. Retrieval gives way as either comes near.
        precision: "bfloat16" and "int8" are quicker, and change some words.

    Raises:
        PaecError: if the store, the model or an argument cannot be used.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        *,
        controller: str | type[Controller] | None = None,
        beam: int = 1,
        batch_size: int = 32,
        model: str | os.PathLike[str] | None = None,
        exact_matches: bool = True,
        k: int | None = None,
        mix_weight: float | None = None,
        temperature: float | None = None,
        index: str | None = None,
        latency_budget: float | None = None,
        memory_budget: float | None = None,
        precision: str = "float32",
    ) -> None:
        require_count("beam", beam)
        require_count("batch_size", batch_size)
        self._store = Store.open(Path(store))
        steering = make_controller(
            Path(store),
            controller,
            k=k,
            mix_weight=mix_weight,
            temperature=temperature,
            index=index,
            latency_budget=latency_budget,
            memory_budget=memory_budget,
        )
        host = host_of(self._store, model, precision)
        self._pipeline: TextPipeline | None = TextPipeline(
            self._store, host, steering, beam, batch_size, exact_matches
        )
        self._statistics = self._pipeline.statistics
        self._lock = threading.Lock()

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, text: Iterable[str]) -> list[str]: ...

    def translate(self, text: str | Iterable[str]) -> str | list[str]:
        """Translate one text, or each of several. Line breaks inside a text stay in place."""
        if isinstance(text, str):
            return self.translate([text])[0]
        if not isinstance(text, Iterable):
            raise PaecError(f"text must be a string or strings, got {type(text).__name__}")
        documents = []
        for number, item in enumerate(text, 1):
            if not isinstance(item, str):
                raise PaecError(f"text {number} must be a string, got {type(item).__name__}")
            require_decoded(f"text {number}", item)
            documents.append(_LINE_BREAK.split(item))  # lines at even places, breaks at odd ones
        with self._lock:
            if self._pipeline is None:
                raise PaecError("this Translator is closed")
            lines = iter(self._pipeline.translate([ln for parts in documents for ln in parts[::2]]))
        for parts in documents:
            parts[::2] = [next(lines) for _ in parts[::2]]
        return ["".join(parts) for parts in documents]

    @property
    def stats(self) -> dict[str, float]:
        """Totals over all calls, with the keys of `paec translate --stats`."""
        return self._statistics.as_dict()

    def close(self) -> None:
        """Release the store and the model."""
        with self._lock:
            self._pipeline = None
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
