"""What a written word may be a form of: in another case or spelling, inflected, or with clitics."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from paec_control.languages import base_language
from paec_control.text.boundaries import is_unspaced, may_touch
from paec_control.text.case import lower
from paec_control.text.lexicon import lemma_of

_PLURALS = (("s", ""), ("es", ""))
_ENDINGS = {
    "en": (*_PLURALS, ("ies", "y")),
    "de": tuple((ending, "") for ending in ("n", "s", "e", "en", "er", "es")),
    "fr": (*_PLURALS, ("x", "")),
    **dict.fromkeys(("es", "pt", "ca"), _PLURALS),
    "nl": (("s", ""), ("en", "")),
}
_PLURAL_ENDINGS = {
    **dict.fromkeys(("ca", "en", "es", "fr", "pt"), ("s", "es", "x")),
    "de": ("n", "er", "e", "se", "en", "s"),
    "nl": ("en", "s"),
}
# The words of grammar that are written as one with the next word, and with the one before.
_CLITICS = {
    "ar": (
        "[وف]?(?:[بكل]?(?:ال)?|لل)",  # conjunction, preposition, article
        "(?:ه|ها|هم|هما|ك|كم|ي|نا|\u0627\u064b|\u064b\u0627)?",  # possessive, indefinite accusative
    ),
    "fa": ("", "(?:\u200c?(?:ها|های|هایی|ی|ای))?"),  # plural, ezafe, indefinite
    "he": ("ו?(?:כ?ש)?(?:[בכל]|מ?ה?)", ""),  # conjunction, relative, preposition, article
    "ko": (
        "",
        # Particles; or a form of "to do", "to become" or "to be".
        "들?(?:[이가을를은는의에와과도만로나]|으로|에서|에게|부터|까지|보다|처럼|마다|이나){0,2}"
        "|(?:[하합했해할한함되됩됐된될됨입]|이[다며고어었]).*",
    ),
}
_SPELLINGS = {
    **str.maketrans("İёЁأإآیک", "iеЕااايك"),
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    # Optional signs: Hebrew's and Arabic's vowel points, the tatweel, and the joiners.
    **dict.fromkeys([*range(0x5B0, 0x5BE), 0x5C1, 0x5C2, *range(0x64B, 0x653), 0x640]),
    **dict.fromkeys([0x200C, 0x200D]),
}
_SHORTEST_STEM = 3


class Reading(NamedTuple):
    key: tuple[str, ...]
    """The word, `unified` and in lower case. An unspaced one is its characters, since the same
    phrase may be cut otherwise in another sentence."""
    before: int = 0
    after: int = 0
    """How many characters at each end are clitics."""
    is_inflected: bool = False


@functools.lru_cache(65_536)
def readings(word: str, language: str, as_written: bool = False) -> tuple[Reading, ...]:
    """The first is the word as it stands, and `as_written` asks for no other."""
    if is_unspaced(word):
        return (Reading(tuple(word)),)
    found = []
    for before, after in [(0, 0), *(() if as_written else _clitics(word, language))]:
        stem = word[before : len(word) - after]
        for lowered in (lower(stem, language), lower(stem, "en")):  # a Turkish I may be foreign
            forms = [lowered] if as_written else forms_of(lowered, language)
            found += [Reading((unified(f),), before, after, f != lowered) for f in forms]
    return tuple(dict.fromkeys(sorted(found, key=lambda reading: reading.is_inflected)))


def forms_of(word: str, language: str) -> Iterator[str]:
    """A word in lower case, and what it may be the plural of; or else its lemma."""
    yield word
    endings = _ENDINGS.get(base_language(language), ())
    for ending, replacement in endings:
        if word.endswith(ending) and len(word) - len(ending) >= _SHORTEST_STEM:
            yield word.removesuffix(ending) + replacement
    if not endings and (lemma := lemma_of(word, language)):
        yield lemma.lower()


def unified(text: str) -> str:
    """With one spelling for the letters that are written in several ways."""
    return text if text.isascii() else text.translate(_SPELLINGS)


def has_plurals(language: str) -> bool:
    """Whether its regular ones are known here."""
    return base_language(language) in _ENDINGS


def plural_of(noun: str, language: str) -> str:
    """The regular one, if the word list has it."""
    is_invariant = base_language(language) == "de" and noun.endswith(("el", "en", "er"))
    if is_invariant and lemma_of(f"{noun}s", language):  # a genitive, which no feminine noun has
        return noun
    forms = (noun + ending for ending in _PLURAL_ENDINGS.get(base_language(language), ()))
    return next((form for form in forms if lemma_of(form, language) == noun), noun)


def _clitics(word: str, language: str) -> Iterator[tuple[int, int]]:
    """The lengths that they may have at each end. A word of the dictionary has none."""
    patterns = _CLITICS.get(base_language(language))
    if not patterns or word.isascii() or lemma_of(word, language) == word:
        return
    shortest = 1 if may_touch(word) else _SHORTEST_STEM  # a Korean syllable can be a word
    for before in (n for n in range(len(word)) if re.fullmatch(patterns[0], word[:n])):
        for end in range(len(word), before + shortest - 1, -1):
            if (before or end < len(word)) and re.fullmatch(patterns[1], word[end:]):
                yield before, len(word) - end
