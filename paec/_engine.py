"""A store with its model and controller, ready to translate. Everything that translates uses it."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paec._loading import loading
from paec._memories import GlossaryLike, Memory, StrPath, terms_of
from paec._upkeep import PATIENCE_SECONDS, reading
from paec_control.cluster.connection import check_ray_options, connected
from paec_control.controllers.trained import trained_facts
from paec_control.controllers.vanilla import load_settings
from paec_control.errors import PaecError, require_count
from paec_control.pipeline.exact import exact_translation
from paec_control.pipeline.lookup import MemoryLookup
from paec_control.pipeline.statistics import Totals
from paec_control.store.additions import Options
from paec_control.store.backfill import fill_keys, key_some
from paec_control.store.history import Change, Version, latest_changes, versions_of
from paec_control.store.intake import Delivery, Intake
from paec_control.store.keys import KeyedChunk, key_chunk
from paec_control.store.learned_terms import read_terms
from paec_control.store.removal import Removal, Selection, remove
from paec_control.store.report import Report
from paec_control.store.segments import Numbered, SegmentDatabase
from paec_control.store.store import Store
from paec_control.store.undo import undo
from paec_control.text.terms import Glossary
from paec_control.types import PRECISIONS, Segment, Translation, Unit

if TYPE_CHECKING:
    from paec_control.cluster.shards import Sharding
    from paec_control.decoding.controller import Controller
    from paec_control.decoding.gauges import Gauge
    from paec_control.models.host import Host
    from paec_control.pipeline.pipeline import TextPipeline

_AHEAD_CHARACTERS = 1000  # a request may have to wait for their keys
_WARM_UP_CHARACTERS = 40


class Engine:
    """Threads may share one; they take turns at the model. For the arguments, see `Translator`.

    Before each call it takes in what any process has changed in the store.

    Args:
        defers_model: load the model, and import PyTorch, only for the first unit that is no exact
            match. An argument that only the model or a controller can judge still loads it at once.
        beside: one of these that has the same model lends it, and they all take turns.
    """

    def __init__(
        self,
        store: Path,
        *,
        controller: "str | type[Controller] | None" = None,
        beam: int = 1,
        batch_size: int = 32,
        model: StrPath | None = None,
        exact_matches: bool = True,
        glossary: GlossaryLike | None = None,
        encoding: str = "utf-8",
        precision: str = "float32",
        device: str = "auto",
        ray_address: str | None = None,
        ray_workers: int | None = None,
        defers_model: bool = False,
        beside: Sequence["Engine"] = (),
        **retrieval: Any,
    ) -> None:
        require_count("beam", beam)
        require_count("batch_size", batch_size)
        check_ray_options(ray_address, ray_workers)
        self._lock: threading.RLock = beside[0]._lock if beside else threading.RLock()
        self._closed, self._stale, self._beside = False, False, beside
        self._sharding: Sharding | None = None
        self._host: Host | None = None
        self._exact_host: Host | None = None
        self._is_lazy = False
        self._pipeline: TextPipeline | None = None
        self._before_model = Totals()
        self._controller, self._retrieval = controller, retrieval
        self._model, self._precision, self._device = model, precision, device
        with ExitStack() as stack:
            cluster = stack.enter_context(ExitStack())  # left last, after the store's actors
            self.store = stack.enter_context(closing(Store.open(store)))
            terms = terms_of(glossary, self.store.manifest.model.languages, encoding)
            self.decoding: dict[str, Any] = {"beam": beam, "batch_size": batch_size}
            self.decoding |= {"exact_matches": exact_matches, "glossary": terms}
            self.decoding["key_host"] = self._key_host
            if ray_address is not None:
                self.store.require_keys("searching with Ray")
                budget = self.controller.settings.latency_budget
                cluster.enter_context(connected(ray_address))
                from paec_control.cluster import shards

                self.store.remote = self._sharding = shards.Sharding(ray_workers, budget)
            is_usual = (
                controller in (None, "auto")
                and device in ("auto", "cpu")
                and precision in PRECISIONS
                and all(given is None for given in (model, ray_address, *retrieval.values()))
            )
            if not (defers_model and is_usual and self._seems_loadable()):
                self._load()
            self._resources = stack.pop_all()

    @functools.cached_property
    def controller(self) -> "Controller":
        from paec_control.controllers.registry import make_controller

        return make_controller(self.store.path, self._controller, **self._retrieval)

    @property
    def host(self) -> "Host":
        from paec._hosts import host_of

        with self._lock:
            if not self._host:
                loaded = [each.host for each in self._beside]
                self._host = host_of(self.store, self._model, self._precision, self._device, loaded)
            return self._host

    @property
    def pipeline(self) -> "TextPipeline":
        return self._pipeline or self._load()

    @property
    def gauge(self) -> "Gauge":
        return self.pipeline.retrieval.gauge

    @property
    def stats(self) -> dict[str, float]:
        counts = (self._pipeline.statistics if self._pipeline else self._before_model).as_dict()
        if self._sharding:
            searches = max(self._sharding.searches, 1)
            counts["partial_search_rate"] = self._sharding.partial_searches / searches
        if self._pipeline and (job := self._pipeline.job_store):
            counts |= {"chosen_segments": job.chosen_segments, "keyed_segments": job.keyed_segments}
        return counts

    def translate(
        self,
        units: Sequence[Unit],
        advance: Callable[[int], object] = lambda units: None,
        trace: bool = False,
    ) -> list[Translation]:
        with self._turn():
            if not self._pipeline and (found := self._without_model(units)) is not None:
                advance(len(units))
                return found
            return self.pipeline.translate_units(units, advance, trace)

    def explain(self, unit: Unit) -> dict[str, Any]:
        with self._lock:
            (translation,) = self.translate([unit], trace=True)
            return self.explanation(unit, translation)

    def explanation(self, unit: Unit, translation: Translation) -> dict[str, Any]:
        """Of a translation that was made with a trace."""
        from paec_control.explain.explanation import explain

        with self.current() as pipeline:
            return explain(pipeline.searched, self.host.tokenizer, pipeline, unit.text, translation)

    def warm_up(self) -> None:
        """Decode a short text, so that no client times out while kernels compile and load."""
        with self.current() as pipeline:
            for _, segment in self.store.segments.sample(1):
                text = segment.source[:_WARM_UP_CHARACTERS]
                half = len(text) // 2
                pipeline.drafts([Unit(f"{text[half:]} {text[:half]}")])  # no exact match

    def key_ahead(self) -> bool:
        """Key a few of a lazy store's waiting segments, so that later jobs need not. It changes no
        translation. Returns whether more can be keyed: not if the disk is read-only or nearly
        full, or another process is writing."""
        with self._turn():
            if not (self.store.manifest.lazy and self.controller.uses_memory):
                return False
            try:
                with closing(SegmentDatabase.open(self.store.path)) as database:
                    database.patience = 0
                    return not self.store.segments.is_replaced() and key_some(
                        database, self._key_host(), _AHEAD_CHARACTERS
                    )
            except PaecError:
                return False

    def add(self, segments: Sequence[Segment], **options: Any) -> Report:
        """Corrections, with `Options`. Those of one call are alternatives to each other."""
        origin = segments[0].origin if segments else "the new segments"
        with self._writer() as database:
            intake = Intake(database, [Delivery(segments, is_file=False)], origin)
            return self._add(intake, Options(**options))

    def add_memory(self, memory: Memory, encoding: str, options: Options) -> Report:
        with self._writer() as database:
            languages = self.store.manifest.model.languages
            return self._add(memory.read(database, languages, encoding), options)

    def remove(
        self, ids: Sequence[int] = (), *, by: str = "server", purge: bool = False, **conditions: Any
    ) -> Removal:
        """For the conditions, see `Selection`. `by` is the origin of the change."""
        with self._writer() as database:
            removal = remove(database, Selection(ids, **conditions), by, purge=purge)
            if purge:
                from paec_control.store.compaction import compact

                compact(database, ends_purge=True, let_go=self._catch_up)
        return removal

    def undo(
        self, change: int | None = None, *, by: str = "server", source: str | None = None
    ) -> Change:
        with self._writer() as database:
            after = database.last_id()
            made = undo(database, change, by, source)
            self._key(database, after)
        return made

    def changes(self, limit: int = 20, before: int | None = None) -> list[Change]:
        with reading(self.store.path) as database:
            return latest_changes(database, limit, before)

    def versions(
        self, source: str, context: str | None = None, plural: int | None = None
    ) -> list[Version]:
        with reading(self.store.path) as database:
            return versions_of(database, source, context, plural)

    def search(self, text: str, limit: int = 50, offset: int = 0) -> list[Numbered]:
        with reading(self.store.path) as database:
            return database.search(text, limit, offset)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._resources.close()

    @contextmanager
    def current(self) -> Iterator["TextPipeline"]:
        """A turn at the model, with the store as it is now."""
        with self._turn():
            yield self.pipeline

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """It loads no model."""
        with self._lock:
            if self._closed:
                raise PaecError("this Translator is closed")
            if not (self._pipeline and self._pipeline.decoder.scheduler.is_busy):  # in mid-batch
                self._stale |= self.store.refresh()
            if self._stale:
                vars(self).pop("_lookup", None)
                if self._pipeline and self._is_lazy != self.store.manifest.lazy:
                    self._before_model, self._pipeline = self._pipeline.statistics, None
                    del self.controller  # the build that changed that has saved new ones
                elif self._pipeline:
                    self._pipeline.reload()
                self._stale = False
            yield

    def _catch_up(self) -> None:
        with self._turn():
            pass

    def _seems_loadable(self) -> bool:
        """As far as that shows without PyTorch. If not, loading says what is wrong."""
        manifest = self.store.manifest
        try:
            load_settings(self.store.path)
            trained = trained_facts(self.store.path, manifest.key_space)
        except PaecError:
            return False
        places = map(Path, manifest.model.name.split(os.pathsep))
        return (
            "auto" in trained
            and all(place.exists() for place in places if place.is_absolute())
            and (self._precision == "float32" or manifest.model.host != "fairseq")
        )

    def _load(self) -> "TextPipeline":
        with self._lock, loading():
            from paec_control.pipeline.pipeline import TextPipeline

            if not self._pipeline:
                controller = self.controller  # first, as its faults show sooner than the model's
                self._pipeline = TextPipeline(self.store, self.host, controller, **self.decoding)
                self._pipeline.statistics.add(self._before_model)
                self._is_lazy = self.store.manifest.lazy
            return self._pipeline

    def _key_host(self) -> "Host":
        """The model in float32, so that a lazy store's keys are the same whoever computed them."""
        from paec._hosts import host_of

        if self._precision == "float32":
            return self.host
        if not self._exact_host:
            self._exact_host = host_of(self.store, self._model, device=str(self.host.device))
        return self._exact_host

    @functools.cached_property
    def _lookup(self) -> tuple[MemoryLookup, Glossary]:
        store, terms = self.store, read_terms(self.store.segments)
        return (
            MemoryLookup(store, self.decoding["exact_matches"], adapts=False),
            terms.glossary(store.manifest.model.languages, self.decoding["glossary"], learned=True),
        )

    def _without_model(self, units: Sequence[Unit]) -> list[Translation] | None:
        """None unless that will do for all of them."""
        (memory, glossary), start, translations = self._lookup, time.perf_counter(), []
        for unit in units:
            if not (found := exact_translation(unit, memory, self.store.segments)):
                return None
            translations.append(found)
        self._before_model.count(units, translations, glossary)
        self._before_model.decode_seconds += time.perf_counter() - start
        return translations

    def _add(self, intake: Intake, options: Options) -> Report:
        from paec_control.terminology.learning import add_and_learn

        # A correction does not wait for what another writer has yet to key.
        after = 0 if intake.received[0].is_file else intake.database.last_id()
        report = add_and_learn(intake, options, self.host, self.current)
        if not options.dry_run:
            self._key(intake.database, after)
        return report

    def _key(self, database: SegmentDatabase, after: int) -> None:
        def keyer(chunks: Iterable[list[Numbered]], advance: object) -> Iterator[KeyedChunk]:
            for chunk in chunks:
                with self._lock:
                    keyed = key_chunk(self.host, chunk)
                yield keyed

        if not database.manifest().lazy:
            fill_keys(database, self.host, keyer, after, shown=False)
        with self._turn():  # so that the next translation need not wait for the reload
            pass

    @contextmanager
    def _writer(self) -> Iterator[SegmentDatabase]:
        """A connection of its own, so that translation goes on while it waits for its turn."""
        with closing(SegmentDatabase.open(self.store.path)) as database:
            with self._turn():  # which refuses a store that another model has keyed since
                database.patience = PATIENCE_SECONDS
            yield database
