"""Health, and metrics for Prometheus."""

from collections.abc import Iterator

import prometheus_client as prometheus
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from paec.server.limits import Refusal
from paec.server.service import Served, Service

router = APIRouter(tags=["Monitoring"])
_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    """`routes` are the paths that are counted by name, so that clients cannot make up labels."""

    def __init__(self, routes: set[str]) -> None:
        self._routes, registry = routes, prometheus.CollectorRegistry()
        self.registry = registry
        prometheus.ProcessCollector(registry=registry)
        self._requests = prometheus.Counter(
            "paec_requests", "Requests that have ended", ["route", "status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "paec_request_seconds", "Time to serve", ["route"], buckets=_SECONDS, registry=registry
        )
        self.batches = prometheus.Histogram(
            "paec_batch_requests", "In a batch", buckets=(1, 2, 4, 8, 16, 32), registry=registry
        )

    def observe(self, path: str, status: int, seconds: float) -> None:
        route = path if path in self._routes else "other"
        self._requests.labels(route, status).inc()
        if status == 200:
            self._seconds.labels(route).observe(seconds)


class State(Collector):
    """What is read off the engine and the queue at each scrape."""

    def __init__(self, service: Service) -> None:
        self._engine, self._worker = service.engine, service.worker

    def collect(self) -> Iterator[Metric]:
        engine, counts = self._engine, self._engine.pipeline.statistics
        for name, meaning, level in (
            ("queue_requests", "Requests waiting or in progress", self._worker.waiting),
            ("queue_capacity", "Requests that the queue holds", self._worker.capacity),
            ("pressure", "The highest pressure on the controller", max(engine.gauge.pressure)),
            ("segments", "Segments in the memory", engine.store.manifest.segments),
        ):
            yield GaugeMetricFamily(f"paec_{name}", meaning, level)
        for name, meaning, total in (
            ("sentences", "Lines translated", counts.sentences),
            ("exact_matches", "Exact matches used", counts.exact_matches),
            ("adapted_matches", "Adapted matches used", counts.adapted_matches),
            ("tokens", "Tokens that the model wrote", counts.tokens),
            ("searches", "Searches of the memory", counts.searches.searched),
            ("decode_seconds", "Time spent translating", max(counts.decode_seconds, 0)),
        ):
            yield CounterMetricFamily(f"paec_{name}", meaning, total)


@router.get("/health")
@router.head("/health", include_in_schema=False)
async def health(service: Served) -> dict[str, str]:
    """200 while the server takes work, however busy it is."""
    if not service.worker.is_running:
        raise Refusal(503, "the server has stopped translating")
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    text = prometheus.generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type="text/plain; version=0.0.4")
