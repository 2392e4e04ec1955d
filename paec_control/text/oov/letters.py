"""Choosing, by the target language's word list, a letter that the vocabulary lacks."""

import itertools
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence

import regex

from paec_control.text.boundaries import may_touch
from paec_control.text.lexicon import is_word
from paec_control.text.oov.splitter import STAND_IN
from paec_control.text.oov.unknowns import Unknown
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import Finding

UNKNOWN_LETTER = "\ufffd"
"""Stands in a word for a letter that is yet to be found, or that could not be."""
_LETTER = r"[\p{L}\p{M}\p{No}]"
# A run of letters, some of them unknown.
_DAMAGED_WORD = regex.compile(rf"(?<!{_LETTER}){_LETTER}*+(?:{UNKNOWN_LETTER}{_LETTER}*+)++")
_SENTENCE_START = re.compile(r"(?:^|[.!?] )[^\w\s]?$")  # perhaps with a quotation mark
# The Latin letters with accents, then the Greek and the Cyrillic ones.
_RANGES = (0xC0, 0x17F), (0x218, 0x21B), (0x386, 0x3CE), (0x400, 0x45F), (0x490, 0x491)
_LETTERS = [c for low, high in _RANGES for c in map(chr, range(low, high + 1)) if c.isalpha()]
_MOST_UNKNOWN = 2  # in one word
_SHORTEST_HEAD, _SHORTEST_TAIL = 5, 4  # letters of a compound's parts


def letter_for(
    oov: Unknown, guess: str | None, pieces: Sequence[str], tokenizer: Tokenizer, language: str
) -> str:
    """The piece for an unknown one that the source does not explain, or "" to leave it out.

    Args:
        guess: from a similar word of the memory.
        pieces: the output, with `UNKNOWN_LETTER` for each such piece.
    """
    before = tokenizer.join([piece for piece in pieces[: oov.position + 1] if piece])
    text = tokenizer.join([piece for piece in pieces if piece])
    at, retrieved = before.rfind(UNKNOWN_LETTER), "" if oov.piece == STAND_IN else oov.piece
    found = next((word for word in _DAMAGED_WORD.finditer(text) if word.end() > at), None)
    is_first = found is not None and bool(_SENTENCE_START.search(text, 0, found.start()))
    rest = found[0].replace(UNKNOWN_LETTER, "") if found else ""
    if not found or not (rest or (is_first and not retrieved and text[at + 2 : at + 3].isalpha())):
        return retrieved  # a sign that stands alone
    if retrieved and any(map(may_touch, rest)):
        return retrieved  # no word list could say better
    if words := spellings_of(found[0], tokenizer.target_vocabulary.alphabet, language, is_first):
        # The commoner a word is, the fewer pieces it has: "être" has one, and "âtre" two.
        word = min(words, key=lambda word: len(tokenizer.split_target(word.lower())))
        return word[at - found.start()]
    if guess:
        return guess
    is_beside_a_word = rest in found[0] and (len(rest) < 2 or is_word(rest, language))
    if is_beside_a_word and not (oov.text.isalpha() and rest):
        return retrieved  # a quotation mark, say
    return UNKNOWN_LETTER


def spellings_of(word: str, alphabet: Container[str], language: str, is_first: bool) -> list[str]:
    """The words, or else the compounds, that `word` becomes with a letter for each unknown one.

    Args:
        alphabet: the letters that the model can write, which are therefore not meant.
        is_first: it opens a sentence.
    """
    candidates = list(_candidates(word, alphabet, is_first))
    for end in range(len(word), word.rindex(UNKNOWN_LETTER), -1):
        tail = word[end:]
        has_tail = len(tail) >= _SHORTEST_TAIL and end > 1 and is_word(tail, language)
        may_end_here = not tail or has_tail or end >= _SHORTEST_HEAD
        if may_end_here and (found := [c for c in candidates if is_word(c[:end], language)]):
            return found
    return []


def check_letters(source: str, output: str) -> list[Finding]:
    if output.count(UNKNOWN_LETTER) <= source.count(UNKNOWN_LETTER):
        return []
    words = (word for word in _DAMAGED_WORD.findall(output) if word not in source)
    return [
        Finding("letter", f"“{word}” has a letter that the model cannot write", fatal=True)
        for word in words
    ]


def _candidates(word: str, alphabet: Container[str], is_first: bool) -> Iterator[str]:
    places = [place for place, letter in enumerate(word) if letter == UNKNOWN_LETTER]
    rest = word.replace(UNKNOWN_LETTER, "")
    if len(places) > _MOST_UNKNOWN:
        return
    script = _script(rest[0]) if rest else "LATIN"
    lacking = [c for c in _LETTERS if c not in alphabet and _script(c) == script]
    small, capital = list(filter(str.islower, lacking)), list(filter(str.isupper, lacking))
    inner = capital if len(rest) > 1 and rest.isupper() else small
    first = capital if is_first or inner is capital else [*small, *capital]
    for letters in itertools.product(*(inner if place else first for place in places)):
        yield word.replace(UNKNOWN_LETTER, "{}").format(*letters)


def _script(letter: str) -> str:
    return unicodedata.name(letter, "?").split()[0]
