"""Keeping unnumbered placeholders in order, by translating the clauses around them apart."""

import itertools
import re
from collections.abc import Sequence

from paec_control.text.boundaries import UNSPACED, is_ideographic
from paec_control.text.markup.marked import token
from paec_control.text.markup.masking import Masked

# What closes a placeholder's clause: all that touches it, such as a quotation mark and a comma.
_CLOSING = re.compile(rf"[^\s{UNSPACED}]*")
_FULL_STOPS = ".。।۔"
# The first word of a text.
_FIRST_WORD = re.compile(r"\w*")


def cut_between_swapped(masked: Masked, translation: str) -> list[str]:
    """`masked.bare`, cut after each placeholder that `translation` has swapped with the next."""
    tokens = [token(mark) for mark in masked.marked.marks_in(masked.bare) if mark.positional]
    cuts = [0]
    for first, second in itertools.pairwise(tokens):
        if translation.find(first) > translation.find(second):
            start, end = masked.bare.index(first) + 1, masked.bare.index(second)
            closing = _CLOSING.match(masked.bare, start, end)
            cuts.append(closing.end() if closing else start)
    return [masked.bare[start:end].strip() for start, end in itertools.pairwise([*cuts, None])]


def join_clauses(sources: Sequence[str], translations: Sequence[str], whole: str) -> str:
    """Without the capitals and full stops that a model gives a clause that it takes for a sentence.

    `whole`, a translation of them all at once, shows which words have a capital anyway.
    """
    clauses: list[str] = []
    capitals = set(whole.split()[1:])
    for source, text in zip(sources, translations, strict=True):
        word = found[0] if (found := _FIRST_WORD.match(text)) else ""
        if clauses and source[:1].islower() and word.istitle() and word not in capitals:
            text = text[0].lower() + text[1:]
        clauses.append(text if source.endswith(tuple(_FULL_STOPS)) else text.rstrip(_FULL_STOPS))
    return "".join(a + " " * _needs_space(a, b) for a, b in itertools.pairwise([*clauses, ""]))


def _needs_space(first: str, second: str) -> bool:
    return bool(second) and not (is_ideographic(first[-1:]) or is_ideographic(second))
