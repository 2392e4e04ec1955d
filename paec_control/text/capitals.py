"""Text in capitals, which models have seldom seen, is translated in normal case."""

import re
from collections.abc import Iterator, Mapping

from rapidfuzz.fuzz import ratio

from paec_control.text.boundaries import WORDS, has_caseless_letter
from paec_control.text.case import lower, upper
from paec_control.text.edits import replaced
from paec_control.text.lexicon import has_lexicon, is_common_word, is_listed_acronym, usual_case
from paec_control.text.negation import is_negation, negations
from paec_control.text.values.numerals import roman_number
from paec_control.text.values.units import is_unit_symbol

# A word that is not part of a name. Scripts with capitals have spaces, and few marks.
_WORD = re.compile(r"(?<![\w.])[^\W\d_]+(?:['’][^\W\d_]+)?(?!\w|\.\w)")
_BETWEEN = re.compile(r"[ -]+")  # two words of one phrase
_SENTENCE_START = re.compile(r"(?:^\W*|[.!?:] \W*)$")
_VOWEL = re.compile(r"[AEIOUY]|[^A-Z]")  # or a letter of another alphabet
_SHORTEST_WORD, _LONGEST_ACRONYM = 3, 5
_FEWEST_IN_A_SENTENCE = 3  # words
_ALIKE = 50  # percent, of a phrase's place in the translation and its translation alone


def is_in_capitals(text: str, language: str) -> bool:
    """Whether it is all in capitals, units aside, and is more than acronyms."""
    words = [word for word in _WORD.findall(text) if not is_unit_symbol(word)]
    if not words or not all(word.isupper() for word in words) or has_caseless_letter(text):
        return False
    return any(
        not is_acronym(word, language, alone=len(words) < _FEWEST_IN_A_SENTENCE)
        for word in words
        if word[1:]
    )


def is_acronym(word: str, language: str, alone: bool = True) -> bool:
    """Of a word in capitals. `alone`, "IT" is one; among other capitals it is a word."""
    stem = re.split("['’]", word)[0]
    if stem != word:
        return False
    if len(word) == 1 and _VOWEL.search(word):  # "A" and "I" are words
        return alone or not is_common_word(word, language)
    if not _VOWEL.search(word) or is_unit_symbol(word) or roman_number(word):
        return True
    if not has_lexicon(language):
        return alone and len(word) <= _SHORTEST_WORD
    if is_common_word(word, language):
        return alone and is_listed_acronym(word, language) and not is_negation(word, language)
    return alone or len(word) <= _LONGEST_ACRONYM


def in_normal_case(text: str, language: str, known: str = "") -> tuple[str, list[str]]:
    """The text as a model should read it, and the phrases of it that were in capitals.

    Among normal words, one word in capitals is taken for a name, such as NULL, unless it is a
    negation or a heading ("WARNING: …"). So is a phrase that a `known` source has in capitals too,
    as the memory holds its translation in that form.
    """
    if is_in_capitals(text, language):
        lowered = _lowered(text, 0, len(text), language)
        return lowered, [lowered]
    spans = [(a, b) for a, b in _emphasised(text, language) if text[a:b] not in known]
    edits = [(a, b, _lowered(text, a, b, language)) for a, b in spans]
    return replaced(text, edits), [phrase for *_, phrase in edits]


def all_in_capitals(output: str, source: str, language: str) -> str:
    """What the source has with small letters, such as "mg" and "5ml", stays as it is."""
    kept = {word for word in WORDS.findall(source) if word != word.upper()}
    return WORDS.sub(lambda word: word[0] if word[0] in kept else upper(word[0], language), output)


def with_capitals(output: str, phrases: Mapping[str, str], languages: tuple[str, str]) -> str:
    """`output`, with capitals on the words that are most like each phrase's translation alone."""
    for phrase, alone in phrases.items():
        if is_negation(phrase, languages[0]):
            spans = [found.span() for found in negations(output, languages[1])][:1]
        else:
            spans = _place(alone, output)
        output = replaced(output, [(a, b, upper(output[a:b], languages[1])) for a, b in spans])
    return output


def _emphasised(text: str, language: str) -> Iterator[tuple[int, int]]:
    runs: list[list[re.Match[str]]] = []
    for word in _WORD.finditer(text):
        if not word[0].isupper():
            continue
        if runs and _BETWEEN.fullmatch(text, runs[-1][-1].end(), word.start()):
            runs[-1].append(word)
        else:
            runs.append([word])
    for run in runs:
        start, end = run[0].start(), run[-1].end()
        common = [word[0] for word in run if len(word[0]) > 1 and not is_acronym(word[0], language)]
        is_heading = _SENTENCE_START.search(text, 0, start) and text[end : end + 1] in (":", "!")
        is_negated = any(is_negation(word, language) for word in common)
        if len(common) > 1 or is_negated or (common and is_heading):
            yield start, end


def _lowered(text: str, start: int, end: int, language: str) -> str:
    def normal(word: re.Match[str]) -> str:
        if not word[0].isupper() or is_acronym(word[0], language, alone=False):
            return word[0]
        is_first = _SENTENCE_START.search(text, max(word.start() - 8, 0), word.start())
        if is_first or word[0] == "I":
            return word[0][0] + lower(word[0][1:], language)
        return usual_case(word[0], language)

    words = _WORD.finditer(text, start, end)
    return replaced(
        text[start:end], [(w.start() - start, w.end() - start, normal(w)) for w in words]
    )


def _place(phrase: str, output: str) -> list[tuple[int, int]]:
    words, wanted = list(_WORD.finditer(output)), phrase.lower().strip(".:! ")
    longest = len(_WORD.findall(phrase)) + 2
    spans = [(a.start(), b.end()) for i, a in enumerate(words) for b in words[i : i + longest]]
    scored = [(ratio(output[a:b].lower(), wanted), (a, b)) for a, b in spans]
    return [span for score, span in sorted(scored)[-1:] if score >= _ALIKE]
