"""Cutting a long line into parts that a model translates whole."""

import itertools
import re
from collections.abc import Callable, Iterator

import sentencex

from paec_control.languages import base_language, script_of
from paec_control.text.boundaries import STOPS, characters, gaps

# Above this many pieces t5-small seldom translates every sentence of a line.
PARAGRAPH_PIECES = 80
# Above this it drops clauses too, so even a single sentence is cut.
SENTENCE_PIECES = 120
# Where a sentence or a clause ends, and where a comma stands. Full-width marks take no space.
_BREAKS = [re.compile(pattern) for pattern in (rf"[;:؛{STOPS}] |[；：。！？]", r"[,،] |[，、]")]
# A semicolon or a colon; then a comma or a dash; then the place before or after a bracket.
_CLAUSE_BREAKS = [
    re.compile(pattern)
    for pattern in (r"[;:؛] |[；：](?=.)", r"[,،] | [-–—] |[，、](?=.)", r" (?=\()|\) ")
]
_SEMICOLON = re.compile(r"(?<=[;؛]) ")
_WITHOUT_SPACES = {"Hani", "Hans", "Hant", "Jpan", "Yiii"}  # scripts with none between sentences
_WITHOUT_STOPS = {"Laoo", "Thai"}  # a space is all that ends their sentences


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


def most_sentences(text: str, language: str) -> int:
    """How many it may have."""
    if script_of(language) in _WITHOUT_STOPS:
        return len(text.split())
    return len(split_sentences(text, language))


def sentence_gap(language: str) -> str:
    """What stands between two sentences."""
    return "" if script_of(language) in _WITHOUT_SPACES else " "


def join_parts(parts: list[str], language: str) -> str:
    """Sentences or clauses. Two Latin words are parted by a space in any language."""
    joined, gap = "", sentence_gap(language)
    for part in filter(None, parts):
        if joined:
            joined += " " if joined[-1].isascii() and part[0].isascii() else gap
        joined += part
    return joined


def _halve(text: str, length: Callable[[str], int], limit: int) -> list[str]:
    """Cut at the strongest break in the middle three fifths, or else between words, until all
    parts fit."""
    if (text.isascii() and " " not in text) or length(text) <= limit:
        return [text]
    if not (places := next(filter(None, _cuts(text)), None)):
        return [text]
    cut = min(places, key=lambda place: abs(place - len(text) // 2))
    halves = filter(None, (text[:cut].strip(), text[cut:].strip()))
    return [part for half in halves for part in _halve(half, length, limit)]


def _cuts(text: str) -> Iterator[list[int]]:
    """The places to cut at, from the best kind to the worst."""
    margin = len(text) // 5
    for pattern in _BREAKS:
        yield [found.end() for found in pattern.finditer(text, margin, len(text) - margin - 1)]
    yield [end for _, end in gaps(text) if end < len(text)]
    yield list(itertools.accumulate(map(len, characters(text))))[:-1]


def split_clauses(sentence: str) -> list[str]:
    """In two, at the strongest break near its middle; or whole, if it has no such break."""
    for pattern in _CLAUSE_BREAKS:
        if places := [found.end() for found in pattern.finditer(sentence)]:
            cut = min(places, key=lambda place: abs(place - len(sentence) / 2))
            return [sentence[:cut].strip(), sentence[cut:].strip()]
    return [sentence]
