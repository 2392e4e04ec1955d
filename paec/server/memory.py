"""The routes that read and change the memory."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from paec.server.entries import entry, timestamp
from paec.server.limits import Refusal
from paec.server.schemas import Addition, Changes, Explained, History, Removal, Search, Undo
from paec.server.service import Author, Served
from paec_control.errors import CannotUndo, RefusedCorrection
from paec_control.explain.explanation import Json
from paec_control.explain.page import as_html
from paec_control.store.report import Report
from paec_control.types import Segment, Unit

router = APIRouter(tags=["Memory"])
_REPORTED = "added", "replaced", "unchanged", "outdated", "removed_before", "change", "terms"


@router.post("/explain", responses={200: {"content": {"text/html": {}}}})
async def explain(query: Explained, request: Request, service: Served) -> Response:
    """What `paec explain --json` prints, or with `Accept: text/html` its page."""
    engine = service.stores.engine(*query.languages)
    facts = await service.explain(request, engine, Unit(query.q, query.context))
    if request.headers.get("accept", "").startswith("text/html"):
        return HTMLResponse(await asyncio.to_thread(as_html, facts))
    return JSONResponse(facts)


@router.post("/segments")
async def add(addition: Addition, request: Request, service: Served, author: Author) -> Json:
    """Add corrections. They and their terms are on disk, and in use, when the counts come back."""
    engine, now = service.stores.engine(*addition.languages), timestamp()
    segments = [
        Segment(s.source, s.target, author, context=s.context or None, plural=s.plural, date=now)
        for s in addition.segments
    ]
    options = addition.model_dump(include={"restore", "force", "learn"})
    with refusing_faults(len(segments)):
        return counts_of(await service.change(request, lambda: engine.add(segments, **options)))


@router.delete("/segments")
async def remove(removal: Removal, request: Request, service: Served, author: Author) -> Json:
    """Remove segments."""
    engine = service.stores.engine(*removal.languages)
    ids = [removal.id] if isinstance(removal.id, int) else removal.id or []
    conditions = removal.model_dump(include={"source", "target", "context"})
    removed = await service.change(request, lambda: engine.remove(ids, by=author, **conditions))
    return {"removed": len(removed.segments), "change": removed.change}


@router.post("/undo")
async def undo(query: Undo, request: Request, service: Served, author: Author) -> Json:
    """Take back a change. That is a change too, and is the answer."""
    engine = service.stores.engine(*query.languages)
    try:
        made = await service.change(
            request, lambda: engine.undo(query.change, by=author, source=query.source)
        )
    except CannotUndo as error:
        raise Refusal(400, str(error)) from error
    return made._asdict()


@router.post("/search")
async def search(query: Search, request: Request, service: Served) -> Json:
    """The segments in use whose source or target contains `q`, newest first."""
    engine = service.stores.engine(*query.languages)

    def found() -> Json:
        rows = engine.search(query.q, limit=query.limit + 1, offset=query.offset)
        segments = [entry(segment, number) for number, segment in rows[: query.limit]]
        return {"segments": segments, "more": len(rows) > query.limit}

    return await service.read(request, found)


@router.post("/history")
async def history(query: History, request: Request, service: Served) -> Json:
    """Every translation that a source has had, newest first."""
    engine = service.stores.engine(*query.languages)
    versions = await service.read(
        request, lambda: engine.versions(query.source, context=query.context, plural=query.plural)
    )
    return {"versions": [version._asdict() for version in versions]}


@router.post("/changes")
async def changes(query: Changes, request: Request, service: Served) -> Json:
    """The latest changes, newest first."""
    engine = service.stores.engine(*query.languages)
    found = await service.read(
        request, lambda: engine.changes(limit=query.limit + 1, before=query.before)
    )
    rows = [change._asdict() for change in found]
    return {"changes": rows[: query.limit], "more": len(rows) > query.limit}


def counts_of(report: Report) -> Json:
    """The answer to a correction."""
    everything = report.as_dict()
    return {name: everything[name] for name in _REPORTED}


@contextmanager
def refusing_faults(segments: int) -> Iterator[None]:
    """Answer 400 if one of so many corrections fails the checks."""
    try:
        yield
    except RefusedCorrection as error:
        which = f"segment {error.index}" if segments > 1 else "the correction"
        message = f"{which} is refused: {error.reason}; set force to add it anyway"
        raise Refusal(400, message, index=error.index, reason=error.reason) from error
