"""Recognising the header row of a table of translations."""

import functools
import re
from collections.abc import Sequence

from babel import Locale, UnknownLocaleError

from paec_control.languages import base_language, is_language, language_tag, match_pair

_TITLES = {
    "source": ("source", "src", "original", "msgid", "term", "quelle", "ausgangstext"),
    "target": ("target", "tgt", "trg", "translation", "msgstr", "ziel", "zieltext", "übersetzung"),
    "context": ("context", "msgctxt"),
    "plural": ("plural", "plural form"),
    "date": ("date", "changedate", "changed", "modified", "last modified", "updated"),
    "fuzzy": ("fuzzy",),
    "status": ("status", "state", "approved", "review status", "translation status"),
    "source language": ("source language", "source_language", "source_lang", "src_lang"),
    "target language": ("target language", "target_language", "target_lang", "tgt_lang"),
    "escaped": ("escaped",),
}
# Titles that give a column's side only beside another title.
_KEYS = ("key", "keys", "id", "identifier", "name", "string id", "string_id", "resource", "resname")
_VALUES = ("value", "text", "string", "message", "translated")
_ROLES = {title: role for role, titles in _TITLES.items() for title in titles}
# What a title may have beside its meaning: "Source text", "text_de", "Target:".
_FILLERS = re.compile(r"(?<=\w)[ _](text|segment|string|sentence|term)$|^text[ _]|[:*]$")
# A language code, with up to two subtags.
_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,4}){0,2}")
# Two parts: "German (Austria)", "target_de".
_WITH_DETAIL = re.compile(r"(.+?) ?[(\[](.+)[)\]]|([a-z]+)[ _:]+(.+)")
# Most other codes are also words, or titles such as "id".
_UNMISTAKABLE = {"en", "de", "fr", "ro", "es", "it", "pt", "nl", "pl", "ru", "zh", "ja", "ko"}
_LONGEST_TITLE = 60


def find_columns(cells: Sequence[str], languages: tuple[str, str]) -> dict[str, int] | None:
    """The places of "source", "target", "context" and so on, if `cells` is a header."""
    columns = _known_columns(cells, languages)
    if "source" in columns and "target" in columns:
        is_clear = _title(cells[columns["source"]]) != _title(cells[columns["target"]])
        return columns if is_clear else None
    return None


def side_titles(languages: tuple[str, str]) -> tuple[str, str]:
    """For a table to write: the languages, unless they would not read back as its sides."""
    is_clear = find_columns(languages, languages) == {"source": 0, "target": 1}
    return languages if is_clear else ("source", "target")


def find_keyed_columns(cells: Sequence[str], languages: tuple[str, str]) -> dict[str, int] | None:
    """For a header that leaves a side unnamed, such as "Key,Value", "key,de" or "Text,German".

    If the source can only be a column of keys, "key" has that place too.
    """
    columns, titles = _known_columns(cells, languages), [_title(cell) for cell in cells]
    values = [place for place, title in enumerate(titles) if title in _VALUES]
    keys = [place for place, title in enumerate(titles) if title in _KEYS]
    for side in ("target", "source"):
        if side not in columns and values:
            columns[side] = values.pop()
    if "source" not in columns and keys:
        columns["source"] = columns["key"] = keys[-1]
    if "source" in columns and "target" in columns:
        return columns if titles[columns["source"]] != titles[columns["target"]] else None
    return None


def rival_column(
    cells: Sequence[str], languages: tuple[str, str], columns: dict[str, int], side: str
) -> int | None:
    """The place of another column whose title means the same as that of `side`."""
    titles = [_title(cell) for cell in cells]
    meanings = [
        language_tag(code) if (code := _language(title, languages)) else _ROLES.get(title, title)
        for title in titles
    ]
    others = (place for place in range(len(cells)) if place not in columns.values())
    return next((place for place in others if meanings[place] == meanings[columns[side]]), None)


def _known_columns(cells: Sequence[str], languages: tuple[str, str]) -> dict[str, int]:
    titles = [_title(cell) for cell in cells]
    codes = tuple(_language(title, languages) for title in titles)
    columns: dict[str, int] = {}
    for place, title in enumerate(titles):
        if title in _ROLES:
            columns.setdefault(_ROLES[title], place)
    if pair := match_pair(languages, codes):
        columns["source"], columns["target"] = pair
    else:  # one side by its language, and the other by its role
        for role, language in zip(("source", "target"), languages, strict=True):
            named = (place for place, code in enumerate(codes) if is_language(language, code))
            if (found := next(named, None)) is not None:
                columns[role] = found
    return columns


def named_languages(cells: Sequence[str], languages: tuple[str, str]) -> list[str]:
    """The languages among the titles, if there are several: then it is a header for others."""
    titles = [_title(cell) for cell in cells]
    known = _UNMISTAKABLE | set(map(base_language, languages))
    codes = [
        code
        for title in titles
        if (code := _language(title, languages)) and (code != title or base_language(code) in known)
    ]
    return codes if len(set(map(base_language, codes))) > 1 else []


def _title(cell: str) -> str:
    return _FILLERS.sub("", " ".join(cell[:_LONGEST_TITLE].casefold().split()))


def _language(title: str, languages: tuple[str, str]) -> str:
    """The code that "de", "German", "Deutsch (Schweiz)" or "Target (de-CH)" means, or ""."""
    if title in _ROLES:
        return ""
    if _CODE.fullmatch(title) or title in map(str.casefold, languages):
        return title
    names, regions = _names(languages)
    if title in names or not (parts := _WITH_DETAIL.fullmatch(title)):
        return names.get(title, "")
    main, detail = parts[1] or parts[3], parts[2] or parts[4]
    if _ROLES.get(main) in ("source", "target"):
        return _language(detail, languages)
    if main not in names:
        return ""
    if _ROLES.get(detail) in ("source", "target"):
        return names[main]
    if not parts[1]:
        return ""
    if _CODE.fullmatch(detail) and base_language(detail) == names[main]:
        return detail
    return names[main] + (f"-{regions[detail]}" if detail in regions else "")


@functools.lru_cache(4)
def _names(languages: tuple[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Codes by name, of languages and of regions and scripts, in English and in the two."""
    names: dict[str, str] = {}
    regions = {"uk": "GB", "usa": "US", "simplified": "Hans", "traditional": "Hant"}
    for code in (*map(base_language, languages), "en"):
        try:
            locale = Locale(code)
        except (UnknownLocaleError, ValueError):
            continue
        names |= {name.casefold(): key for key, name in locale.languages.items()}
        for key, name in locale.territories.items():
            regions |= {name.casefold(): key, key.casefold(): key}
    return names, regions
