"""The receiver of Weblate's Webhook add-on, which puts approved translations into the memory."""

import asyncio
from datetime import UTC, datetime

import langcodes
from fastapi import APIRouter
from pydantic import AwareDatetime, BaseModel, Field

from paec._engine import Engine
from paec.server import limits
from paec.server.entries import timestamp
from paec.server.limits import Refusal
from paec.server.memory import counts_of, refusing_faults
from paec.server.schemas import LanguageCode
from paec.server.service import Author, Served
from paec.server.stores import Stores, languages_of
from paec_control.explain.explanation import Json
from paec_control.languages import is_language, language_tag
from paec_control.text.plurals import target_forms, usual_forms
from paec_control.types import Segment

router = APIRouter(tags=["Weblate"])
# Weblate names an event in English, whatever its own language.
_APPROVED = "Translation approved"
_SAVED = "Translation added", "Translation changed", "Suggestion accepted", "Translation reverted"


class Event(BaseModel):
    """As Weblate sends it. The last three fields are for the query of the webhook's address."""

    action: str
    timestamp: AwareDatetime | None = Field(None, ge=datetime.fromtimestamp(0, UTC))
    translation: LanguageCode | None = Field(None, description="The target language.")
    source: list[str] = Field([], description="The text, or its singular and its plural.")
    target: list[str] = Field([], description="Each plural form.", max_length=10)
    context: str | None = None
    author: str | None = Field(None, max_length=200)
    unreviewed: bool = Field(False, description="Take all that people save, approved or not.")
    force: bool = Field(False, description="Also take what fails the checks.")
    source_language: LanguageCode | None = None


@router.post("/weblate")
async def weblate(event: Event, service: Served, author: Author) -> Json:
    """Add an approved translation as a correction. Any other event is answered with `ignored`."""
    if event.action != _APPROVED and not (event.unreviewed and event.action in _SAVED):
        return {"ignored": f"the event is not {_APPROVED!r}"}
    if not (engine := _engine_for(service.stores, event)):
        return {"ignored": f"no store translates into {event.translation}"}
    origin = f"{author} ({event.author} in Weblate)" if event.author else author
    if not (segments := _segments(event, languages_of(engine), origin)):
        return {"ignored": "it has no translation"}
    future = service.worker.change(lambda: engine.add(segments, restore=True, force=event.force))
    with refusing_faults(len(segments)):
        # Weblate gives up after 15 s and never tries again, so the change is made even then.
        return counts_of(await asyncio.shield(asyncio.wrap_future(future)))


def _engine_for(stores: Stores, event: Event) -> Engine | None:
    """Only for the store's own variant, since a project may have de_CH beside de."""
    engines = [
        engine
        for engine in stores.engines
        if event.translation
        and _variant(event.translation) == _variant(languages_of(engine)[1])
        and (
            not event.source_language or is_language(event.source_language, languages_of(engine)[0])
        )
    ]
    if len(engines) > 1:
        raise Refusal(
            400,
            f"several stores translate into {event.translation}; "
            "put source_language into the query of the webhook's address",
        )
    return next(iter(engines), None)


def _variant(code: str) -> str:
    """The same for de and de_DE, and another for de_CH and for de@informal."""
    plain, _, modifier = code.partition("@")
    style = modifier if language_tag(code) == language_tag(plain) else ""  # unlike sr@latin
    try:
        return f"{langcodes.Language.get(language_tag(code)).maximize()}@{style}"
    except ValueError:
        return code


def _segments(event: Event, languages: tuple[str, str], origin: str) -> list[Segment]:
    """They are dated by the event, so one that arrives late cannot replace a newer one."""
    if not event.source or not event.source[0].strip():
        return []
    for text in (*event.source, *event.target, event.context or ""):
        limits.require_within(limits.SEGMENT_CHARACTERS, len(text), "characters in one text")
    now = datetime.now(UTC)
    date = timestamp(min(event.timestamp or now, now))  # or a wrong clock would block corrections
    blank = Segment(event.source[0], "", origin, context=event.context or None, date=date)
    if len(event.source) == 1:
        segments = [blank._replace(target=target) for target in event.target[:1]]
    else:
        forms = _forms(event.source[0], event.source[1], languages, len(event.target))
        segments = [
            blank._replace(source=source, target=target, plural=number)
            for (source, number), target in zip(forms, event.target, strict=True)
            if number is not None
        ]
    return [segment for segment in segments if segment.target.strip()]


def _forms(
    singular: str, plural: str, languages: tuple[str, str], count: int
) -> list[tuple[str, int | None]]:
    """For each of so many plural forms, its source and gettext's number for it, if there is one.

    Weblate lists those of the file's format, which are gettext's or CLDR's, and does not say which.
    """
    usual = usual_forms(languages[1])
    texts = {"one": singular, "other": plural}
    categories = target_forms(texts, languages)
    if count != usual.number and count == len(categories):
        return [
            (texts[form.source], None if form.is_stand_in else form.plural) for form in categories
        ]
    return [(usual.source(form, singular, plural), form) for form in range(count)]
