"""Carrying a small change of a source into the stored translation that retrieval copied whole."""

import re
from difflib import SequenceMatcher

_WORD = re.compile(r"\w+")
_MOST_CHANGED = 2  # words


def changed_words(old: str, new: str) -> int:
    ours, theirs = (_WORD.findall(text.casefold()) for text in (old, new))
    if "".join(ours) == "".join(theirs):
        return 0
    return sum(max(len(gone), len(come)) for gone, come in _edits(ours, theirs))


def is_small_change(old: str, new: str) -> bool:
    return 0 < changed_words(old, new) <= _MOST_CHANGED


def swaps_a_word(old: str, new: str) -> bool:
    """Whether one word has given way to another that is not just it with an ending."""
    match _edits(_WORD.findall(old.casefold()), _WORD.findall(new.casefold())):
        case [([gone], [come])]:
            return not (gone.startswith(come) or come.startswith(gone))
    return False


def repaired(stored: str, before: str, after: str) -> str | None:
    """`stored`, changed as the model's own translation did from `before` to `after`.

    None if a word that changed has no one place in it.
    """
    for gone, come in _edits(_WORD.findall(before), _WORD.findall(after)):
        places = list(re.finditer(rf"\b{' '.join(gone)}\b", stored))
        if not gone or len(places) != 1:
            return None
        stored = stored[: places[0].start()] + " ".join(come) + stored[places[0].end() :]
    return re.sub(r"^ | (?=[ .,]|$)", "", stored)


def _edits(old: list[str], new: list[str]) -> list[tuple[list[str], list[str]]]:
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(old[a:b], new[c:d]) for kind, a, b, c, d in steps if kind != "equal"]
