"""The words of a language, from simplemma's lists of word forms."""

import functools
import mimetypes
from collections.abc import Mapping

from simplemma.strategies.dictionaries import LOW_MEMORY_DICTIONARY_FACTORY

from paec_control.languages import base_language
from paec_control.text.case import lower

_LISTS = {"no": "nb", "sr": "hbs", "hr": "hbs", "bs": "hbs", "fil": "tl"}  # simplemma's codes


def has_lexicon(language: str) -> bool:
    return bool(_forms(language))


@functools.lru_cache(65536)
def is_word(word: str, language: str) -> bool:
    """As it is written, or in lower case, or with a capital."""
    forms = _forms(language)
    return any(forms.get(form) for form in dict.fromkeys((word, word.lower(), word.capitalize())))


@functools.lru_cache(65536)
def is_common_word(word: str, language: str) -> bool:
    """Whether a word in capitals is one in normal case too, unlike "URL"."""
    forms = _forms(language)
    lemma = forms.get(lower(word, language)) or forms.get(word.capitalize())
    return lemma is not None and (len(lemma) == 1 or not lemma.isupper())


@functools.lru_cache(65536)
def lemma_of(word: str, language: str) -> str | None:
    """As the dictionary writes it. None for a word that the list lacks."""
    forms = _forms(language)
    return forms.get(word) or forms.get(word.lower()) or forms.get(word.capitalize())


def is_listed_acronym(word: str, language: str) -> bool:
    """In the word list, or as the name of a file format."""
    return (_forms(language).get(word) or "").isupper() or f".{word.lower()}" in _extensions()


def usual_case(word: str, language: str) -> str:
    """A word in capitals, as it is written inside a sentence."""
    is_name = _forms(language).get(word.capitalize()) and not _forms(language).get(word.lower())
    return word[0] + lower(word[1:], language) if is_name else lower(word, language)


@functools.cache
def _extensions() -> Mapping[str, str]:
    """Python's own list, which is the same on every machine."""
    return mimetypes.MimeTypes().types_map[True]


@functools.cache
def _forms(language: str) -> Mapping[str, str]:
    """From each form to its lemma; nothing for a language with no list. The longest list takes
    under a second to load, so ask only when the answer matters."""
    code = base_language(language)
    try:
        return LOW_MEMORY_DICTIONARY_FACTORY.get_dictionary(_LISTS.get(code, code))
    except ValueError:
        return {}
