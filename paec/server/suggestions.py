"""The routes that take suggested translations, and that approve or reject them."""

import asyncio

from fastapi import APIRouter, Request

from paec.server import limits
from paec.server.detection import route
from paec.server.entries import entry, timestamp
from paec.server.libretranslate import AUTO
from paec.server.limits import Refusal
from paec.server.memory import counts_of, refusing_faults
from paec.server.schemas import Approval, Rejection, Suggested, SuggestionList
from paec.server.service import Author, Served
from paec.server.stores import database_of
from paec.server.texts import no_store_for
from paec_control.explain.explanation import Json
from paec_control.store.checks import fault_of
from paec_control.store.suggestions import Suggestions
from paec_control.types import Segment

router = APIRouter(tags=["Suggestions"])


@router.post("/suggest", tags=["LibreTranslate"])
async def suggest(query: Suggested, request: Request, service: Served, author: Author) -> Json:
    """Suggest a translation. It has no effect until somebody approves it."""
    engines = service.stores.fitting(None if query.source == AUTO else query.source, query.target)
    engine = engines[0]
    if query.source == AUTO:
        found, detected = await asyncio.to_thread(route, service.stores, engines, query.q)
        if found is None:
            raise Refusal(400, f"Invalid request: {no_store_for(detected.language, query.target)}")
        engine = found
    segment = Segment(query.q, query.s, author, context=query.context, date=timestamp())

    def added() -> int:
        with database_of(engine) as database:
            suggestions = Suggestions(database)
            if suggestions.count() >= limits.SUGGESTIONS:
                raise Refusal(429, f"{limits.SUGGESTIONS:,} suggestions wait for approval already")
            return suggestions.add(segment)

    return {"success": True, "id": await service.change(request, added)}


@router.post("/suggestions")
async def suggestions(query: SuggestionList, request: Request, service: Served) -> Json:
    """Those that wait, oldest first, each with what the memory has now and any fault of its own."""
    engine = service.stores.engine(*query.languages)

    def listed() -> Json:
        with database_of(engine) as database, database.transaction():
            waiting, shown = Suggestions(database), []
            for number, segment in waiting.oldest(query.limit, query.offset):
                stored = database.match(segment.source, segment.context)
                facts = {"current": stored and stored[1].target, "fault": fault_of(segment)}
                shown.append(entry(segment, number) | facts)
            count = waiting.count()
        return {"suggestions": shown, "waiting": count, "more": query.offset + len(shown) < count}

    return await service.read(request, listed)


@router.post("/suggestions/approve")
async def approve(query: Approval, request: Request, service: Served, author: Author) -> Json:
    """Add a suggestion to the memory, as a correction of the key that approves it."""
    engine = service.stores.engine(*query.languages)

    def approved() -> Json:
        with database_of(engine) as database:
            waiting = Suggestions(database)
            if (segment := waiting.find(query.id)) is None:
                raise _gone(query.id)
            target = query.target or segment.target
            segment = segment._replace(target=target, origin=author, date=timestamp())
            counts = counts_of(engine.add([segment], restore=True, force=query.force))
            if not counts["outdated"]:
                waiting.remove(query.id)
        return counts

    with refusing_faults(1):
        return await service.change(request, approved)


@router.post("/suggestions/reject")
async def reject(query: Rejection, request: Request, service: Served) -> Json:
    """Delete a suggestion."""
    engine = service.stores.engine(*query.languages)

    def rejected() -> Json:
        with database_of(engine) as database:
            if not Suggestions(database).remove(query.id):
                raise _gone(query.id)
        return {"rejected": 1}

    return await service.change(request, rejected)


def _gone(number: int) -> Refusal:
    return Refusal(404, f"suggestion {number} is not waiting; somebody may have decided on it")
