"""Telling that one side of a memory is in another language than it is said to be."""

from collections.abc import Sequence

import regex

from paec_control.languages import base_language, script_of
from paec_control.text.lexicon import has_lexicon, is_word
from paec_control.text.verbatim import other_script_spans

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{2,}")
_COMMON_LANGUAGES = "en", "de", "fr", "es", "it", "pt", "nl", "pl", "ru"
_FEWEST_WORDS, _MOST_WORDS = 20, 500
_UNKNOWN, _KNOWN = 0.5, 0.75  # shares of words that a language's list has


def language_instead(pairs: Sequence[tuple[str, str]], named: str, other: str) -> str | None:
    """What the first texts of `pairs` are clearly in, if not in `named`: a language's code, or
    "another script". A language with no word list is only doubted for its script.

    Args:
        other: the language of the second texts. Words that both have are not counted.
    """
    own = (set(_WORD.findall(text)) - set(_WORD.findall(beside)) for text, beside in pairs)
    words = [word for each in own for word in sorted(each)][:_MOST_WORDS]
    if len(words) < _FEWEST_WORDS:
        return None

    def known(language: str) -> float:
        return sum(is_word(word, language) for word in words) / len(words)

    def is_in_other_script(language: str) -> bool:
        return 2 * sum(bool(other_script_spans(word, language)) for word in words) > len(words)

    is_foreign = is_in_other_script(named)
    is_latin = 2 * sum(map(str.isascii, words)) > len(words)
    is_romanised = is_latin and script_of(named) not in (None, "Latn")
    if is_foreign or (known(named) < _UNKNOWN if has_lexicon(named) else is_romanised):
        for language in (other, *_COMMON_LANGUAGES):
            if base_language(language) != base_language(named) and known(language) >= _KNOWN:
                return language
    if is_foreign:
        return "another script" if is_in_other_script(other) else other
    return None
