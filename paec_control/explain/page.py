"""An explanation as one HTML page, which has no script and loads nothing."""

import functools
from importlib.resources import files

import jinja2

from paec_control.explain import phrases
from paec_control.explain.explanation import Json


@functools.cache
def style() -> str:
    return files(__package__).joinpath("page.css").read_text("utf-8")


@functools.cache
def template(package: str) -> jinja2.Template:
    """A package's page.html. It escapes all that is put into it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")


def as_html(explanation: Json) -> str:
    return template(__package__).render(explanation, phrases=phrases, style=style())
