"""The page itself, and the policy that lets only its own scripts run."""

import base64
import functools
import hashlib
from importlib.resources import files

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from paec.server.libretranslate import language_name
from paec.server.service import Served
from paec_control.explain.page import style, template
from paec_control.languages import base_language

router = APIRouter()
_SCRIPTS = "common.js", "editor.js", "entry.js", "terms.js", "review.js", "memory.js", "views.js"


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page(service: Served) -> HTMLResponse:
    source, target = map(base_language, service.languages)
    return HTMLResponse(
        template(__package__).render(
            source=source,
            target=target,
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
    return [_read(name) for name in _SCRIPTS]


def _styles() -> list[str]:
    return [style(), _read("page.css")]


@functools.cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
