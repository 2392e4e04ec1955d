"""Which language a text is in, and so which store translates it."""

import functools
import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from paec._engine import Engine
from paec.server.stores import Stores, languages_of
from paec_control.languages import base_language, match_language
from paec_control.text.boundaries import LETTERS
from paec_control.text.lexicon import has_lexicon, is_word
from paec_control.text.markup.marks import find_marks

_SAMPLE = 1000  # characters
_MOST_LINES = 200
_SURE, _UNLIKELY = 0.9, 0.01
_NO_LANGUAGE = "zxx"
# The odds that a word gives to a language whose word list has it, and to one whose list lacks it.
_LISTED, _UNLISTED = 3.0, 0.1
_MOST_WORDS = 12
_loading = threading.Lock()


class Detected(NamedTuple):
    language: str
    confidence: float
    """In percent."""


class Route(NamedTuple):
    engine: Engine | None
    """None if the text is surely in none of the engines' source languages."""
    detected: Detected


def detect(stores: Stores, text: str) -> list[Detected]:
    """The likeliest first, down to 1%. Text that gives no clue is in the first store's language."""
    ranked = [_detected(*each) for each in _chances(stores, text).items()]
    likely = [each for each in ranked if each.confidence >= 100 * _UNLIKELY]
    return likely or [Detected(base_language(languages_of(stores.engines[0])[0]), 0)]


def route(stores: Stores, engines: Sequence[Engine], text: str) -> Route:
    """To the one of `engines` whose source language is the likeliest."""
    by_source = {base_language(languages_of(engine)[0]): engine for engine in reversed(engines)}
    chances = _chances(stores, text)
    source = max(reversed(by_source), key=lambda language: chances.get(language, 0))
    if by_source.keys() <= chances.keys() and chances[source] < _UNLIKELY:
        likeliest, chance = next(iter(chances.items()))
        # If in doubt about the target language, leave it to the pipeline, which copies that.
        is_target = likeliest == base_language(languages_of(engines[0])[1])
        lines = [line for line in text.splitlines() if line.strip()]
        sample = lines[:: len(lines) // _MOST_LINES + 1]
        if (chance >= _SURE or not is_target) and not any(
            _is_in(stores, line, source) for line in sample
        ):
            return Route(None, _detected(likeliest, chance))
    return Route(by_source[source], _detected(source, chances.get(source, 0)))


def _is_in(stores: Stores, line: str, language: str) -> bool:
    return _chances(stores, line).get(language, 0) >= _SURE


def _chances(stores: Stores, text: str) -> dict[str, float]:
    """Of each language, the likeliest first; empty for a text with no words. The prior gives half
    to the server's own languages and half to all the others, and their word lists decide
    what the detector leaves in doubt."""
    words = _without_markup(text.lstrip()[:_SAMPLE])
    if not any(map(str.isalpha, words)):
        return {}
    with _loading:
        identifier = _identifier()
    own = frozenset(base_language(code) for e in stores.engines for code in languages_of(e))
    ranked = [each for each in identifier.rank(words) if each[0] != _NO_LANGUAGE]
    weights = defaultdict[str, float](float)
    for label, chance in ranked:
        language = _language(label, own)
        weights[language] += chance / (len(own) if language in own else len(ranked) - len(own))
    if max(weights.values()) < _SURE * sum(weights.values()):
        for language in filter(has_lexicon, own & weights.keys()):
            weights[language] *= _odds(words, language)
    total = sum(weights.values()) or 1
    order = sorted(weights, key=weights.__getitem__, reverse=True)
    return {language: weights[language] / total for language in order}


def _odds(text: str, language: str) -> float:
    """A word with a capital may be a name, which no list need have."""
    words = [word for word in LETTERS.findall(text) if len(word) > 1][:_MOST_WORDS]
    return math.prod(
        _LISTED if is_word(word, language) else _UNLISTED if word.islower() else 1 for word in words
    )


@functools.lru_cache(1024)
def _language(label: str, own: frozenset[str]) -> str:
    """The server's name for it, if it has one: the detector's `no` is a store's `nb`."""
    return match_language(label, own) or base_language(label)


def _without_markup(text: str) -> str:
    for mark in reversed(find_marks(text)):
        text = f"{text[: mark.start]} {text[mark.end :]}"
    return text


def _detected(language: str, chance: float) -> Detected:
    return Detected(language, round(100 * chance, 1))


@functools.cache
def _identifier() -> LanguageIdentifier:
    """It takes a second and 80 MB, so a server that is never asked does without."""
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
