"""What lasts from batch to batch: a store, a controller, its pressure and its counts."""

from collections.abc import Sequence

import numpy as np

from paec_control.decoding.confidence import TokenScores
from paec_control.decoding.controller import Controller
from paec_control.decoding.gauges import Gauge, MeasuredGauge
from paec_control.decoding.step import RetrievalStep, SearchCounts
from paec_control.decoding.trace import Trace
from paec_control.models.host import ModelView, Sequences
from paec_control.store.store import Store


class Retrieval:
    """Making one loads all that the controller needs, which is then no part of decoding time."""

    def __init__(
        self, store: Store, controller: Controller, model: ModelView, gauge: Gauge | None = None
    ) -> None:
        self._store, self._controller, self._model = store, controller, model
        self.counts = SearchCounts()
        controller.attach_store(store, model)
        settings, published = controller.settings, controller.published_pressure
        budgets = settings.latency_budget, settings.memory_budget
        if gauge is None and any(budgets):
            gauge = MeasuredGauge(*budgets, store.release_indexes, published)
        self.gauge = gauge or Gauge(published)

    def reload(self) -> None:
        """The store has changed."""
        self._controller.attach_store(self._store, self._model)

    def step(
        self,
        sources: Sequences,
        beam: int = 1,
        hidden: Sequence[np.ndarray] | None = None,
        trace: Trace | None = None,
        scores: TokenScores | None = None,
    ) -> RetrievalStep:
        return RetrievalStep(
            self._store,
            self._controller,
            sources,
            beam,
            counts=self.counts,
            hidden=hidden,
            gauge=self.gauge,
            trace=trace,
            scores=scores,
        )
