"""Changing case as a language does: Turkish pairs i with İ and ı with I."""

import unicodedata

from paec_control.languages import base_language

_DOTLESS_I = {"az", "crh", "tr"}


def lower(text: str, language: str) -> str:
    text = text.replace("İ", "i")  # Python would leave a combining dot
    return (text.replace("I", "ı") if base_language(language) in _DOTLESS_I else text).lower()


def upper(text: str, language: str) -> str:
    language = base_language(language)
    if language == "el":  # Greek in capitals has no accents
        text = unicodedata.normalize("NFD", text).replace("\u0301", "")
        return unicodedata.normalize("NFC", text.upper())
    return (text.replace("i", "İ") if language in _DOTLESS_I else text).upper()
