"""Speculative decoding from the prompt: a translation often goes on as its match does."""

from collections.abc import Sequence

from paec_control.models.host import Sequences

_DRAFT_LENGTHS = 0, 2, 4, 7, 10
"""By how many of the last tokens written stand just so in the text that is followed."""


def draft_from(texts: Sequences, written: Sequence[int]) -> list[int]:
    """What follows the longest ending of `written` in `texts`. Of equals, the first text wins."""
    longest, draft = 0, list[int]()
    for text in texts:
        for end in (end for end in range(1, len(text)) if text[end - 1] == written[-1]):
            most, run = min(end, len(written)), 1
            while run < most and text[end - 1 - run] == written[-1 - run]:
                run += 1
            run += run == end == len(written)  # both start alike
            if run > longest:
                longest = run
                draft = list(text[end : end + _DRAFT_LENGTHS[min(run, len(_DRAFT_LENGTHS) - 1)]])
    return draft
