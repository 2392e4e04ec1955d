"""Undoing what SentencePiece's usual normalisation does to a script.

A model trained with it reads and writes "," for "，", two characters for the Thai ำ, and a space
for the zero-width non-joiner. It reads these best, so the source is left to the tokenizer, and the
output gets the script's own forms back.
"""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from paec_control.languages import script_of
from paec_control.text.boundaries import IDEOGRAPHIC, LETTERS
from paec_control.text.edits import replaced
from paec_control.text.lexicon import is_word
from paec_control.text.vocabulary import Tokenizer

_FULL_WIDTH_SCRIPTS = {"Hani", "Hans", "Hant", "Jpan"}
_MARKS = ",:;!?)"
_FULL_WIDTH = str.maketrans(_MARKS, "，：；！？）")
_WIDE = rf"[{IDEOGRAPHIC}」』》】）]"
# A mark that follows such a character, or that leads to one.
_MARK = re.compile(rf"(?<={_WIDE})[,:;!?]+ ?|(?<=\S)[,:;!?]+(?=[{IDEOGRAPHIC}「『《【（])")
# Brackets that hold no others, and the spaces around them.
_BRACKETS = re.compile(r" ?\(([^()]*)\) ?")
_HAS_IDEOGRAPH = re.compile(f"[{IDEOGRAPHIC}]")
_LETTERS_IN_PARTS = "ำຳໜໝ"  # Thai and Lao letters that normalisation takes apart
_NON_JOINER = "\u200c"


class Typography:
    """`targets` are some of a memory's translations. Where they keep to ASCII's marks, as Japanese
    software often does, or to a space, so does the output."""

    def __init__(self, targets: Sequence[str] = ()) -> None:
        self._sample = "\n".join(targets)

    def restored(self, text: str, tokenizer: Tokenizer, language: str) -> str:
        """`text`, a model's output, with the characters that its tokenizer cannot write."""
        if text.isascii():
            return text
        for letter in _LETTERS_IN_PARTS:
            text = text.replace(_parts_of(letter), letter)
        script = script_of(language)
        if script in _FULL_WIDTH_SCRIPTS and _is_rewritten("，", tokenizer):
            return self._with_full_width(text)
        if script == "Arab" and _is_rewritten(_NON_JOINER, tokenizer):
            return self._with_non_joiners(text, language)
        return text

    def _with_full_width(self, text: str) -> str:
        def widened(found: re.Match[str]) -> str:
            return (
                found[0] if found[0][0] in self._narrow else found[0].strip().translate(_FULL_WIDTH)
            )

        def brackets(found: re.Match[str]) -> str:
            is_wide = _HAS_IDEOGRAPH.search(found[1]) and ")" not in self._narrow
            return f"（{found[1].strip()}）" if is_wide else found[0]

        return _MARK.sub(widened, _BRACKETS.sub(brackets, text))

    @functools.cached_property
    def _narrow(self) -> set[str]:
        """The marks that the memory more often has in ASCII."""
        counts = Counter(re.findall(f"(?<=[{IDEOGRAPHIC}]).", self._sample))
        return {mark for mark in _MARKS if counts[mark] > counts[mark.translate(_FULL_WIDTH)]}

    def _with_non_joiners(self, text: str, language: str) -> str:
        """Between two words that the memory, or else the word list, has as one."""
        edits = []
        for first, second in itertools.pairwise(LETTERS.finditer(text)):
            if text[first.end() : second.start()] == " ":
                word = first[0] + _NON_JOINER + second[0]
                lead = self._sample.count(word) - self._sample.count(f"{first[0]} {second[0]}")
                if lead > 0 or (not lead and is_word(word, language)):
                    edits.append((first.end(), second.start(), _NON_JOINER))
        return replaced(text, edits)


@functools.cache
def _parts_of(letter: str) -> str:
    return unicodedata.normalize("NFKC", letter)


def _is_rewritten(character: str, tokenizer: Tokenizer) -> bool:
    return character not in tokenizer.join(tokenizer.split_target(f"a{character}a"))
