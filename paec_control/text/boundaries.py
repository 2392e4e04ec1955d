"""Where characters, words and lines may be cut, in every script. Nothing else decides that.

A word is a run of whole grapheme clusters (UAX #29), so it keeps its vowel signs and joiners. It
also ends where Chinese, Japanese, Korean or a Southeast Asian script meets another. In the scripts
that are written without spaces, ICU's dictionaries find the words. Unlike Unicode's default, an
apostrophe or a full stop always ends a word: "l'image" has the word "image".
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import regex
from icu4py.breakers import LineBreaker, WordBreaker

_IDEOGRAPHS = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}]&&[\p{L}\p{Nl}]]"
_SOUTHEAST_ASIAN = r"\p{Line_Break=Complex_Context}"  # Thai, Lao, Khmer, Burmese and Tai
_HANGUL = r"[\p{Hangul}&&\p{L}]"
_BASIC_PLANE = "".join(map(chr, range(0x10000)))


def _ranges(unicode_set: str) -> str:
    """Its characters of the basic plane, to stand inside a character class of `re`."""
    runs = regex.findall(rf"(?V1){unicode_set}+", _BASIC_PLANE)
    return "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in runs)


IDEOGRAPHIC = _ranges(_IDEOGRAPHS) + "\U00020000-\U0003ffff"
"""Han and kana. This and the next three stand inside a character class."""
UNSPACED = IDEOGRAPHIC + _ranges(_SOUTHEAST_ASIAN)
"""The letters of the scripts that have no spaces between words."""
TOUCHING = UNSPACED + _ranges(_HANGUL)
"""The letters that may touch a Latin word, a number or a placeholder and not be part of it."""
STOPS = _ranges(r"\p{Sentence_Terminal}")
"""The marks that can end a sentence."""
JOINING = rf"[^\W{TOUCHING}]"
"""A pattern for a character that would lengthen a Latin word. It takes the place of `\\w`."""

# Anything but the Latin letters and the common signs, for which a simple pattern is enough.
_NOT_SIMPLE = re.compile("[^\0-\u02ff\u1e00-\u1eff\u2010-\u2029\u2030-\u205f\u2070-\u20cf]")
_ANYTHING = re.compile(".+", re.S)
_IS_IDEOGRAPHIC, _IS_UNSPACED, _IS_TOUCHING = (
    regex.compile(f"(?V1)[{letters}]")
    for letters in itertools.accumulate((_IDEOGRAPHS, _SOUTHEAST_ASIAN, _HANGUL))
)
_CLUSTER = regex.compile(r"\X")
_ALPHABETIC = regex.compile(r"\p{L}[\p{L}\p{M}\p{Join_Control}]*")
_CASELESS = regex.compile(r"(?V1)[\p{Lo}--\p{Latin}]")
_MARK = regex.compile(r"\p{M}")
_SURROGATE = re.compile("[\ud800-\udfff]")  # ICU refuses a lone one


class Cutter:
    """Finds one kind of token, with the methods of a compiled pattern.

    Args:
        simple: finds them in Latin text.
        members: the Unicode set of the characters that words are made of.
        signs: any other visible character is a token too.
        by_character: each Han character and each kana is a token, as translators' tools count them.
    """

    def __init__(
        self, simple: str, members: str, signs: bool = False, by_character: bool = False
    ) -> None:
        self._simple = re.compile(simple)
        self._members, self._signs, self._by_character = members, signs, by_character

    def findall(self, text: str) -> list[str]:
        if text.isascii() or not _NOT_SIMPLE.search(text):
            return self._simple.findall(text)
        return [text[start:end] for start, end in self._spans(text, 0, len(text))]

    def finditer(
        self, text: str, start: int = 0, end: int | None = None
    ) -> Iterator[re.Match[str]]:
        end = len(text) if end is None else end
        if text.isascii() or not _NOT_SIMPLE.search(text, start, end):
            return self._simple.finditer(text, start, end)
        return filter(None, (_ANYTHING.match(text, a, b) for a, b in self._spans(text, start, end)))

    def sub(self, replace: Callable[[re.Match[str]], str], text: str) -> str:
        if text.isascii() or not _NOT_SIMPLE.search(text):
            return self._simple.sub(replace, text)
        parts, position = [], 0
        for token in self.finditer(text):
            parts += [text[position : token.start()], replace(token)]
            position = token.end()
        return "".join([*parts, text[position:]])

    def _spans(self, text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        for run in self._runs.finditer(text, start, end):
            if run.lastgroup == "unspaced":
                yield from itertools.pairwise(_offsets(WordBreaker(run[0], ""), run.start()))
            else:
                yield run.span()

    @functools.cached_property
    def _runs(self) -> regex.Pattern[str]:
        def run_of(letters: str) -> str:
            return rf"(?:(?={letters})\X)++"

        unspaced = _SOUTHEAST_ASIAN if self._by_character else f"[{_IDEOGRAPHS}{_SOUTHEAST_ASIAN}]"
        others = f"[[{self._members}]--[{_IDEOGRAPHS}{_SOUTHEAST_ASIAN}{_HANGUL}]]"
        choices = [run_of(others), f"(?P<unspaced>{run_of(unspaced)})", run_of(_HANGUL)]
        signs = [r"(?![\s\p{Default_Ignorable_Code_Point}])\X"] if self._signs else []
        return regex.compile("|".join(choices + signs), regex.V1)


WORDS = Cutter(r"\w+", r"\p{L}\p{N}_")
"""Words, numbers and identifiers."""
LETTERS = Cutter(r"[^\W\d_]+", r"\p{L}\p{Nl}\p{No}")
"""Words, without any digits that touch them."""
WORDS_AND_SIGNS = Cutter(r"\w+|\S", r"\p{L}\p{N}_", signs=True)
FINE_TOKENS = Cutter(r"\w+|\S", r"\p{L}\p{N}_", signs=True, by_character=True)
"""Words and signs, but Han and kana one by one. Texts are compared and aligned in these."""


def is_ideographic(text: str) -> bool:
    """Of its first character, as are the next three."""
    return not text.isascii() and bool(_IS_IDEOGRAPHIC.match(text))


def is_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_IS_UNSPACED.match(text))


def may_touch(text: str) -> bool:
    """Whether it is one of `TOUCHING`."""
    return not text.isascii() and bool(_IS_TOUCHING.match(text))


def is_wide(text: str) -> bool:
    """Whether it is a Han character, a kana or a Korean syllable."""
    return may_touch(text) and (is_ideographic(text) or not is_unspaced(text))


def is_joining(character: str) -> bool:
    """Whether a Latin word or a number beside it would run into it."""
    return (character.isalnum() or is_mark(character)) and not may_touch(character)


def runs_into(outer: str, inner: str) -> bool:
    """Whether a character beside a phrase makes one word with the phrase's own at that end."""
    return (is_joining(outer) or outer == "_") and not may_touch(inner)


def is_mark(character: str) -> bool:
    """Whether it belongs to the letter before it, as a vowel sign does."""
    return not character.isascii() and bool(_MARK.match(character))


def is_alphabetic(word: str) -> bool:
    """As `str.isalpha`, but letters may have marks and joiners."""
    return word.isalpha() or (not word.isascii() and bool(_ALPHABETIC.fullmatch(word)))


def has_caseless_letter(text: str) -> bool:
    """Of a script that has no capitals, such as Arabic or Han."""
    return not text.isascii() and bool(_CASELESS.search(text))


def characters(text: str) -> list[str]:
    """As a reader counts them: grapheme clusters."""
    return _CLUSTER.findall(text)


def spaced(text: str, span: tuple[int, int], word: str) -> str:
    """`word`, with the spaces that it needs to stand apart in the place of that span of `text`."""
    before, after = is_joining(text[span[0] - 1 : span[0]]), is_joining(text[span[1] : span[1] + 1])
    return " " * before + word + " " * after


def split_words(text: str) -> list[str]:
    """As `str.split`, and also between the words of an unspaced script. Signs stay with words."""
    if not (breaks := unspaced_breaks(text)):
        return text.split()
    return " ".join(text[a:b] for a, b in itertools.pairwise([0, *breaks, None])).split()


def join_words(words: Iterable[str]) -> str:
    """With spaces, but for those between two letters of an unspaced script."""
    pairs = itertools.pairwise([*words, ""])
    return "".join(
        a + " " * (not (is_unspaced(a[-1]) and is_unspaced(b))) for a, b in pairs
    ).strip()


def count_words(text: str) -> int:
    return len(split_words(text))


def word_at(text: str, place: int) -> str:
    """The one of `split_words` that has the character before `place`."""
    words, before = split_words(text), len("".join(text[:place].split()))
    ends = itertools.accumulate(map(len, words))
    return next((word for word, end in zip(words, ends, strict=True) if end >= before > 0), "")


def unspaced_breaks(text: str) -> list[int]:
    """The places without a space where one word ends, and the next may begin a line."""
    if text.isascii() or not _IS_UNSPACED.search(text):
        return []
    lines = set(_offsets(LineBreaker(_SURROGATE.sub("\ufffd", text), "")))
    starts = (word.start() for word in WORDS.finditer(text) if is_unspaced(word[0]))
    return [at for at in starts if at and at in lines and not text[at - 1].isspace()]


def gaps(text: str) -> list[tuple[int, int]]:
    """The spans between words, in order: each space, and an empty one at each unspaced break."""
    spaces = [found.span() for found in re.finditer(" ", text)]
    return sorted(spaces + [(at, at) for at in unspaced_breaks(text)])


def _offsets(parts: Iterable[str], start: int = 0) -> Iterator[int]:
    """ICU's own offsets count UTF-16 units."""
    return itertools.accumulate(map(len, parts), initial=start)
