"""Masks, such as Y1, for words that a model must neither read nor change."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence

from paec_control.text.boundaries import JOINING, spaced
from paec_control.text.edits import Edit, replaced
from paec_control.text.markup.masking import Masked, free_masks, is_mask
from paec_control.text.markup.patterns import FIRST_TOKEN
from paec_control.text.markup.unmasking import inserted
from paec_control.text.normal_forms import ascii_digits

_MASK = re.compile(r"[A-Z]\d+")  # of markup too
# A count's mask is a number.
_MASK_OR_NUMBER = re.compile(rf"[A-Z]\d+|(?<![.,])(?<!{JOINING})\d+(?![.,]?\d)")
_MOST_MADE_UP = 9
_HIDDEN = {code: ord(FIRST_TOKEN) + code for code in range(128)}
_SHOWN = {hidden: code for code, hidden in _HIDDEN.items()}


def with_masks(source: str, spans: Sequence[Edit], letter: str) -> tuple[str, dict[str, str]]:
    """`source` with a mask for each span, and what each mask is to become."""
    edits, masks = [], {}
    for (start, end, text), mask in zip(spans, free_masks(source, letter), strict=False):
        masks[mask] = text
        edits.append((start, end, spaced(source, (start, end), mask)))
    return replaced(source, edits), masks


def without_masks(text: str, masks: Mapping[str, str], source: str = "") -> str:
    """A mask of `source` that `text` lacks goes to the same relative place."""
    text = _MASK.sub(lambda m: mask if (mask := ascii_digits(m[0])) in masks else m[0], text)
    for match in _MASK.finditer(source):
        if match[0] in masks and match[0] not in _MASK.findall(text):
            text = inserted(text, match[0], source, match.start())
    return _MASK.sub(lambda match: masks.get(match[0], match[0]), text)


def masks_of(masked: Masked) -> frozenset[str]:
    """Its own, and the first few that a model may make up or take from the memory."""
    likely = itertools.islice(free_masks(masked.bare, masked.letter), _MOST_MADE_UP)
    return frozenset([*filter(is_mask, masked.masks.values()), *(likely if masked.masks else ())])


def hidden(text: str, masks: Collection[str]) -> str:
    """With characters that are neither letters nor digits in the place of those of `masks`."""
    if not masks:
        return text

    def hide(found: re.Match[str]) -> str:
        mask = ascii_digits(found[0])  # a model may write it in the digits of its language
        return mask.translate(_HIDDEN) if mask in masks else found[0]

    return _MASK_OR_NUMBER.sub(hide, text)


def shown(text: str) -> str:
    """The inverse of `hidden`."""
    return text.translate(_SHOWN)
