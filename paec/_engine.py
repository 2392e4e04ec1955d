"""A store with its model and controller, ready to translate. Everything that translates uses it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from paec._hosts import host_of, loading
from paec._memories import GlossaryLike, Memory, StrPath, terms_of
from paec._upkeep import PATIENCE_SECONDS, reading
from paec_control.cluster.connection import check_ray_options, connected
from paec_control.controllers.registry import make_controller
from paec_control.decoding.controller import Controller
from paec_control.decoding.gauges import Gauge
from paec_control.errors import PaecError, require_count
from paec_control.explain.explanation import explain
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.additions import Options
from paec_control.store.backfill import fill_keys
from paec_control.store.compaction import compact
from paec_control.store.history import Change, Version, latest_changes, versions_of
from paec_control.store.intake import Delivery, Intake
from paec_control.store.keys import KeyedChunk, key_chunk
from paec_control.store.removal import Removal, Selection, remove
from paec_control.store.report import Report
from paec_control.store.segments import Numbered, SegmentDatabase
from paec_control.store.store import Store
from paec_control.store.undo import undo
from paec_control.terminology.learning import add_and_learn
from paec_control.types import Segment, Translation, Unit


class Engine:
    """Threads may share one; they take turns at the model. For the arguments, see `Translator`.

    Before each call it takes in what any process has changed in the store.
    """

    @loading()
    def __init__(
        self,
        store: Path,
        *,
        controller: str | type[Controller] | None = None,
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
        **retrieval: Any,
    ) -> None:
        require_count("beam", beam)
        require_count("batch_size", batch_size)
        check_ray_options(ray_address, ray_workers)
        self._lock, self._closed, self._stale = threading.RLock(), False, False
        self._sharding = None
        with ExitStack() as stack:
            cluster = stack.enter_context(ExitStack())  # left last, after the store's actors
            self.store = stack.enter_context(closing(Store.open(store)))
            self.controller = make_controller(store, controller, **retrieval)
            terms = terms_of(glossary, self.store.manifest.model.languages, encoding)
            if ray_address is not None:
                cluster.enter_context(connected(ray_address))
                from paec_control.cluster.shards import Sharding

                budget = self.controller.settings.latency_budget
                self.store.remote = self._sharding = Sharding(ray_workers, budget)
            self.host = host_of(self.store, model, precision, device)
            self.decoding: dict[str, Any] = {"beam": beam, "batch_size": batch_size}
            self.decoding |= {"exact_matches": exact_matches, "glossary": terms}
            self.pipeline = TextPipeline(self.store, self.host, self.controller, **self.decoding)
            self._resources = stack.pop_all()

    @property
    def gauge(self) -> Gauge:
        return self.pipeline.retrieval.gauge

    @property
    def stats(self) -> dict[str, float]:
        counts = self.pipeline.statistics.as_dict()
        if self._sharding:
            searches = max(self._sharding.searches, 1)
            counts["partial_search_rate"] = self._sharding.partial_searches / searches
        return counts

    def translate(
        self,
        units: Sequence[Unit],
        advance: Callable[[int], object] = lambda units: None,
        trace: bool = False,
    ) -> list[Translation]:
        with self.current():
            return self.pipeline.translate_units(units, advance, trace)

    def explain(self, unit: Unit) -> dict[str, Any]:
        with self._lock:
            (translation,) = self.translate([unit], trace=True)
            return self.explanation(unit, translation)

    def explanation(self, unit: Unit, translation: Translation) -> dict[str, Any]:
        """Of a translation that was made with a trace."""
        with self.current() as pipeline:
            return explain(self.store, self.host.tokenizer, pipeline, unit.text, translation)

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
                compact(database, ends_purge=True)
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
    def current(self) -> Iterator[TextPipeline]:
        """A turn at the model, with the store as it is now."""
        with self._lock:
            if self._closed:
                raise PaecError("this Translator is closed")
            self._stale |= self.store.refresh()
            if self._stale:
                self.pipeline.reload()
                self._stale = False
            yield self.pipeline

    def _add(self, intake: Intake, options: Options) -> Report:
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

        fill_keys(database, self.host, keyer, after, shown=False)
        with self.current():  # so that the next translation need not wait for the reload
            pass

    @contextmanager
    def _writer(self) -> Iterator[SegmentDatabase]:
        """A connection of its own, so that translation goes on while it waits for its turn."""
        with closing(SegmentDatabase.open(self.store.path)) as database:
            with self.current():  # which refuses a store that another model has keyed since
                database.patience = PATIENCE_SECONDS
            yield database
