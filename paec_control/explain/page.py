"""An explanation as one HTML page, which has no script and loads nothing."""

import functools
from importlib.resources import files
from typing import Any

import jinja2

from paec_control.explain import phrases
from paec_control.explain.explanation import Json


@functools.cache
def style() -> str:
    return files(__package__).joinpath("page.css").read_text("utf-8")


@functools.cache
def template(package: str, name: str = "page.html") -> jinja2.Template:
    """A package's template. It escapes all that is put into it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["phrases"] = phrases
    return environment.get_template(name)


def as_html(explanation: Json) -> str:
    return template(__package__).render(explanation, style=style())


def passage_html(passage: Json, languages: tuple[str, str]) -> str:
    """Three elements: the passage's status, its terms, and the tokens and segments behind it."""
    macros: Any = template(__package__, "passage.html").module
    terms, evidence = macros.terms(passage, languages), macros.evidence(passage, languages)
    return macros.verdict(passage) + terms + evidence
