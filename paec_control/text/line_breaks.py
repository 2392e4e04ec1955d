"""Line breaks inside a sentence, which must not cut it into halves."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from paec_control.text.boundaries import STOPS, gaps
from paec_control.text.edits import replaced
from paec_control.text.normal_forms import DIRECTION_MARKS

_ENDS_A_SENTENCE = re.compile(rf"[{STOPS}:;…：；؛][\"'”’»)\]」』）{DIRECTION_MARKS}]*$")
_OPENS_AN_ITEM = re.compile(r"[-–—•*·>#|+] |\(?\w{1,2}[.)] |[\w -]{1,24}: ")  # or a labelled field
# Words that end no English sentence. A name or a placeholder may follow them.
_LEADS_ON = re.compile(r"(?:[,،，、]|\b(?:a|an|and|by|for|from|in|not|of|or|the|to|with))$")
_WRAPPED = 40  # characters: a line so long with no ending was broken for its width


class Wrap(NamedTuple):
    """A line break inside a sentence, with the spaces around it."""

    start: int
    text: str


def unwrapped(text: str, written_breaks: str = "") -> tuple[str, list[Wrap]]:
    """`text` with spaces for the breaks inside its sentences, and those breaks.

    `written_breaks` are further characters that count as line breaks.
    """
    breaks = list(re.finditer(rf"(?<! ) *+(?:\r\n|[\r\n{written_breaks}]) *+", text))
    starts, ends = [0, *(b.end() for b in breaks)], [*(b.start() for b in breaks), len(text)]
    lines = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    wraps = [Wrap(b.start(), b[0]) for i, b in enumerate(breaks) if continues(*lines[i : i + 2])]
    edits = [(start, start + len(written), " " * len(written)) for start, written in wraps]
    return replaced(text, edits), wraps


def wrapped(text: str, wraps: Sequence[Wrap], start: int, end: int) -> str:
    """`text`, the translation of a source's span, with each of that span's breaks in the place of
    a gap about as far along. Where it has too few gaps, the breaks follow it."""
    own = [wrap for wrap in wraps if start <= wrap.start < end]
    spaces = gaps(text) if own else []
    edits = []
    for done, wrap in enumerate(own, 1):
        expected = len(text) * (wrap.start - start) / (end - start)
        free = spaces[: max(len(spaces) - len(own) + done, 1)]  # some are left for the others
        place = min(free, key=lambda span: abs(span[0] - expected), default=None)
        edits.append((*(place or (len(text), len(text))), wrap.text))
        spaces = spaces[spaces.index(place) + 1 :] if place else []
    return replaced(text, edits)


def continues(line: str, following: str) -> bool:
    """Whether `following` goes on with a sentence that `line` has not ended."""
    line, following = line.strip(), following.strip()
    if not (any(map(str.isalpha, line)) and following) or "\t" in line + following:
        return False
    if _ENDS_A_SENTENCE.search(line) or _OPENS_AN_ITEM.match(following):
        return False
    if _LEADS_ON.search(line):
        return True
    if following[0].islower():  # unless both are the items of a list
        return not (line[0].islower() and " " not in line and " " not in following)
    return len(line) >= _WRAPPED and bool(_ENDS_A_SENTENCE.search(following))
