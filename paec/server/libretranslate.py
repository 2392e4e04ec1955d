"""The routes of LibreTranslate's API that its clients use to translate text."""

import asyncio
import functools
import itertools
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from langcodes.registry_parser import parse_registry
from pydantic import BaseModel, Field, model_validator

from paec.server import limits
from paec.server.chunks import combined
from paec.server.limits import Refusal
from paec.server.service import Served, Service
from paec_control.errors import PaecError
from paec_control.explain.explanation import verdict
from paec_control.formats.html import HtmlDocument
from paec_control.languages import base_language
from paec_control.types import Status, Translation, Unit

router = APIRouter(tags=["LibreTranslate"])
_Code = Annotated[str, Field(max_length=64)]


class Query(BaseModel):
    q: str | list[str] = Field(description="A text, or a list of them.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Clients send the fields that they have no value for."""
        if isinstance(texts := fields.get("q"), list):
            limits.require_within(limits.TEXTS, len(texts), "texts in q")
        return {name: value for name, value in fields.items() if value not in (None, "", [])}


class TranslationQuery(Query):
    source: _Code = Field(description='The store\'s source language, or "auto".')
    target: _Code
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, description="Above 0, the answer has an empty list of them.")
    context: str | None = Field(None, description="Picks among exact matches, as msgctxt does.")
    passages: bool = Field(False, description="Also judge each part that was translated alone.")


class Detection(BaseModel):
    language: str
    confidence: float = Field(description="Always 0: the language is assumed, not detected.")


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
    _check_languages(query, service)
    texts = [query.q] if isinstance(query.q, str) else query.q
    limits.require_within(limits.CHARACTERS, sum(map(len, texts)), "characters in q")
    service.worker.require_room()
    if query.format == "html":
        results = await _translate_html(texts, query.context, request, service)
    else:
        units = [Unit(text, query.context) for text in texts]
        results = await service.translate(request, units)
    answers = [_answer(result, query, service) for result in results]
    if isinstance(query.q, str):
        return Translated(**answers[0])
    return Translated(**{key: [answer[key] for answer in answers] for key in answers[0]})


@router.get("/languages")
@router.post("/languages", include_in_schema=False)
async def languages(service: Served) -> list[Language]:
    """The store's two languages."""
    source, target = map(base_language, service.languages)
    targets = {target: [], source: [target]}
    return [
        Language(code=code, name=language_name(code), targets=targets[code])
        for code in dict.fromkeys((source, target))
    ]


@router.post("/detect")
async def detect(query: Query, service: Served) -> list[Detection]:
    """The store's source language, whatever the text: it can translate from no other."""
    return [_assumed(service)]


@router.get("/frontend/settings")
async def settings(service: Served) -> dict[str, Any]:
    """What the server offers, in the words of LibreTranslate's front ends."""
    codes = zip(("source", "target"), map(base_language, service.languages), strict=True)
    return {
        "language": {side: {"code": code, "name": language_name(code)} for side, code in codes},
        "charLimit": limits.CHARACTERS,
        "apiKeys": service.has_key,
        "keyRequired": service.has_key,
        "frontendTimeout": 500,
        "suggestions": False,
        "filesTranslation": False,
        "supportedFilesFormat": [],
    }


@functools.cache
def language_name(code: str) -> str:
    entries = (entry for entry in parse_registry() if entry.get("Type") == "language")
    name = next((entry["Description"][0] for entry in entries if entry["Subtag"] == code), code)
    return name.partition(" (")[0]


def _check_languages(query: TranslationQuery, service: Service) -> None:
    source, target = map(base_language, service.languages)
    for asked, served in ((query.source, {source, "auto"}), (query.target, {target})):
        if asked not in served and base_language(asked) not in served:
            raise Refusal(400, f"{asked} is not supported: this server does {source} to {target}")


def _answer(result: Translation, query: TranslationQuery, service: Service) -> dict[str, Any]:
    match = result.match and result.match._asdict()
    answer = {"translatedText": result.text, **verdict(result), "match": match}
    if query.passages:
        answer["passages"] = [
            {"source": passage.source, "translation": passage.text, **verdict(passage)}
            for passage in result.passages
        ]
    if query.source == "auto":
        answer["detectedLanguage"] = _assumed(service)
    if query.alternatives > 0:
        answer["alternatives"] = []
    return answer


def _assumed(service: Service) -> Detection:
    return Detection(language=base_language(service.languages[0]), confidence=0)


async def _translate_html(
    texts: list[str], context: str | None, request: Request, service: Service
) -> list[Translation]:
    def parsed() -> list[HtmlDocument]:
        return [HtmlDocument.from_text(text, service.languages) for text in texts]

    try:
        pages = await asyncio.to_thread(parsed)
    except PaecError as error:
        raise Refusal(400, f"Invalid request: {error}") from error
    units = [unit._replace(context=context) for page in pages for unit in page.units]
    done = iter(await service.translate(request, units))

    def filled(page: HtmlDocument) -> Translation:
        parts = list(itertools.islice(done, len(page.units)))
        return combined(page.filled(parts), parts)

    return await asyncio.to_thread(lambda: [filled(page) for page in pages])
