"""Translating a request's texts, plain or marked up, each with the store of its language."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from starlette.requests import Request

from paec._engine import Engine
from paec.server import limits
from paec.server.chunks import combined
from paec.server.detection import Detected, Route, route
from paec.server.limits import Refusal
from paec.server.methods import Method
from paec.server.service import Service
from paec.server.stores import language_name, languages_of
from paec_control.errors import PaecError
from paec_control.languages import base_language
from paec_control.types import Term, Translation, Unit


class Document(Protocol):
    units: list[Unit]

    def filled(self, translations: Sequence[Translation]) -> str: ...


Parser = Callable[[str, tuple[str, str] | None], Document]
"""From a text and, if they are known, its languages."""


class Order(NamedTuple):
    texts: Sequence[str]
    source: str | None
    """None has each text's language detected."""
    target: str
    parser: Parser | None = None
    """None for plain text."""
    context: str | None = None
    terms: tuple[Term, ...] = ()
    alternatives: int = 0


async def translate_texts(
    request: Request, service: Service, order: Order
) -> list[tuple[Translation, Detected]]:
    try:
        engines = service.stores.fitting(order.source, order.target)
    except Refusal as refusal:
        if not _is_weblate_probe(request, order):
            raise
        kept = Translation(order.texts[0], status="failed", reasons=(str(refusal),))
        return [(kept, Detected("en", 100))]
    limits.require_within(limits.CHARACTERS, sum(map(len, order.texts)), "characters to translate")
    service.worker.require_room()

    def detected_routes() -> list[Route]:
        return [route(service.stores, engines, _prose(text, order)) for text in order.texts]

    if order.source is None:
        routes = await asyncio.to_thread(detected_routes)
    else:
        routes = [Route(engines[0], Detected(base_language(order.source), 100))] * len(order.texts)
    places, done = defaultdict[Engine, list[int]](list), dict[int, Translation]()
    for place, (engine, detected) in enumerate(routes):
        if engine:
            places[engine].append(place)
        else:
            done[place] = _untranslated(order.texts[place], detected.language, order.target)
    for engine, own in places.items():
        part = order._replace(texts=[order.texts[place] for place in own])
        done.update(zip(own, await _translate(request, service, engine, part), strict=True))
    return [(done[place], each.detected) for place, each in enumerate(routes)]


def no_store_for(source: str, target: str) -> str:
    names = (language_name(base_language(code)) for code in (source, target))
    return "it seems to be in {}, which this server does not translate into {}".format(*names)


def _is_weblate_probe(request: Request, order: Order) -> bool:
    """Weblate installs a service only if it answers this, whatever languages either of them has."""
    asked = list(order.texts), (order.source or "").lower(), order.target.lower()
    is_weblate = request.headers.get("user-agent", "").startswith("Weblate/")
    return is_weblate and asked == (["test"], "en", "de")


def _untranslated(text: str, source: str, target: str) -> Translation:
    if source == base_language(target):
        return Translation(text, status="ok", risk=0)
    return Translation(text, status="failed", reasons=(no_store_for(source, target),))


async def _translate(
    request: Request, service: Service, engine: Engine, order: Order
) -> list[Translation]:
    method, parser = Method(engine, order.terms, order.alternatives), order.parser
    if parser is None:
        units = [Unit(text, order.context) for text in order.texts]
        return await service.translate(request, method, units)
    documents = await asyncio.to_thread(
        lambda: [_parsed(parser, text, languages_of(engine)) for text in order.texts]
    )
    units = [unit._replace(context=order.context) for each in documents for unit in each.units]
    done = iter(await service.translate(request, method._replace(alternatives=0), units))

    def filled(document: Document) -> Translation:
        parts = list(itertools.islice(done, len(document.units)))
        return combined(document.filled(parts), parts)

    return await asyncio.to_thread(lambda: [filled(document) for document in documents])


def _prose(text: str, order: Order) -> str:
    if order.parser is None:
        return text
    return "\n".join(unit.text for unit in _parsed(order.parser, text, None).units)


def _parsed(parser: Parser, text: str, languages: tuple[str, str] | None) -> Document:
    try:
        return parser(text, languages)
    except PaecError as error:
        raise Refusal(400, f"Invalid request: {error}") from error
