"""Translating from Python."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, overload

from paec._engine import Engine
from paec._files import translate_file
from paec._memories import GlossaryLike, Memory, MemoryLike, StrPath
from paec_control.decoding.controller import Controller
from paec_control.errors import PaecError, require_decoded
from paec_control.types import Unit


class Translator:
    """A store and its model, loaded once. Threads may share one; their calls take turns.

    What any process adds to the store, or removes from it, counts from the next call on.

    Args:
        store: the folder that `paec build` made.
        controller: the name of a built-in one, "module:Class", or a `Controller` subclass.
        beam: 1 is greedy search.
        batch_size: sentences decoded at once. It changes the speed, not the result.
        model: where the store's model is, if it has moved.
        exact_matches: whether a source that is in the memory gets its stored translation.
        glossary: a table or TBX file of required terms, or a dict of them. A term with an empty
            translation is left as it is.
        k, mix_weight, temperature, index: replace the store's own.
        latency_budget, memory_budget: milliseconds for a decoding step, and gigabytes for the
            process. Retrieval gives way as either comes near.
        precision: "bfloat16" and "int8" are quicker, and change some words.
        device: "auto", "cpu", "cuda" or "cuda:N".
        ray_address, ray_workers: search on that cluster, or a "local" one, in so many shards.

    Raises:
        PaecError: if the store, the model or an argument cannot be used.
    """

    def __init__(
        self,
        store: StrPath,
        *,
        controller: str | type[Controller] | None = None,
        beam: int = 1,
        batch_size: int = 32,
        model: StrPath | None = None,
        exact_matches: bool = True,
        glossary: GlossaryLike | None = None,
        k: int | None = None,
        mix_weight: float | None = None,
        temperature: float | None = None,
        index: str | None = None,
        latency_budget: float | None = None,
        memory_budget: float | None = None,
        precision: str = "float32",
        device: str = "auto",
        ray_address: str | None = None,
        ray_workers: int | None = None,
    ) -> None:
        self._engine = Engine(
            Path(store),
            controller=controller,
            beam=beam,
            batch_size=batch_size,
            model=model,
            exact_matches=exact_matches,
            glossary=glossary,
            k=k,
            mix_weight=mix_weight,
            temperature=temperature,
            index=index,
            latency_budget=latency_budget,
            memory_budget=memory_budget,
            precision=precision,
            device=device,
            ray_address=ray_address,
            ray_workers=ray_workers,
        )

    @overload
    def translate(self, text: str, *, context: str | None = None) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, text: Iterable[str], *, context: str | None = None) -> list[str]: ...

    def translate(
        self, text: str | Iterable[str], *, context: str | None = None
    ) -> str | list[str]:
        """Translate one text, or each of several. Line breaks inside a text stay in place.

        Args:
            context: chooses among the stored translations of one source.
        """
        if isinstance(text, str):
            return self.translate([text], context=context)[0]
        if not isinstance(text, Iterable):
            raise PaecError(f"text must be a string or strings, got {type(text).__name__}")
        units = [_unit(item, f"text {number}", context) for number, item in enumerate(text, 1)]
        return [translation.text for translation in self._engine.translate(units)]

    def translate_file(
        self, path: StrPath, output: StrPath, *, encoding: str = "utf-8"
    ) -> dict[str, int]:
        """Translate a text, PO, XLIFF or HTML file, or a folder of them, as `paec translate` does.

        Returns:
            How many `files` there were, and how many of their segments were `translated`, were
            `exact` matches, and `failed`.
        """
        return translate_file(self._engine, Path(path), Path(output), encoding)

    def explain(self, text: str, *, context: str | None = None) -> dict[str, Any]:
        """Translate, and tell which sentences of the memory are behind each token, with the keys
        of `paec explain --json`."""
        return self._engine.explain(_unit(text, "text", context))

    def add(
        self,
        memory: MemoryLike,
        *,
        context: str | None = None,
        plural: int | None = None,
        restore: bool = False,
        encoding: str = "utf-8",
    ) -> dict[str, int]:
        """Add files or (source, target) tuples, as `paec add` does. They replace the stored
        translations of their sources, and are on the disk when it returns.

        Args:
            context, plural: of the tuples. A plural form is the number of a PO file's msgstr.
            restore: also take segments that were removed, and files that were added before.

        Returns:
            How many were `added`, `replaced`, `unchanged`, `outdated` and `removed_before`.
        """
        given = Memory(memory, "Translator.add", context, plural)
        deliveries = given.deliveries(self._engine.store.manifest.model.languages, encoding)
        return self._engine.deliver(deliveries, str(given), restore)._asdict()

    def remove(
        self,
        source: str | None = None,
        target: str | None = None,
        *,
        context: str | None = None,
        origin: StrPath | None = None,
        ids: Sequence[int] = (),
    ) -> int:
        """Remove for good the segments that meet every condition given. Returns how many."""
        file = None if origin is None else str(origin)
        return self._engine.remove(ids, source=source, target=target, context=context, origin=file)

    @property
    def stats(self) -> dict[str, float]:
        """Totals over all calls, with the keys of `paec translate --stats`."""
        return self._engine.stats

    def close(self) -> None:
        """Release the store and the model."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _unit(text: object, name: str, context: str | None) -> Unit:
    if not isinstance(text, str):
        raise PaecError(f"{name} must be a string, got {type(text).__name__}")
    require_decoded(name, text)
    return Unit(text, context)
