"""Ending an answer that goes round in circles, which would hold up its whole batch."""

from collections.abc import Sequence

_LONGEST_PERIOD = 24
_TIMES, _TOKENS = 4, 20  # a loop has gone round so often, and is at least so long


def ends_in_loop(tokens: Sequence[int], times: int = _TIMES, least: int = _TOKENS) -> bool:
    for period in range(1, _LONGEST_PERIOD + 1):
        length = max(times * period, least)
        if length <= len(tokens) and tokens[-length:-period] == tokens[period - length :]:
            return True
    return False


def is_repetitive(source: Sequence[int]) -> bool:
    """Whether its translation may look like a loop."""
    ends = range(len(source) + 1)
    return any(ends_in_loop(source[:end], _TIMES - 1, _TOKENS // 4) for end in ends)
