"""The routes, put together behind the middleware."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from paec._engine import Engine
from paec.server import libretranslate, memory, metrics, suggestions, terms, uploads, weblate
from paec.server.access import Access
from paec.server.deepl import glossaries, translation
from paec.server.keys import Key
from paec.server.middleware import Middleware, error_response
from paec.server.page import document, review
from paec.server.service import Error, Service
from paec.server.stores import Stores
from paec.server.worker import Worker

_MODULES = (
    libretranslate, uploads, suggestions, translation, glossaries, memory, terms, weblate, metrics,
    document, review,
)  # fmt: skip
_SUMMARY = "Translation with a translation memory. Fields may also come as a form or in the query."


def make_app(
    engines: Sequence[Engine], keys: Sequence[Key], *, queue_size: int, batch_size: int
) -> FastAPI:
    """Its worker, `state.service.worker`, is running, and is the caller's to stop."""
    app = FastAPI(
        title="PAEC",
        version=version("paec-esm"),
        description=_SUMMARY,
        docs_url=None,  # both of FastAPI's viewers come from a CDN
        redoc_url=None,
        responses={"4XX": {"model": Error}, "5XX": {"model": Error}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={RequestValidationError: _invalid, HTTPException: _unroutable},
    )
    for module in _MODULES:
        app.include_router(module.router)
    access, schema = Access(keys), app.openapi()
    if access.has_key:
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
    counters = app.state.metrics = metrics.Metrics({"/", "/review", *schema["paths"]})
    worker = Worker(
        capacity=queue_size,
        batch_size=batch_size,
        observe=counters.batches.observe,
        when_idle=lambda: any(engine.key_ahead() for engine in engines),
    )
    app.state.service = Service(Stores(engines), worker, has_key=access.has_key)
    app.state.downloads, app.state.characters = uploads.Downloads(), Counter[str]()
    counters.registry.register(metrics.State(app.state.service))
    app.add_middleware(
        Middleware,
        access=access,
        policy=document.content_security_policy(),
        observe=counters.observe,
    )
    return app


async def _invalid(request: Request, error: Any) -> Response:
    """In LibreTranslate's words, since some of its clients read them."""
    fault, path = error.errors()[0], request.scope["path"]
    # Pydantic's location also names the member of a union that it tried.
    names = [part for part in fault["loc"][1:] if str(part).isidentifier() or type(part) is int]
    place = ".".join(str(name) for name in names if name not in ("str", "int"))[:80]
    if fault["type"] == "missing":
        return error_response(path, 400, f"Invalid request: missing {place} parameter")
    reason = fault["msg"].removeprefix("Value error, ")
    return error_response(path, 400, ": ".join(filter(None, ("Invalid request", place, reason))))


async def _unroutable(request: Request, error: Any) -> Response:
    response = error_response(request.scope["path"], error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response
