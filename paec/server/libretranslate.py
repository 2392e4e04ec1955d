"""The routes of LibreTranslate's API that its clients use to translate text."""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from paec.server import detection, limits
from paec.server.detection import Detected
from paec.server.schemas import LanguageCode, Loose
from paec.server.service import Served
from paec.server.stores import language_name
from paec.server.texts import Order, translate_texts
from paec_control.explain.explanation import verdict
from paec_control.formats.html import HtmlDocument
from paec_control.formats.kinds import SUFFIXES
from paec_control.types import Status, Translation

router = APIRouter(tags=["LibreTranslate"])
AUTO = "auto"


class Query(Loose):
    q: str | list[str] = Field(description="A text, or a list of them.")

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class TranslationQuery(Query):
    source: LanguageCode = Field(description='With "auto", each text\'s language is detected.')
    target: LanguageCode
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, description="At most so many other translations of plain text.")
    context: str | None = Field(None, description="Picks among exact matches, as msgctxt does.")
    passages: bool = Field(False, description="Also judge each part that was translated alone.")


class Detection(BaseModel):
    language: str
    confidence: float = Field(description="In percent.")


class Match(BaseModel):
    """The most similar segment of the memory."""

    source: str
    target: str
    percent: int


class JudgedPassage(BaseModel):
    source: str
    translation: str
    status: Status
    risk: float
    reasons: list[str]


class Translated(BaseModel):
    """Each is a list if `q` is one."""

    translatedText: str | list[str]
    status: Status | list[Status] = Field(description="A failed line keeps its source.")
    risk: float | list[float]
    reasons: list[str] | list[list[str]]
    match: Match | list[Match | None] | None
    passages: list[JudgedPassage] | list[list[JudgedPassage]] | None = None
    detectedLanguage: Detection | list[Detection] | None = None
    alternatives: list[str] | list[list[str]] | None = None


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


@router.post("/translate", response_model_exclude_unset=True)
async def translate(query: TranslationQuery, request: Request, service: Served) -> Translated:
    """Translate text or HTML."""
    order = Order(
        query.texts,
        None if query.source == AUTO else query.source,
        query.target,
        parser=HtmlDocument.from_text if query.format == "html" else None,
        context=query.context,
        alternatives=min(max(query.alternatives, 0), limits.ALTERNATIVES),
    )
    answers = [_answer(*each, query) for each in await translate_texts(request, service, order)]
    if isinstance(query.q, str):
        return Translated(**answers[0])
    return Translated(**{key: [answer[key] for answer in answers] for key in answers[0]})


@router.get("/languages")
@router.post("/languages", include_in_schema=False)
async def languages(service: Served) -> list[Language]:
    """The stores' languages, each with those that it is translated into."""
    pairs = [service.stores.codes(engine) for engine in service.stores.engines]
    return [
        Language(code=code, name=language_name(code), targets=[t for s, t in pairs if s == code])
        for code in dict.fromkeys(code for pair in pairs for code in pair)
    ]


@router.post("/detect")
async def detect(query: Query, service: Served) -> list[Detection]:
    """The languages that the text may be in, the likeliest first. A list counts as one text."""
    ranked = await asyncio.to_thread(detection.detect, service.stores, "\n".join(query.texts))
    return [Detection(**each._asdict()) for each in ranked]


@router.get("/frontend/settings")
async def settings(service: Served) -> dict[str, Any]:
    """What the server offers, in the words of LibreTranslate's front ends."""
    codes = zip(("source", "target"), service.stores.codes(service.stores.engines[0]), strict=True)
    return {
        "language": {side: {"code": code, "name": language_name(code)} for side, code in codes},
        "charLimit": limits.CHARACTERS,
        "apiKeys": service.has_key,
        "keyRequired": service.has_key,
        "frontendTimeout": 500,
        "suggestions": True,
        "filesTranslation": True,
        "supportedFilesFormat": [f".{suffix}" for suffix in SUFFIXES],
    }


def _answer(result: Translation, detected: Detected, query: TranslationQuery) -> dict[str, Any]:
    match = result.match and result.match._asdict()
    answer = {"translatedText": result.text, **verdict(result), "match": match}
    if query.passages:
        answer["passages"] = [
            {"source": passage.source, "translation": passage.text, **verdict(passage)}
            for passage in result.passages
        ]
    if query.source == AUTO:
        answer["detectedLanguage"] = detected._asdict()
    if query.alternatives > 0:
        answer["alternatives"] = list(result.alternatives)
    return answer
