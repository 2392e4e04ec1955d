"""Carrying a small change of a source into the stored translation that retrieval copied whole."""

import itertools
import re
from collections import Counter
from difflib import SequenceMatcher

from paec_control.text.boundaries import WORDS, is_wide
from paec_control.text.edits import replaced

_MOST_CHANGED = 2  # words
_NEAR, _RELATED = 0.6, 0.35  # the share of words in common
_STEM = 4  # letters
_SHORT_WORD = 3  # letters


def changed_words(old: str, new: str) -> int:
    ours, theirs = (WORDS.findall(text.casefold()) for text in (old, new))
    if "".join(ours) == "".join(theirs):
        return 0
    return sum(max(len(gone), len(come)) for gone, come in _edits(ours, theirs))


def is_small_change(old: str, new: str) -> bool:
    return 0 < changed_words(old, new) <= _MOST_CHANGED


def is_near(old: str, new: str) -> bool:
    """Whether they share most of their words, or differ in one."""
    ours, theirs = (Counter(WORDS.findall(text.casefold())) for text in (old, new))
    differing = max((ours - theirs).total(), (theirs - ours).total())
    return differing <= max(1, (1 - _NEAR) * max(ours.total(), theirs.total()))


def is_related(old: str, new: str) -> bool:
    """Whether `old` has a good part of the words of `new`, endings aside."""
    theirs, ours = ({w[:_STEM] for w in WORDS.findall(text.casefold())} for text in (old, new))
    return len(ours & theirs) > _RELATED * len(ours)


def changes_a_word(old: str, new: str) -> bool:
    """Whether they differ in more than endings and short words, such as articles."""
    for gone, come in _edits(WORDS.findall(old.casefold()), WORDS.findall(new.casefold())):
        first, second = " ".join(gone), " ".join(come)
        if not (gone and come):
            if _weight(first + second) > _SHORT_WORD:
                return True
        elif not (first.startswith(second) or second.startswith(first)):
            return True
    return False


def keeps_order(source: str, output: str, match: tuple[str, str]) -> bool:
    """Whether `source` has a fuzzy match's words in another order, and `output` does not."""
    ours, theirs = (Counter(WORDS.findall(text.casefold())) for text in (source, match[0]))
    if max((ours - theirs).total(), (theirs - ours).total()) > _MOST_CHANGED:
        return False
    return bool(_moved(match[0], source)) and not _moved(match[1], output)


def repaired(stored: str, before: str, after: str) -> str | None:
    """`stored`, changed as the model's own translation did from `before` to `after`.

    None if a word that changed has no one place in it.
    """
    new = list(WORDS.finditer(after))
    old, matcher = WORDS.findall(before), SequenceMatcher(None, autojunk=False)
    matcher.set_seqs(old, [word[0] for word in new])
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind == "equal":
            continue
        if len(places := _places(old[a:b], stored)) != 1:
            return None
        stored = replaced(stored, [(*places[0], _joined(new[c:d]))])
    return re.sub(r"^ | (?=[ .,]|$)", "", stored)


def _places(wanted: list[str], text: str) -> list[tuple[int, int]]:
    """Where `text` has those whole words, with nothing but a space between them."""
    words = list(WORDS.finditer(text)) if wanted else []
    runs = (words[first : first + len(wanted)] for first in range(len(words)))
    return [
        (run[0].start(), run[-1].end())
        for run in runs
        if [word[0] for word in run] == wanted
        and _joined(run) == text[run[0].start() : run[-1].end()]
    ]


def _joined(words: list[re.Match[str]]) -> str:
    """With a space wherever their text has anything between them."""
    gaps = ["", *(" " * (a.end() < b.start()) for a, b in itertools.pairwise(words))]
    return "".join(gap + word[0] for gap, word in zip(gaps, words, strict=False))


def _weight(word: str) -> int:
    """In letters. A Han character, a kana or a Korean syllable stands for about two."""
    return len(word) + sum(map(is_wide, word))


def _edits(old: list[str], new: list[str]) -> list[tuple[list[str], list[str]]]:
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(old[a:b], new[c:d]) for kind, a, b, c, d in steps if kind != "equal"]


def _moved(old: str, new: str) -> set[str]:
    """The words that are gone from one place and have come to another, short ones aside."""
    edits = _edits(WORDS.findall(old.casefold()), WORDS.findall(new.casefold()))
    gone, come = ({word for edit in edits for word in edit[side]} for side in (0, 1))
    capitals = {
        word.casefold() for word in WORDS.findall(new)[1:] if word != word.lower() or word.isdigit()
    }
    return {word for word in gone & come if _weight(word) >= _SHORT_WORD or word in capitals}
