"""Text that is copied, since a model can only damage it."""

import functools
import re

import regex

from paec_control.languages import script_of
from paec_control.text.boundaries import LETTERS, has_caseless_letter, may_touch
from paec_control.text.capitals import is_acronym, is_in_capitals
from paec_control.text.lexicon import is_word
from paec_control.text.sentences import split_sentences
from paec_control.text.values.units import is_unit_symbol

# A digit or "_" beside a letter, a capital after a small letter, or a dot as in "setup.py".
_IDENTIFIER = re.compile(r"[^\W\d][\d_]|_[^\W\d]|[a-z][A-Z]|\w\w\.[a-z]{2}|^\.[a-z]|\w\\|^[~.]*/\w")
_REFERENCE = re.compile(r"\d/[A-Z]{2}")  # 2005/764/EC, whose letters each language has its own way
# In a sentence: camelCase or snake_case. A plural's s is not part of it.
_CODE_NAME = re.compile(
    r"\b(?=[A-Za-z]*(?:[a-z]{2}[A-Z][a-z]|[A-Za-z]_[A-Za-z]))\w+?(?=s?\b)", re.A
)
# The codes of ISO 15924 that are not Unicode's scripts.
_SCRIPTS = {
    **dict.fromkeys(("Hans", "Hant", "Hanb"), "Han Bopo"),
    **dict.fromkeys(("Jpan", "Hrkt"), "Han Hira Kana"),
    **{"Kore": "Hang Han", "Jamo": "Hang", "Aran": "Arab", "Cyrs": "Cyrl", "Geok": "Geor"},
    **dict.fromkeys(("Syre", "Syrj", "Syrn"), "Syrc"),
}
_FEWEST_WORDS = 2
_KNOWN_SHARE = 0.8


def is_verbatim(text: str, languages: tuple[str, str]) -> bool:
    """Whether it is only acronyms, identifiers, units and text in another script, or is in the
    target language already."""
    text = _other_script(languages[0]).sub(" ", text)
    if script_of(languages[0]) != "Latn" and any(map(may_touch, text)):
        return False  # it has words of its own, even if they touch a name or a number
    words = (word.strip("\"'“”‘’()[]:,;!?…").rstrip(".") for word in text.split())
    if all(_is_name(word, languages[0]) for word in words):
        return not is_in_capitals(text, languages[0])
    if not is_in_language(text, languages[1], rather_than=languages[0]):
        return False
    sentences = (LETTERS.findall(sentence) for sentence in split_sentences(text, languages[1]))
    return not any(own and all(is_word(word, languages[0]) for word in own) for own in sentences)


def is_foreign(sentence: str, languages: tuple[str, str]) -> bool:
    """Whether it is all in another script, or is in the target language already."""
    if other_script_spans(sentence, languages[0]):
        return is_verbatim(sentence, languages)
    return is_in_language(sentence, languages[1], rather_than=languages[0])


def lost_identifiers(source: str, output: str) -> list[re.Match[str]]:
    """The names such as ValueError and max_size that `output` does not have."""
    written = re.sub("[ -]", "", output.lower())
    return [name for name in _CODE_NAME.finditer(source) if name[0].lower() not in written]


def other_script_spans(text: str, language: str) -> list[tuple[int, int]]:
    """The runs of words in neither the language's script nor the Latin one."""
    found = () if text.isascii() else _other_script(language).finditer(text)
    return [run.span() for run in found]


def is_mostly_listed(text: str, language: str) -> bool:
    """Whether nearly all its words are that language's. It loads no other language's list."""
    words = [word for word in LETTERS.findall(text) if len(word) > 1]
    return sum(not is_word(word, language) for word in words) <= (1 - _KNOWN_SHARE) * len(words)


def is_in_language(text: str, language: str, rather_than: str) -> bool:
    """Whether nearly all its words are that language's, and it is those that tell the two apart."""
    words = [word for word in LETTERS.findall(text) if len(word) > 1]
    foreign = [word for word in words if not is_word(word, rather_than)]
    if len(foreign) < max(_FEWEST_WORDS, len(words) / 4):
        return False
    unknown = [word for word in words if not is_word(word, language)]
    for_it, against = set(foreign) - set(unknown), set(unknown) - set(foreign)
    if not any(map(str.islower, for_it)):  # names are in every list
        return False
    fewest = max(_FEWEST_WORDS, len(set(words)) / 4, 4 * len(against))
    return len(for_it) >= fewest and is_mostly_listed(text, language)


def _is_name(word: str, language: str) -> bool:
    if _REFERENCE.search(word):
        return False
    return bool(_IDENTIFIER.search(word)) or all(
        is_unit_symbol(run) or _is_symbol(run) or (run.isupper() and is_acronym(run, language))
        for run in LETTERS.findall(word)
    )


def _is_symbol(run: str) -> bool:
    """One letter, such as x or π. In a script without case, one letter can be a word."""
    return len(run) == 1 and not has_caseless_letter(run)


@functools.cache
def _other_script(language: str) -> regex.Pattern[str]:
    """Two letters or more, and whatever lies between such letters. One alone is a symbol: µ, π."""
    script = script_of(language) or "Latn"
    own = "".join(rf"\p{{scx={name}}}" for name in _SCRIPTS.get(script, script).split())
    try:
        regex.compile(own)
    except regex.error:  # a style of Latin, such as Latf, or a private code
        own = ""
    letter = rf"[\p{{L}}--[{own}\p{{sc=Latn}}\p{{sc=Common}}]]\p{{M}}*+"
    between = r"[\p{P}\p{Z}\p{Lm}\u200c\u200d]*+"
    return regex.compile(rf"(?V1){letter}(?:{between}{letter})++")
