"""Finding names and numbers, and matching them across languages (Algorithm 1)."""

import functools
import html
import importlib.util
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from paec_control.languages import base_language
from paec_control.progress import log
from paec_control.text.boundaries import JOINING, TOUCHING

SIMILAR = 0.75
# A word, with the digits that a separator joins to it, as in 2.5 or 12:30.
_WORD = re.compile(rf"{JOINING}+(?:[.,:/-]\d+)*|[{TOUCHING}]+")
# A mark after which a capital is no sign of a name.
_SENTENCE_END = re.compile(r"[.!?:]")
_CAPITALISES_NOUNS = {"de", "lb"}


class Entity(NamedTuple):
    text: str
    start: int
    end: int


Finder = Callable[[Sequence[str]], list[list[Entity]]]


@functools.cache
def finder_for(language: str) -> Finder:
    """spaCy's small model of the language, or else rules."""
    language = base_language(language)
    name = f"{language}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"
    if not (importlib.util.find_spec("spacy") and importlib.util.find_spec(name)):
        log.warning("spaCy's %s is not installed, so rules find names and numbers", name)
        return lambda texts: [find_by_rules(text, language) for text in texts]
    import spacy

    pipeline = spacy.load(name, enable=["ner"])

    def find(texts: Sequence[str]) -> list[list[Entity]]:
        found = []
        for text, document in zip(texts, pipeline.pipe(texts), strict=True):
            named = [Entity(e.text, e.start_char, e.end_char) for e in document.ents]
            # English models tag numbers and most others do not, so none could ever be covered.
            found.append(named + [e for e in _numbers(text) if not _overlaps(e, named)])
        return found

    return find


def find_by_rules(text: str, language: str) -> list[Entity]:
    """Words with a digit, and runs of capitalised words that do not merely begin a sentence."""
    every_noun = base_language(language) in _CAPITALISES_NOUNS
    found: list[Entity] = []
    in_name, previous = False, 0
    for match in _WORD.finditer(text):
        word, (start, end) = match[0], match.span()
        ordinary = every_noun or not previous or _SENTENCE_END.search(text, previous, start)
        is_name = word[1:] != word[1:].lower() or (word[0].isupper() and not ordinary)
        is_number = any(map(str.isdigit, word))
        if is_name and not is_number and in_name and text[found[-1].end : start] == " ":
            start = found.pop().start
        if is_number or is_name:
            found.append(Entity(text[start:end], start, end))
        in_name, previous = is_name and not is_number, end
    return found


def covered(
    source: Sequence[str], output: Sequence[str], embed: Callable[[list[str]], np.ndarray]
) -> list[bool]:
    """Which entities of the source the output has: by spelling, then by the best assignment of
    similar embeddings. `embed` gives unit vectors."""
    from scipy.optimize import linear_sum_assignment

    result, unused = [False] * len(source), list(output)
    for place, entity in enumerate(source):
        if twin := next((other for other in unused if other.lower() == entity.lower()), None):
            result[place] = True
            unused.remove(twin)
    missing = [place for place, done in enumerate(result) if not done]
    if missing and unused:
        similarity = embed([source[place] for place in missing]) @ embed(unused).T
        edges = np.where(similarity >= SIMILAR, similarity, 0)
        for row, column in zip(*linear_sum_assignment(edges, maximize=True), strict=True):
            result[missing[row]] = bool(edges[row, column])
    return result


def pieces_of(entities: Sequence[Entity], text: str, pieces: Sequence[str]) -> np.ndarray:
    """True for each piece that is part of an entity of `text`, their joined form.

    Tokenisers add and drop spaces and marks, so places are counted in letters and digits.
    """
    before = [0, *itertools.accumulate(map(str.isalnum, text))]
    ends = np.cumsum([sum(map(str.isalnum, html.unescape(piece))) for piece in pieces], dtype=int)
    starts = np.concatenate([[0], ends[:-1]])[: len(ends)]
    inside = np.zeros(len(pieces), bool)
    for entity in entities:
        inside |= (ends > before[entity.start]) & (starts < before[entity.end])
    return inside


def _numbers(text: str) -> list[Entity]:
    words = _WORD.finditer(text)
    return [Entity(m[0], *m.span()) for m in words if any(map(str.isdigit, m[0]))]


def _overlaps(entity: Entity, others: Sequence[Entity]) -> bool:
    return any(entity.start < other.end and other.start < entity.end for other in others)
