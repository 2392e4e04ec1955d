"""The page itself, and the policy that lets only its own scripts run."""

import base64
import functools
import hashlib
from importlib.resources import files

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from paec.server.schemas import LanguageCode
from paec.server.service import Served
from paec.server.stores import language_name
from paec_control.explain.page import style, template

router = APIRouter()
_SCRIPTS = "common", "editor", "entry", "terms", "review", "memory", "suggestions", "views"


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page(
    service: Served, source_language: LanguageCode = "", target_language: LanguageCode = ""
) -> HTMLResponse:
    """For the first store that fits."""
    stores = service.stores
    shown = stores.fitting(source_language or None, target_language or None)[0]
    source, target = stores.codes(shown)
    return HTMLResponse(
        template(__package__).render(
            source=source,
            target=target,
            pairs=[stores.codes(engine) for engine in stores.engines],
            name=language_name,
            has_key=service.has_key,
            styles=_styles(),
            scripts=_scripts(),
        )
    )


def content_security_policy() -> str:
    """Only the page's own scripts and styles may run, and it can reach only this server."""
    return (
        f"default-src 'none'; script-src {' '.join(map(_hash, _scripts()))}; "
        f"style-src {' '.join(map(_hash, _styles()))}; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


def _scripts() -> list[str]:
    return [_read(f"{name}.js") for name in _SCRIPTS]


def _styles() -> list[str]:
    return [style(), _read("page.css")]


@functools.cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
