"""Recognising the header row of a table of translations."""

import re

from paec_control.errors import PaecError
from paec_control.languages import base_language, match_language

_SOURCE_TITLES = {"source", "src", "source text", "original", "msgid"}
_TARGET_TITLES = {"target", "tgt", "trg", "target text", "translation", "msgstr"}
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,4}){0,2}")
_LANGUAGE_NAMES = {
    **{"english": "en", "german": "de", "deutsch": "de", "french": "fr", "français": "fr"},
    **{"romanian": "ro", "spanish": "es", "italian": "it", "portuguese": "pt", "dutch": "nl"},
    **{"polish": "pl", "russian": "ru", "chinese": "zh", "japanese": "ja", "korean": "ko"},
}


def find_columns(
    cells: list[str], languages: tuple[str, str], place: str
) -> tuple[int, int] | None:
    """The positions of the source and the target, if `cells` is a header."""
    titles = [" ".join(cell.casefold().replace("_text", " text").split()) for cell in cells]
    codes = [_LANGUAGE_NAMES.get(title, title) for title in titles]
    codes = [code if _LANGUAGE_CODE.fullmatch(code) else "" for code in codes]
    found = []
    for language, roles in zip(languages, (_SOURCE_TITLES, _TARGET_TITLES), strict=True):
        code = match_language(language, filter(None, codes))
        by_role = next((index for index, title in enumerate(titles) if title in roles), None)
        found.append(codes.index(code) if code else by_role)
    source, target = found
    if source is not None and target is not None and source != target:
        return source, target
    named = [code for code in codes if base_language(code) in _LANGUAGE_NAMES.values()]
    if len(set(named)) > 1 and (source is None) != (target is None):
        missing = languages[0] if source is None else languages[1]
        raise PaecError(f"{place}: the header names {', '.join(named)}, but not {missing}")
    return None
