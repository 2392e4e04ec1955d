"""Undoing what SentencePiece's usual normalisation does to a script.

A model trained with it reads and writes "," for "，", two characters for the Thai ำ, and a space
for the zero-width non-joiner. It reads these best, so the source is left to the tokenizer, and the
output gets the script's own forms back.
"""

import functools
import itertools
import re
import unicodedata

from paec_control.languages import script_of
from paec_control.text.boundaries import IDEOGRAPHIC, LETTERS
from paec_control.text.edits import replaced
from paec_control.text.lexicon import is_word
from paec_control.text.vocabulary import Tokenizer

_FULL_WIDTH_SCRIPTS = {"Hani", "Hans", "Hant", "Jpan"}
_FULL_WIDTH = str.maketrans(",:;!?()", "，：；！？（）")
_WIDE = rf"[{IDEOGRAPHIC}」』》】）]"
# A mark that follows such a character, or that leads to one.
_MARK = re.compile(rf"(?<={_WIDE})[,:;!?]+ ?|(?<=\S)[,:;!?]+(?=[{IDEOGRAPHIC}「『《【（])")
# Brackets that hold no others, and the spaces around them.
_BRACKETS = re.compile(r" ?(\([^()]*\)) ?")
_HAS_IDEOGRAPH = re.compile(f"[{IDEOGRAPHIC}]")
_LETTERS_IN_PARTS = "ำຳໜໝ"  # Thai and Lao letters that normalisation takes apart
_NON_JOINER = "\u200c"


def with_own_forms(text: str, tokenizer: Tokenizer, language: str) -> str:
    """`text`, a model's output, with the characters that its tokenizer cannot write."""
    if text.isascii():
        return text
    for letter in _LETTERS_IN_PARTS:
        text = text.replace(_parts_of(letter), letter)
    script = script_of(language)
    if script in _FULL_WIDTH_SCRIPTS and _is_rewritten("，", tokenizer):
        return _with_full_width(text)
    if script == "Arab" and _is_rewritten(_NON_JOINER, tokenizer):
        return _with_non_joiners(text, language)
    return text


def _with_full_width(text: str) -> str:
    def widened(found: re.Match[str]) -> str:
        return found[0].strip().translate(_FULL_WIDTH)

    def brackets(found: re.Match[str]) -> str:
        return f"（{found[1][1:-1]}）" if _HAS_IDEOGRAPH.search(found[1]) else found[0]

    return _MARK.sub(widened, _BRACKETS.sub(brackets, text))


def _with_non_joiners(text: str, language: str) -> str:
    """Between two words that the word list has as one."""
    edits = [
        (first.end(), second.start(), _NON_JOINER)
        for first, second in itertools.pairwise(LETTERS.finditer(text))
        if text[first.end() : second.start()] == " "
        and is_word(first[0] + _NON_JOINER + second[0], language)
    ]
    return replaced(text, edits)


@functools.cache
def _parts_of(letter: str) -> str:
    return unicodedata.normalize("NFKC", letter)


def _is_rewritten(character: str, tokenizer: Tokenizer) -> bool:
    return character not in tokenizer.join(tokenizer.split_target(f"a{character}a"))
