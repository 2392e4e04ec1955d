"""Cutting a long line into parts that a model translates whole."""

import re
from collections.abc import Callable

import sentencex

from paec_control.languages import base_language

# t5-small begins to drop whole sentences from a line at about this many pieces.
PARAGRAPH_PIECES = 80
# Above this it drops clauses too, so even a single sentence is cut.
SENTENCE_PIECES = 120
_BREAKS = [re.compile(pattern) for pattern in (r"[;:.!?] |[；：。]", r", |[，、]", " ")]
_SEMICOLON = re.compile(r"(?<=;) ")
_UNSPACED = {"ja", "km", "lo", "my", "th", "zh"}


def split_line(text: str, language: str, length: Callable[[str], int], limit: int) -> list[str]:
    """Split normalised `text` at sentences if it is long; no part has a `length` over `limit`."""
    if length(text) <= min(PARAGRAPH_PIECES, limit):
        return [text]
    sentences = [sentence.strip() for sentence in sentencex.segment(base_language(language), text)]
    if "".join(sentences).replace(" ", "") != text.replace(" ", ""):
        sentences = [text]  # the segmenter lost something, which halving cannot
    parts: list[str] = []
    for sentence in filter(None, sentences):
        if parts and not any(map(str.isalpha, parts[-1])):  # "2." opens what follows it
            sentence = f"{parts.pop()} {sentence}"
        clauses = _SEMICOLON.split(sentence) if length(sentence) > limit else [sentence]
        for clause in clauses:
            parts += _halve(clause, length, limit)
    return parts


def join_parts(parts: list[str], language: str) -> str:
    return ("" if base_language(language) in _UNSPACED else " ").join(filter(None, parts))


def _halve(text: str, length: Callable[[str], int], limit: int) -> list[str]:
    """Cut at the strongest break in the middle three fifths, until every part fits."""
    if len(text) < 2 or length(text) <= limit:
        return [text]
    cut = middle = len(text) // 2
    for pattern in _BREAKS:
        places = [
            match.end() for match in pattern.finditer(text, len(text) // 5, len(text) * 4 // 5)
        ]
        if places:
            cut = min(places, key=lambda place: abs(place - middle))
            break
    halves = filter(None, (text[:cut].strip(), text[cut:].strip()))
    return [part for half in halves for part in _halve(half, length, limit)]
