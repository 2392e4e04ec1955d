"""Cutting a long line into parts that a model translates whole."""

import re
from collections.abc import Callable

import sentencex

from paec_control.languages import base_language

# Above this many pieces t5-small seldom translates every sentence of a line.
PARAGRAPH_PIECES = 80
# Above this it drops clauses too, so even a single sentence is cut.
SENTENCE_PIECES = 120
_BREAKS = [re.compile(pattern) for pattern in (r"[;:.!?] |[；：。]", r", |[，、]", " ")]
# A semicolon or a colon; then a comma or a dash; then the place before or after a bracket.
_CLAUSE_BREAKS = [
    re.compile(pattern) for pattern in (r"[;:] |[；：](?=.)", r", | [-–—] |，(?=.)", r" (?=\()|\) ")
]
_SEMICOLON = re.compile(r"(?<=;) ")
_UNSPACED = {"ja", "km", "lo", "my", "th", "zh"}


def split_sentences(text: str, language: str) -> list[str]:
    """The sentences of normalised `text`."""
    found = [sentence.strip() for sentence in sentencex.segment(base_language(language), text)]
    if "".join(found).replace(" ", "") != text.replace(" ", ""):
        return [text]  # the segmenter lost something
    sentences: list[str] = []
    for sentence in filter(None, found):
        if sentences and not any(map(str.isalpha, sentences[-1])):  # "2." opens what follows it
            sentence = f"{sentences.pop()} {sentence}"
        elif sentences and not any(map(str.isalnum, sentence)):  # such as a closing quotation mark
            last = sentences.pop()
            sentence = last + " " * (last + sentence not in text) + sentence
        sentences.append(sentence)
    return sentences


def split_line(text: str, language: str, length: Callable[[str], int], limit: int) -> list[str]:
    """Split normalised `text` at sentences if it is long.

    No part has a `length` over `limit`, but for one unbroken run of ASCII, such as a URL.
    """
    if length(text) <= min(PARAGRAPH_PIECES, limit):
        return [text]
    parts = []
    for sentence in split_sentences(text, language):
        for clause in _SEMICOLON.split(sentence) if length(sentence) > limit else [sentence]:
            parts += _halve(clause, length, limit)
    return parts


def join_parts(parts: list[str], language: str) -> str:
    return ("" if base_language(language) in _UNSPACED else " ").join(filter(None, parts))


def _halve(text: str, length: Callable[[str], int], limit: int) -> list[str]:
    """Cut at the strongest break in the middle three fifths, or at a space, until all parts fit."""
    if len(text) < 2 or (text.isascii() and " " not in text) or length(text) <= limit:
        return [text]
    cut = middle = len(text) // 2
    for pattern in _BREAKS:
        margin = 0 if pattern.pattern == " " else len(text) // 5
        places = [match.end() for match in pattern.finditer(text, margin, len(text) - margin - 1)]
        if places:
            cut = min(places, key=lambda place: abs(place - middle))
            break
    halves = filter(None, (text[:cut].strip(), text[cut:].strip()))
    return [part for half in halves for part in _halve(half, length, limit)]


def split_clauses(sentence: str) -> list[str]:
    """In two, at the strongest break near its middle; or whole, if it has no such break."""
    for pattern in _CLAUSE_BREAKS:
        if places := [found.end() for found in pattern.finditer(sentence)]:
            cut = min(places, key=lambda place: abs(place - len(sentence) / 2))
            return [sentence[:cut].strip(), sentence[cut:].strip()]
    return [sentence]
