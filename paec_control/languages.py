"""Matching the language codes that users write with those that models and files use."""

from collections.abc import Iterable

import langcodes

_SAME_LANGUAGE = 9  # CLDR's distance: regions differ by up to 5, languages by 10 or more


def base_language(code: str) -> str:
    """The bare language, in its shortest form: "de" for "de-AT", "DE" and "deu_Latn"."""
    try:
        return langcodes.Language.get(code).prefer_macrolanguage().language or code.lower()
    except ValueError:
        return code.lower()


def match_language(wanted: str, offered: Iterable[str]) -> str | None:
    """The offered code that means `wanted`. An exact spelling, then script and region, win."""
    candidates = sorted(code for code in offered if base_language(code) == base_language(wanted))
    if wanted in candidates:
        return wanted
    if len(candidates) < 2:
        return next(iter(candidates), None)
    return min(candidates, key=lambda code: _distance(wanted, code))


def _distance(wanted: str, offered: str) -> int:
    try:
        return langcodes.tag_distance(wanted, offered)
    except ValueError:
        return _SAME_LANGUAGE
