"""Keeping a SentencePiece normaliser from rewriting characters that carry meaning.

It would turn 10⁹ into 109 and ½ into 1⁄2, and read a literal "</s>" as the end of the sentence.
Such characters are swapped for one that no vocabulary has, so the model sees `<unk>`, and are
swapped back in the pieces.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

from paec_control.text.vocabulary import join_sentencepiece

STAND_IN = "\ue000"
_STAND_IN_AS_BYTES = "<0xEE> <0x80> <0x80>"
_MEANINGFUL_FORMS = ("<super>", "<sub>", "<fraction>", "<circle>", "<square>", "<font>", "<compat>")
_EMOJI_JOINER = r"(?<=[\u2600-\u27bf\ufe0f\U0001f000-\U0001faff])\u200d"


class LosslessSplitter:
    """Wraps a function from text to pieces."""

    def __init__(self, split: Callable[[str], list[str]], special_pieces: Iterable[str]) -> None:
        self._split = split
        specials = "|".join(re.escape(piece) for piece in special_pieces if piece)
        self._special = re.compile(f"{specials}|{_EMOJI_JOINER}")
        self._is_fragile = functools.cache(self._check_fragile)

    def __call__(self, text: str) -> list[str]:
        positions = {match.start() for match in self._special.finditer(text)}
        if not text.isascii() and (fragile := set(filter(self._is_fragile, set(text)))):
            positions |= {i for i, character in enumerate(text) if character in fragile}
        if not positions:
            return self._split(text)
        masked = "".join(STAND_IN if i in positions else c for i, c in enumerate(text))
        hidden = (text[i] for i in sorted(positions))
        pieces = " ".join(self._split(masked)).replace(_STAND_IN_AS_BYTES, STAND_IN)
        return re.sub(STAND_IN, lambda _: next(hidden), pieces).split()

    def _check_fragile(self, character: str) -> bool:
        if character == STAND_IN:
            return True
        if not unicodedata.decomposition(character).startswith(_MEANINGFUL_FORMS):
            return False
        if character.isalpha() and len(unicodedata.normalize("NFKC", character)) > 1:
            return False  # a ligature, which the model reads better as its letters
        return join_sentencepiece(self._split(character)) != character
