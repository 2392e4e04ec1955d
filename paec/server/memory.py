"""The routes that read and change the memory."""

import asyncio
from datetime import UTC, datetime

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from paec.server.entries import entry
from paec.server.limits import Refusal
from paec.server.schemas import Addition, Changes, Explained, History, Removal, Search, Undo
from paec.server.service import Author, Served, outcome
from paec_control.errors import CannotUndo, RefusedCorrection
from paec_control.explain.explanation import Json
from paec_control.explain.page import as_html
from paec_control.types import Segment, Unit

router = APIRouter(tags=["Memory"])
_REPORTED = "added", "replaced", "unchanged", "outdated", "removed_before", "change", "terms"


@router.post("/explain", responses={200: {"content": {"text/html": {}}}})
async def explain(query: Explained, request: Request, service: Served) -> Response:
    """What `paec explain --json` prints, or with `Accept: text/html` its page."""
    facts = await service.explain(request, Unit(query.q, query.context))
    if request.headers.get("accept", "").startswith("text/html"):
        return HTMLResponse(await asyncio.to_thread(as_html, facts))
    return JSONResponse(facts)


@router.post("/segments")
async def add(addition: Addition, request: Request, service: Served, author: Author) -> Json:
    """Add corrections. They and their terms are on disk, and in use, when the counts come back."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    segments = [
        Segment(s.source, s.target, author, context=s.context or None, plural=s.plural, date=now)
        for s in addition.segments
    ]
    options = addition.model_dump(exclude={"segments"})
    future = service.worker.change(lambda: service.engine.add(segments, **options))
    try:
        report = (await outcome(request, future)).as_dict()
    except RefusedCorrection as error:
        which = f"segment {error.index}" if len(segments) > 1 else "the correction"
        message = f"{which} is refused: {error.reason}; set force to add it anyway"
        raise Refusal(400, message, index=error.index, reason=error.reason) from error
    return {name: report[name] for name in _REPORTED}


@router.delete("/segments")
async def remove(removal: Removal, request: Request, service: Served, author: Author) -> Json:
    """Remove segments."""
    ids = [removal.id] if isinstance(removal.id, int) else removal.id or []
    conditions = removal.model_dump(exclude={"id"})
    future = service.worker.change(lambda: service.engine.remove(ids, by=author, **conditions))
    removed = await outcome(request, future)
    return {"removed": len(removed.segments), "change": removed.change}


@router.post("/undo")
async def undo(query: Undo, request: Request, service: Served, author: Author) -> Json:
    """Take back a change. That is a change too, and is the answer."""
    future = service.worker.change(
        lambda: service.engine.undo(query.change, by=author, source=query.source)
    )
    try:
        return (await outcome(request, future))._asdict()
    except CannotUndo as error:
        raise Refusal(400, str(error)) from error


@router.post("/search")
async def search(query: Search, request: Request, service: Served) -> Json:
    """The segments in use whose source or target contains `q`, newest first."""

    def found() -> Json:
        rows = service.engine.search(query.q, limit=query.limit + 1, offset=query.offset)
        segments = [entry(segment, number) for number, segment in rows[: query.limit]]
        return {"segments": segments, "more": len(rows) > query.limit}

    return await outcome(request, service.worker.read(found))


@router.post("/history")
async def history(query: History, request: Request, service: Served) -> Json:
    """Every translation that a source has had, newest first."""
    future = service.worker.read(
        lambda: service.engine.versions(query.source, context=query.context, plural=query.plural)
    )
    return {"versions": [version._asdict() for version in await outcome(request, future)]}


@router.post("/changes")
async def changes(query: Changes, request: Request, service: Served) -> Json:
    """The latest changes, newest first."""
    future = service.worker.read(
        lambda: service.engine.changes(limit=query.limit + 1, before=query.before)
    )
    rows = [change._asdict() for change in await outcome(request, future)]
    return {"changes": rows[: query.limit], "more": len(rows) > query.limit}
