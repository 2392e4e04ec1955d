"""Health, and metrics for Prometheus."""

from collections.abc import Iterator
from operator import attrgetter

import prometheus_client as prometheus
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.routing import compile_path

from paec.server.limits import Refusal
from paec.server.service import Served, Service
from paec.server.stores import languages_of

router = APIRouter(tags=["Monitoring"])
_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_COUNTS = "pipeline.statistics"
# A name, its kind, its meaning, and the attribute of an engine that holds it.
_OF_STORES: list[tuple[str, type[GaugeMetricFamily | CounterMetricFamily], str, str]] = [
    ("segments", GaugeMetricFamily, "Segments in the memory", "store.manifest.segments"),
    ("sentences", CounterMetricFamily, "Lines translated", f"{_COUNTS}.sentences"),
    ("exact_matches", CounterMetricFamily, "Exact matches used", f"{_COUNTS}.exact_matches"),
    ("adapted_matches", CounterMetricFamily, "Adapted matches used", f"{_COUNTS}.adapted_matches"),
    ("tokens", CounterMetricFamily, "Tokens that the model wrote", f"{_COUNTS}.tokens"),
    ("searches", CounterMetricFamily, "Searches of the memory", f"{_COUNTS}.searches.searched"),
    ("decode_seconds", CounterMetricFamily, "Time spent translating", f"{_COUNTS}.decode_seconds"),
]


class Metrics:
    """`routes` are the paths that are counted by name, so that clients cannot make up labels."""

    def __init__(self, routes: set[str]) -> None:
        self._routes = {route: compile_path(route)[0] for route in routes}
        self.registry = registry = prometheus.CollectorRegistry()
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
        route = next((name for name, form in self._routes.items() if form.match(path)), "other")
        self._requests.labels(route, status).inc()
        if status == 200:
            self._seconds.labels(route).observe(seconds)


class State(Collector):
    """What is read off the engines and the queue at each scrape."""

    def __init__(self, service: Service) -> None:
        self._engines, self._worker = service.stores.engines, service.worker

    def collect(self) -> Iterator[Metric]:
        pressure = max(max(engine.gauge.pressure) for engine in self._engines)
        for name, meaning, level in (
            ("queue_requests", "Requests waiting or in progress", self._worker.waiting),
            ("queue_capacity", "Requests that the queue holds", self._worker.capacity),
            ("pressure", "The highest pressure on a controller", pressure),
        ):
            yield GaugeMetricFamily(f"paec_{name}", meaning, level)
        for name, family, meaning, measure in _OF_STORES:
            values = {
                languages_of(engine): max(attrgetter(measure)(engine), 0)
                for engine in self._engines
            }
            yield family(f"paec_{name}", meaning, sum(values.values()))
            each = family(f"paec_store_{name}", f"{meaning}, by store", labels=["source", "target"])
            for languages, value in values.items():
                each.add_metric(languages, value)
            yield each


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
