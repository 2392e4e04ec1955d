"""Output that is no translation at all."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from paec_control.text.boundaries import (
    LETTERS,
    WORDS_AND_SIGNS,
    has_caseless_letter,
    is_mark,
    is_wide,
)
from paec_control.text.lexicon import has_lexicon, is_word
from paec_control.text.verbatim import is_in_language, is_mostly_listed
from paec_control.types import Finding

_STUTTER = re.compile(r"(\S{1,12}?)\1{4,}")  # a piece five times over, inside a word
_LONGEST_PERIOD = 12  # tokens
# Translations run from about half to twice their source's length; short ones vary more.
_LONGER, _LONGER_SLACK = 2.2, 18
_SHORTER, _SHORTER_SLACK = 0.5, 8
_WIDE, _KANA = 2.5, 1.25  # letters that a Han or Korean character stands for, and a kana
_LONGEST_GIBBERISH = 6  # letters: a longer word may be a compound
_FEWEST_UNTRANSLATED = 3  # words


def check_garbage(source: str, output: str, languages: tuple[str, str]) -> list[Finding]:
    """The first sign that `output` is empty, a loop, far too long or short, or unrelated."""
    return list(islice(_signs(source, output, languages), 1))


def is_out_of_proportion(source: str, target: str) -> bool:
    """Whether one is far longer than the other, as where a memory is misaligned."""
    shorter, longer = sorted(map(_length, (source, target)))
    return shorter < _SHORTER * longer - _SHORTER_SLACK / 2


def _signs(source: str, output: str, languages: tuple[str, str]) -> Iterator[Finding]:
    if any(map(str.isalpha, source)) and not any(map(str.isalpha, output)):
        yield Finding("empty", "the translation has no words", fatal=True)
    if _loops(source, output):
        yield Finding("loop", "the translation repeats itself", fatal=True)
    ours, theirs = _length(source), _length(output)
    if theirs > _LONGER * ours + _LONGER_SLACK:
        yield Finding("length", "the translation is far longer than its source", fatal=True)
    if theirs < _SHORTER * ours - _SHORTER_SLACK:
        yield Finding("length", "the translation is far shorter than its source", fatal=True)
    words, new = LETTERS.findall(source), _new_words(source, output)
    is_shouted = output.isupper() and not has_caseless_letter(output)  # unlike "UTF-8 に変換"
    if len(new) > 1 and is_shouted and not source.isupper():
        yield Finding(
            "unrelated", "the translation is in capitals, and its source is not", fatal=True
        )
    added = " ".join(new)
    if is_mostly_listed(added, languages[0]) and is_in_language(added, *languages):
        yield Finding("unrelated", "the output is other text in the source's language", fatal=True)
    if _is_gibberish(new, output, languages[1]):
        yield Finding("unrelated", "the output has no word of the target language", fatal=True)
    plain = [word for word in words if word.islower() and is_word(word, languages[0])]
    if not new and len(plain) >= _FEWEST_UNTRANSLATED:
        yield Finding("untranslated", "the source was copied, not translated")


def _is_gibberish(new: list[str], output: str, language: str) -> bool:
    """Names and German compounds, which no list has, begin with a capital."""
    if has_caseless_letter(output):  # the lists of such scripts lack too many words
        return False
    if not (new and output.islower() and new == LETTERS.findall(output) and has_lexicon(language)):
        return False
    return not any(is_word(word, language) or len(word) > _LONGEST_GIBBERISH for word in new)


def _new_words(source: str, output: str) -> list[str]:
    old = set(LETTERS.findall(source.lower()))
    return [word for word in LETTERS.findall(output) if word.lower() not in old]


def _length(text: str) -> float:
    if text.isascii():
        return sum(map(str.isalnum, text))
    return sum(map(_letters_for, text))


@functools.cache
def _letters_for(character: str) -> float:
    if is_wide(character):
        return _KANA if unicodedata.name(character, "").startswith(("HIRA", "KATA")) else _WIDE
    return character.isalnum() or is_mark(character)


def _loops(source: str, output: str) -> bool:
    if any(found[0] not in source and found[1].isalpha() for found in _STUTTER.finditer(output)):
        return not _STUTTER.search(source)
    ours, theirs = _repeats(source), _repeats(output)
    most = max(ours.values(), default=1)
    # Two words twice over, or one three times, can be good grammar: "nous nous", "die, die die".
    return any(
        times > most and (times > 2 or period > 2) and times * period > 3
        for period, times in theirs.items()
    )


def _repeats(text: str) -> Counter[int]:
    """For each period, in tokens, how many times over a stretch of that length is written."""
    tokens, repeats = WORDS_AND_SIGNS.findall(text.lower()), Counter[int]()
    for period in range(1, min(_LONGEST_PERIOD, len(tokens) // 2) + 1):
        run = longest = 0
        for token, earlier in zip(tokens[period:], tokens, strict=False):
            run = run + 1 if token == earlier else 0
            longest = max(longest, run)
        if longest >= period:
            repeats[period] = longest // period + 1
    return repeats
