"""The routes that read and change the memory."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from paec.server import limits
from paec.server.service import Author, Served, outcome
from paec_control.explain import explanation
from paec_control.explain.page import as_html
from paec_control.types import Segment, Unit

router = APIRouter(tags=["Memory"])


def _checked(text: str) -> str:
    limits.require_within(limits.SEGMENT_CHARACTERS, len(text), "characters in one text")
    if not text.strip():
        raise ValueError("it is blank")
    return text


_Text = Annotated[str, AfterValidator(_checked)]
_Context = Annotated[str, Field(max_length=limits.SEGMENT_CHARACTERS)]
_Id = Annotated[int, Field(ge=1, lt=2**53)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt context would change other segments


class Explained(_Strict):
    q: _Text
    context: _Context | None = None


class Correction(_Strict):
    source: _Text
    target: _Text
    context: _Context | None = None
    plural: int | None = Field(None, ge=0, le=99, description="The plural form, from 0.")


class Addition(_Strict):
    """The fields of a single segment may stand in the place of `segments`."""

    segments: list[Correction] = Field(min_length=1)
    restore: bool = Field(False, description="Also add those that were once removed.")

    @model_validator(mode="before")
    @classmethod
    def _listed(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "segments" not in fields:
            return {"restore": fields.pop("restore", False), "segments": [fields]}
        if isinstance(fields["segments"], list):
            limits.require_within(limits.SEGMENTS, len(fields["segments"]), "segments")
        return fields


class Removal(_Strict):
    """The segments that fit all of the fields that are given."""

    id: _Id | Annotated[list[_Id], Field(max_length=limits.SEGMENTS)] | None = None
    source: _Text | None = None
    target: _Text | None = None
    context: _Context | None = None

    @model_validator(mode="after")
    def _names_segments(self) -> "Removal":
        if self.id == [] or not (self.id or self.source or self.target):
            raise ValueError("give id, source or target")
        return self


@router.post("/explain", responses={200: {"content": {"text/html": {}}}})
async def explain(query: Explained, request: Request, service: Served) -> Response:
    """What `paec explain --json` prints, or with `Accept: text/html` its page."""
    (translation,) = await service.translate(request, [Unit(query.q, query.context)], trace=True)
    engine = service.engine

    def explained() -> explanation.Json:
        with engine.current():
            return explanation.explain(engine.store, engine.host.tokenizer, query.q, translation)

    facts = await outcome(request, service.worker.call(explained))
    if request.headers.get("accept", "").startswith("text/html"):
        return HTMLResponse(await asyncio.to_thread(as_html, facts))
    return JSONResponse(facts)


@router.post("/segments")
async def add(
    addition: Addition, request: Request, service: Served, author: Author
) -> dict[str, Any]:
    """Add corrections. They are on disk, and in use, when the counts come back."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    segments = [
        Segment(s.source, s.target, author, context=s.context or None, plural=s.plural, date=now)
        for s in addition.segments
    ]
    future = service.worker.change(lambda: service.engine.add(segments, addition.restore))
    return (await outcome(request, future)).as_dict()


@router.delete("/segments")
async def remove(removal: Removal, request: Request, service: Served) -> dict[str, int]:
    """Remove segments."""
    ids = [removal.id] if isinstance(removal.id, int) else removal.id or []
    conditions = removal.model_dump(exclude={"id"})
    future = service.worker.change(lambda: service.engine.remove(ids, **conditions))
    return {"removed": len((await outcome(request, future)).segments)}
