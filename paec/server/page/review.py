"""A translation as the page shows it: passages, their editable sentences, and their evidence."""

import asyncio

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from paec.server.entries import entry
from paec.server.schemas import Explained
from paec.server.service import Served
from paec.server.stores import languages_of
from paec_control.explain import phrases
from paec_control.explain.explanation import Json
from paec_control.explain.page import passage_html
from paec_control.store.checks import fault_of
from paec_control.text.sentences import split_sentences
from paec_control.types import Segment, Unit

router = APIRouter()


@router.post("/review", include_in_schema=False)
async def review(query: Explained, request: Request, service: Served) -> JSONResponse:
    engine = service.stores.engine(*query.languages)
    explanation = await service.explain(request, engine, Unit(query.q, query.context))

    def view() -> JSONResponse:
        passages = [
            _passage(passage, query.context or None, languages_of(engine))
            for passage in explanation["passages"]
        ]
        return JSONResponse({"translation": explanation["translation"], "passages": passages})

    return await asyncio.to_thread(view)


def _passage(passage: Json, context: str | None, languages: tuple[str, str]) -> Json:
    cited = [_cited(segment) for segment in passage["segments"] if segment["source"] is not None]
    stored = cited[0] if passage["how"] == "exact" and cited else None
    if stored and stored["context"] == context and stored["plural"] is None:
        sentences = [stored]
    else:  # which leaves alone a match that was borrowed from another context
        sentences = [entry(pair._replace(context=context)) for pair in _pairs(passage, languages)]
    return {
        "source": passage["source"],
        "status": passage["status"],
        "risk": passage["risk"],
        "level": phrases.level(passage),
        "sentences": sentences,
        "cited": cited,
        "terms": passage["terms"],
        "html": passage_html(passage, languages),
    }


def _cited(facts: Json) -> Json:
    fields = {name: facts[name] for name in ("source", "target", "context", "plural", "date")}
    return entry(Segment(**fields, origin=facts["file"], line=facts["line"]), facts["id"])


def _pairs(passage: Json, languages: tuple[str, str]) -> list[Segment]:
    """Its sentences, if they pair up and each keeps its markup; else the passage as a whole.

    A failed passage gets empty targets, so that its source cannot be approved as a translation.
    """
    source, target = passage["source"], passage["translation"]
    sources, targets = split_sentences(source, languages[0]), split_sentences(target, languages[1])
    if passage["status"] == "failed":
        target, targets = "", [""] * len(sources)
    if len(sources) == len(targets) > 1:
        pairs = [Segment(*pair) for pair in zip(sources, targets, strict=True)]
        if not any(fault_of(pair._replace(target=pair.target or pair.source)) for pair in pairs):
            return pairs
    return [Segment(source, target)]
