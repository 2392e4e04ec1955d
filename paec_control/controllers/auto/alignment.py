"""Which source forms each target token translates: IBM Model 1 in both directions, with a
preference for the diagonal (Dyer et al. 2013)."""

from collections.abc import Iterable

import numpy as np

LINKS = 6
"""How many source forms a token keeps."""
_MOST_PAIRS, _ROUNDS = 5_000_000, 4
_TENSION, _BAND = 3.0, 12  # the band is in tokens, on either side of the diagonal
_UNALIGNED, _SMOOTHING = 1e-3, 0.5


def strongest_links(
    segments: Iterable[tuple[np.ndarray, np.ndarray]], classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Forms [classes, LINKS], −1 for none, and the geometric mean of the two directions'
    translation probabilities. `segments` gives each one's source forms and target classes."""
    forms, strengths = np.full((classes, LINKS), -1, np.int32), np.zeros((classes, LINKS), "f4")
    columns, sources, targets, pairs = [], 0, 0, 0
    for source, target in segments:
        if len(source) and len(target):
            along = [(np.arange(len(side)) + 0.5) / len(side) for side in (source, target)]
            apart = np.abs(along[0][:, None] - along[1])
            i, j = np.nonzero(apart * max(apart.shape) <= _BAND)
            codes = target[j].astype(np.int64) << 32 | source[i]
            prior = np.exp(-_TENSION * apart[i, j]).astype("f4")
            columns.append((codes, prior, (sources + i).astype("i4"), (targets + j).astype("i4")))
            sources, targets, pairs = sources + len(source), targets + len(target), pairs + len(i)
            if pairs > _MOST_PAIRS:
                break
    if not columns:
        return forms, strengths
    codes, prior, source_places, target_places = map(np.concatenate, zip(*columns, strict=True))
    codes, kinds = np.unique(codes, return_inverse=True)
    tokens, linked = codes >> 32, codes & 0xFFFFFFFF
    forward = _probabilities(kinds, prior, target_places, linked)
    strength = np.sqrt(forward * _probabilities(kinds, prior, source_places, tokens))
    order = np.lexsort((-strength, tokens))
    ranks = np.arange(len(order)) - np.searchsorted(tokens, tokens[order])
    kept, ranks = order[ranks < LINKS], ranks[ranks < LINKS]
    forms[tokens[kept], ranks], strengths[tokens[kept], ranks] = linked[kept], strength[kept]
    return forms, strengths


def _probabilities(
    kinds: np.ndarray, prior: np.ndarray, places: np.ndarray, given: np.ndarray
) -> np.ndarray:
    """Of each kind of pair, given one of its sides, by expectation maximisation.

    Args:
        kinds, prior, places: for each pair in the text; a place is that of the other side's token.
        given: for each kind.
    """
    probabilities = np.ones(len(given), "f4")
    for _ in range(_ROUNDS):
        shares = probabilities[kinds] * prior
        shares /= (np.bincount(places, shares) + _UNALIGNED).astype("f4")[places]
        counts = np.bincount(kinds, shares)
        probabilities = (counts / (np.bincount(given, counts)[given] + _SMOOTHING)).astype("f4")
    return probabilities
