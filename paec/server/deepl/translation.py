"""DeepL's routes that translate text and list languages."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import BeforeValidator, Field

from paec.server.deepl.glossaries import terms_of
from paec.server.deepl.xml import Tags, XmlDocument
from paec.server.limits import Refusal
from paec.server.schemas import LanguageCode, Loose
from paec.server.service import Author, Served
from paec.server.stores import Stores, language_name, languages_of
from paec.server.texts import Order, Parser, translate_texts
from paec_control.explain.explanation import Json, verdict
from paec_control.formats.html import HtmlDocument
from paec_control.languages import base_language, language_tag, region_of

router = APIRouter(tags=["DeepL"])
_NO_LIMIT = 1_000_000_000_000
# DeepL's clients refuse these as a target unless they have a region.
_REGIONS = {"en": ("en-US", "en-GB"), "pt": ("pt-BR", "pt-PT")}
_UNSUPPORTED = "style_id", "custom_instructions", "translation_memory_id"


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _names(value: Any) -> object:
    """A form has them with commas between."""
    items = _listed(value)
    if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
        return value
    return [name.strip() for item in items for name in item.split(",") if name.strip()]


_Names = Annotated[list[str], BeforeValidator(_names)]


class DeepLQuery(Loose, extra="allow"):
    text: Annotated[list[str], BeforeValidator(_listed)]
    target_lang: LanguageCode
    source_lang: LanguageCode | None = Field(None, description="By default it is detected.")
    glossary_id: str | None = None
    glossary_ids: _Names = Field([], max_length=5, description="The earlier outrank the later.")
    tag_handling: Literal["xml", "html"] | None = None
    ignore_tags: _Names = Field([])
    splitting_tags: _Names = Field([])
    non_splitting_tags: _Names = Field([])
    formality: Literal["default", "more", "less", "prefer_more", "prefer_less"] = "default"
    show_billed_characters: bool = False

    @property
    def parser(self) -> Parser | None:
        if self.tag_handling == "xml":
            tags = Tags({*self.ignore_tags}, {*self.splitting_tags}, {*self.non_splitting_tags})
            return lambda text, languages: XmlDocument(text, tags)
        return HtmlDocument.from_text if self.tag_handling else None


class LanguageType(Loose):
    type: Literal["source", "target"] = "source"


class Resource(Loose):
    resource: str


@router.post("/v2/translate")
@router.get("/v2/translate", include_in_schema=False)
@router.api_route("/v1/translate", methods=["GET", "POST"], include_in_schema=False)
async def deepl_translate(
    query: DeepLQuery, request: Request, service: Served, author: Author
) -> Json:
    """Translate text, XML or HTML. Each translation also has its status, risk and reasons."""
    _refuse_unsupported(query)
    order = Order(query.text, query.source_lang, query.target_lang, query.parser)
    if ids := [*filter(None, [query.glossary_id]), *query.glossary_ids]:
        if not query.source_lang:
            raise Refusal(400, "a glossary needs source_lang")
        engine = service.stores.fitting(query.source_lang, query.target_lang)[0]
        terms = await service.read(request, lambda: terms_of(service.stores, author, ids, engine))
        order = order._replace(terms=terms)
    results = await translate_texts(request, service, order)
    request.app.state.characters[author] += sum(map(len, query.text))
    return {
        "translations": [
            {"detected_source_language": detected.language.upper(), "text": translation.text}
            | ({"billed_characters": len(text)} if query.show_billed_characters else {})
            | verdict(translation)
            for text, (translation, detected) in zip(query.text, results, strict=True)
        ]
    }


@router.get("/v2/languages")
@router.post("/v2/languages", include_in_schema=False)
@router.api_route("/v1/languages", methods=["GET", "POST"], include_in_schema=False)
async def deepl_languages(query: LanguageType, service: Served) -> list[Json]:
    """The source or the target languages."""
    codes, facts = _sources(service.stores), {}
    if query.type == "target":
        codes, facts = _targets(service.stores), {"supports_formality": False}
    return [{"language": code.upper(), "name": language_name(code), **facts} for code in codes]


@router.get("/v3/languages")
async def deepl_resource_languages(query: Resource, service: Served) -> list[Json]:
    """The languages of `translate_text` or of `glossary`. Other resources have none."""
    if query.resource not in ("translate_text", "glossary"):
        return []
    sources, targets, features = _sources(service.stores), _targets(service.stores), {}
    if query.resource == "glossary":
        targets = list(map(base_language, targets))
    else:
        features = {name: {"status": "stable"} for name in ("glossary", "tag_handling")}
    return [
        {
            "lang": code,
            "name": language_name(code),
            "usable_as_source": code in sources,
            "usable_as_target": code in targets,
            "status": "stable",
            "features": features,
        }
        for code in dict.fromkeys(sources + targets)
    ]


@router.get("/v2/usage")
@router.post("/v2/usage", include_in_schema=False)
@router.api_route("/v1/usage", methods=["GET", "POST"], include_in_schema=False)
async def deepl_usage(request: Request, author: Author) -> Json:
    """What the key has sent to `/v2/translate` since the start. Tools test a key with it."""
    return {"character_count": request.app.state.characters[author], "character_limit": _NO_LIMIT}


def _refuse_unsupported(query: DeepLQuery) -> None:
    """What asks for another translation than the one that would be given."""
    if query.formality in ("more", "less"):
        raise Refusal(400, "'formality' is not supported for given 'target_lang'")
    for name in _UNSUPPORTED:
        if name in (query.model_extra or {}):
            raise Refusal(400, f"{name} is not supported")


def _sources(stores: Stores) -> list[str]:
    return list(dict.fromkeys(base_language(languages_of(e)[0]) for e in stores.engines))


def _targets(stores: Stores) -> list[str]:
    codes: list[str] = []
    for _, target in map(languages_of, stores.engines):
        if regions := _REGIONS.get(base_language(target)):
            codes += [language_tag(target)] if region_of(target) else regions
        else:
            codes.append(stores.code(target))
    return list(dict.fromkeys(codes))
