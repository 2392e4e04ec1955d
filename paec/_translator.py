"""Translating from Python."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from paec._calibrating import calibrate
from paec._engine import Engine
from paec._files import translate_file
from paec._memories import GlossaryLike, Memory, MemoryLike, StrPath
from paec._upkeep import store_history
from paec_control.errors import PaecError, require_decoded
from paec_control.pipeline.risk.labels import BAD_CHRF
from paec_control.progress import log
from paec_control.store.additions import Options
from paec_control.store.segments import as_json
from paec_control.types import Unit

if TYPE_CHECKING:
    from paec_control.decoding.controller import Controller


class Translator:
    """A store and its model, loaded once. Threads may share one; their calls take turns.

    What any process adds to the store, or removes from it, counts from the next call on. With
    the default model, controller and retrieval, exact matches do not wait for the model to load.

    Args:
        store: the folder that `paec build` made.
        controller: the name of a built-in one, "module:Class", or a `Controller` subclass.
        beam: 1 is greedy search.
        batch_size: sentences decoded at once. It changes the speed, not the result.
        model: where the store's model is, if it has moved.
        exact_matches: whether a source that is in the memory gets its stored translation.
        glossary: a table or TBX file of required terms, or a dict of them. A term with an empty
            translation is left as it is. They outrank the store's own terms.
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
        controller: "str | type[Controller] | None" = None,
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
            defers_model=True,
        )

    @overload
    def translate(self, text: str, *, context: str | None = None) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, text: Iterable[str], *, context: str | None = None) -> list[str]: ...

    def translate(
        self, text: str | Iterable[str], *, context: str | None = None
    ) -> str | list[str]:
        """Translate one text, or each of several. Line breaks inside a text stay in place.

        A line that fails keeps its source, with a warning. `assess` tells of each text.

        Args:
            context: chooses among the stored translations of one source.
        """
        records = self.assess([text] if isinstance(text, str) else text, context=context)
        for number, record in enumerate(records, 1):
            if record["status"] == "failed":
                log.warning(
                    "Text %d failed, and keeps its source: %s", number, record["reasons"][0]
                )
        texts = [record["translation"] for record in records]
        return texts[0] if isinstance(text, str) else texts

    @overload
    def assess(self, text: str, *, context: str | None = None) -> dict[str, Any]: ...  # type: ignore[overload-overlap]

    @overload
    def assess(
        self, text: Iterable[str], *, context: str | None = None
    ) -> list[dict[str, Any]]: ...

    def assess(
        self, text: str | Iterable[str], *, context: str | None = None
    ) -> dict[str, Any] | list[dict[str, Any]]:
        """Translate one text, or each of several, and tell how far to trust the translation.

        Returns:
            For each, what `paec translate --json` prints: `source`, `translation`, `status`,
            `risk`, `reasons` and `match`.
        """
        if isinstance(text, str):
            return self.assess([text], context=context)[0]
        if not isinstance(text, Iterable):
            raise PaecError(f"text must be a string or strings, got {type(text).__name__}")
        units = [_unit(item, f"text {number}", context) for number, item in enumerate(text, 1)]
        translations = self._engine.translate(units)
        return [each.record(unit.text) for unit, each in zip(units, translations, strict=True)]

    def calibrate(
        self,
        reviewed: MemoryLike,
        *,
        max_error: float = 0.05,
        bad_chrf: float = BAD_CHRF,
        encoding: str = "utf-8",
    ) -> dict[str, Any]:
        """Set the risk below which a machine translation is ok, as `paec calibrate` does. It is
        saved in the store, and holds for this Translator's controller and settings.

        Args:
            reviewed: files or (source, target) tuples that are not in the memory.
            max_error: at 95% confidence, at most this share of ok segments is bad.
            bad_chrf: a translation is bad if its sentence chrF is below this.

        Returns:
            What `paec calibrate --json` prints.
        """
        given = Memory(reviewed, "the reviewed segments")
        return calibrate(
            self._engine, given, max_error=max_error, bad_chrf=bad_chrf, encoding=encoding
        )

    def translate_file(
        self, path: StrPath, output: StrPath, *, encoding: str = "utf-8"
    ) -> dict[str, int]:
        """Translate a file or a folder, as `paec translate` does.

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
        force: bool = False,
        prune: bool = False,
        dry_run: bool = False,
        learn: bool | None = None,
        encoding: str = "utf-8",
    ) -> dict[str, Any]:
        """Add corrections, as (source, target) tuples, or add or sync files, as `paec add` does.
        They are on the disk when it returns.

        Args:
            context, plural: of the tuples. A plural form is the number of a PO file's msgstr.
            restore: also take segments that were removed, and a file's rows over corrections.
            force: also take translations with broken placeholders or tags, or no visible text.
            prune: remove the rows that have left their file.
            dry_run: change nothing.
            learn: whether the new segments teach terms. By default up to 1,000 tuples do, and up
                to 100 rows of files.

        Returns:
            What `paec add --json` prints.

        Raises:
            PaecError: if a tuple fails the checks. Nothing is added then.
        """
        options = Options(restore=restore, force=force, prune=prune, dry_run=dry_run, learn=learn)
        given = Memory(memory, "Translator.add", context, plural)
        report = self._engine.add_memory(given, encoding, options)
        report.warn_of("conflict", "refused")
        return report.as_dict()

    def remove(
        self,
        source: str | None = None,
        target: str | None = None,
        *,
        context: str | None = None,
        containing: str | None = None,
        origin: StrPath | None = None,
        ids: Sequence[int] = (),
        purge: bool = False,
    ) -> int:
        """Remove the segments that meet every condition given. Returns how many.

        Args:
            purge: erase them for good, with the earlier translations that meet the conditions,
                from every file of the store.
        """
        removal = self._engine.remove(
            ids,
            by="Translator.remove",
            purge=purge,
            source=source,
            target=target,
            context=context,
            containing=containing,
            origin=None if origin is None else str(origin),
        )
        return len(removal.segments)

    def undo(self, change: int | None = None, *, source: str | None = None) -> dict[str, Any]:
        """Take back a change, by default the latest, as `paec undo` does.

        Args:
            source: only what the change did to this source.

        Returns:
            The change that this makes, as `history` lists it.
        """
        return self._engine.undo(change, by="Translator.undo", source=source)._asdict()

    def history(
        self,
        source: str | None = None,
        *,
        context: str | None = None,
        limit: int = 20,
        before: int | None = None,
    ) -> list[dict[str, Any]]:
        """As `store_history`: the latest changes, or every version of `source`."""
        store = self._engine.store.path
        return store_history(store, source, context=context, limit=limit, before=before)

    def search(self, text: str, *, limit: int = 50) -> list[dict[str, Any]]:
        """The segments whose source or target contains `text`, in any case, the newest first."""
        return [as_json(number, segment) for number, segment in self._engine.search(text, limit)]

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
