"""Noticing that a translation has kept a fuzzy match's "not", or its lack of one."""

import re

from paec_control.languages import base_language
from paec_control.types import Segment

_WORDS = {
    "de": r"nichts?|kein(?:e[mnrs]?)?|nie(?:mals|mand)?|weder|ohne",
    "en": r"not|cannot|\w+n['’]t|no(?!\.? ?\d)|none|nothing|nobody|never|neither|without",
    "es": r"no|nunca|jamás|ningún|ningun[oa]s?|nadie|sin",
    "fr": r"pas|non|jamais|aucune?|rien|sans",
    "it": r"non|mai|nessun[oa]?|niente|senza",
    "nl": r"niets?|geen|nooit|niemand|zonder",
    "pt": r"não|nunca|jamais|nenhuma?|ninguém|sem",
    "ro": r"nu|niciodată|niciun|nicio|nimeni|fără",
}
_PATTERNS = {language: re.compile(rf"\b(?:{words})\b", re.I) for language, words in _WORDS.items()}


def misses_negation(source: str, text: str, near: Segment, languages: tuple[str, str]) -> bool:
    """Whether `source` has more or fewer negations than `near`, and its translation does not."""
    ours, theirs = (_PATTERNS.get(base_language(language)) for language in languages)
    if not (ours and theirs):
        return False
    wanted = len(ours.findall(source)) - len(ours.findall(near.source))
    made = len(theirs.findall(text)) - len(theirs.findall(near.target))
    return wanted != 0 and wanted * made <= 0
