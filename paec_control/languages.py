"""Matching the language codes that users write with those that models and files use."""

import functools
from collections.abc import Iterable

import langcodes

_SAME_LANGUAGE = 9  # CLDR's distance: regions differ by up to 5, languages by 10 or more


@functools.lru_cache(1024)
def base_language(code: str) -> str:
    """The bare language, in its shortest form: "de" for "de-AT", "DE" and "deu_Latn"."""
    try:
        return langcodes.Language.get(code).prefer_macrolanguage().language or code.lower()
    except ValueError:
        return code.lower()


def language_tag(code: str) -> str:
    """As XML and HTML want it: "pt-BR" for "pt_br", and "de" for "deu_Latn"."""
    try:
        return langcodes.standardize_tag(code)
    except ValueError:
        return code.replace("_", "-")


def region_of(code: str) -> str | None:
    try:
        return langcodes.Language.get(code).territory
    except ValueError:
        return None


def is_language(wanted: str, offered: str) -> bool:
    """Whether `offered` can stand for `wanted`: in another region, but not in another script."""
    if base_language(wanted) != base_language(offered):
        return False
    scripts = _script(wanted), _script(offered)
    return None in scripts or scripts[0] == scripts[1]


def match_language(wanted: str, offered: Iterable[str]) -> str | None:
    """The offered code that means `wanted`. An exact spelling, then script and region, win."""
    candidates = sorted(code for code in offered if base_language(code) == base_language(wanted))
    if wanted in candidates:
        return wanted
    if len(candidates) < 2:
        return next(iter(candidates), None)
    return min(candidates, key=lambda code: _distance(wanted, code))


@functools.lru_cache(1024)
def match_pair(languages: tuple[str, str], offered: tuple[str, ...]) -> tuple[int, int] | None:
    """The places in `offered` of the source and the target, which may differ in region alone."""
    sources, targets = (
        sorted(
            (_rank(wanted, code), place)
            for place, code in enumerate(offered)
            if code and is_language(wanted, code)
        )[:2]
        for wanted in languages
    )
    pairs = [(a + b, i, j) for a, i in sources for b, j in targets if i != j]
    return min(pairs)[1:] if pairs else None


def _rank(wanted: str, offered: str) -> float:
    if language_tag(wanted) == language_tag(offered):
        return 0
    # "de" serves de-CH better than de-DE does, though CLDR takes the two for the same.
    return _distance(wanted, offered) + 1 if region_of(offered) else 0.5


def _script(code: str) -> str | None:
    """None if the code leaves it open."""
    try:
        language = langcodes.Language.get(code)
        return language.maximize().script if language.script or language.territory else None
    except ValueError:
        return None


def _distance(wanted: str, offered: str) -> int:
    try:
        return langcodes.tag_distance(wanted, offered)
    except ValueError:
        return _SAME_LANGUAGE
