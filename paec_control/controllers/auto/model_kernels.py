"""The loops that read the memory model. `tables` is a `memory_model.Tables`, as a plain tuple."""

import math

import numpy as np
from numpy import ndarray as Array

from paec_control.controllers.auto import layout
from paec_control.controllers.auto.kernels import SEGMENT, TOKEN, distance_to
from paec_control.controllers.auto.layout import K
from paec_control.kernels.jit import compiled

PROPOSALS = 2
_WITNESSES = 16
_LEAST_PROPOSED = math.log(0.04)
_FLOOR = -12.0
_COPY = 0.8  # the strength of a link between two pieces that are spelled alike
_AHEAD = 2
_FIRST = len(layout.NEIGHBOUR_FEATURES) - len(layout.MODEL_FEATURES)


@compiled
def witnesses(entries: Array, classes: Array, count: int, visible: Array) -> Array:
    found, filled = np.full((count, _WITNESSES), -1, np.int64), np.zeros(count, np.int32)
    for entry in range(len(entries) - 1, -1, -1):
        kind = classes[entries[entry, TOKEN]]
        if kind and filled[kind] < _WITNESSES and visible[entries[entry, SEGMENT]]:
            found[kind, filled[kind]] = entry
            filled[kind] += 1
    return found


@compiled
def propose(
    entries: Array,
    tables: tuple,
    keys: Array,
    queries: Array,
    scores: Array,
    hidden: Array,
    found: Array,
    distances: Array,
) -> Array:
    """Where no neighbour holds one of the adapter's best tokens, the nearest witness of that token
    takes a last place in `found`. So every vote is still a stored entry's. Returns which do.

    Args:
        scores: the adapter's log-probabilities, [queries, classes].
        hidden: [queries, any], the segments that each must not find.
    """
    tokens, candidates = tables[1], tables[6]
    proposed, bits = np.zeros(found.shape, np.bool_), np.empty(keys.shape[1], np.uint32)
    for row in range(len(queries)):
        likely = np.flatnonzero(scores[row] > _LEAST_PROPOSED)
        likely = likely[np.argsort(-scores[row][likely])]
        count = 0
        while count < K and found[row, count] >= 0:
            count += 1
        last = K - 1
        for kind in likely[likely > 0][:PROPOSALS]:
            is_held = False
            for j in range(min(count, K - PROPOSALS)):
                is_held |= entries[found[row, j], TOKEN] == tokens[kind]
            best, nearest = -1, np.inf
            for entry in candidates[kind]:
                if is_held or entry < 0:
                    break
                if not (hidden[row] == entries[entry, SEGMENT]).any():
                    distance = distance_to(keys[entry], queries[row], bits)
                    if distance < nearest:
                        best, nearest = entry, distance
            if best >= 0 and count and not (found[row] == best).any():
                place = min(count, last)
                found[row, place], proposed[row, place] = best, True
                distances[row, place] = max(nearest, distances[row, 0])
                count, last = max(count, place + 1), last - (place == last)
    return proposed


@compiled
def _strength(tables: tuple, target_forms: Array, token: int, form: int) -> float:
    """How surely `token` translates `form`."""
    kind = tables[0][token]
    strength = _COPY if target_forms[token] == form else 0.0
    for link in range(tables[2].shape[1]):
        if tables[2][kind, link] == form:
            strength = max(strength, tables[3][kind, link])
    return strength


@compiled
def cover(
    tables: tuple, target_forms: Array, sources: Array, carried: Array, last: Array, open_: Array
) -> None:
    """Each row's `last` token has translated a part of what was `open_` in its source."""
    for row in range(len(sources)):
        if last[row] < 0:  # it has just begun
            continue
        shares = np.empty(int(carried[row, layout.LENGTH]), np.float32)
        for i in range(len(shares)):
            shares[i] = _strength(tables, target_forms, last[row], sources[row, i]) * open_[row, i]
        total = max(shares.sum(), 0.3)
        for i in range(len(shares)):
            open_[row, i] = max(open_[row, i] - shares[i] / total, 0)


@compiled
def _support(
    tables: tuple, target_forms: Array, token: int, ours: Array, open_: Array, theirs: Array
) -> tuple[float, float, float]:
    """The token's strongest link to our source, to what is open in it, and to a form that only
    the neighbour's source has."""
    kind, linked, awaited, stale = tables[0][token], 0.0, 0.0, 0.0
    for link in range(-1, tables[2].shape[1]):
        form = target_forms[token] if link < 0 else tables[2][kind, link]
        strength, is_ours = _COPY if link < 0 else tables[3][kind, link], False
        for i in range(len(ours)):
            if ours[i] == form:
                is_ours = True
                linked, awaited = max(linked, strength), max(awaited, strength * open_[i])
        for i in range(0 if is_ours else len(theirs)):
            if theirs[i] == form:
                stale = max(stale, strength)
    return math.sqrt(linked), math.sqrt(awaited), math.sqrt(stale)


@compiled
def describe(
    entries: Array,
    tables: tuple,
    lexicon: tuple[Array, Array, Array, Array, Array],
    rows: Array,
    found: Array,
    proposed: Array,
    scores: Array,
    sources: Array,
    carried: Array,
    open_: Array,
    choices: Array,
    features: Array,
) -> None:
    """Fill in `layout.MODEL_FEATURES`."""
    classes, _, _, strengths, translated, learned, _ = tables
    target_forms, _, starts, forms, rarity = lexicon
    for place in range(len(rows)):
        row, own = rows[place], scores[place]
        ours, choice = sources[row, : int(carried[row, layout.LENGTH])], choices[row]
        left, left_rare, total = 0.0, 0.0, 1e-6
        for i in range(len(ours)):
            left += open_[row, i] * translated[ours[i]]
            left_rare += open_[row, i] * rarity[ours[i]]
            total += rarity[ours[i]]
        chosen, confidence = classes[choice], math.exp(own.max())
        linked, awaited, _ = _support(tables, target_forms, choice, ours, open_[row], ours[:0])
        for j in range(K):
            entry = found[place, j]
            if entry < 0:
                break
            token, segment = entries[entry, TOKEN], entries[entry, SEGMENT]
            kind, f = classes[token], features[place, j, _FIRST:]
            theirs = forms[starts[segment] : starts[segment + 1]]
            f[0], f[1], f[2] = max(own[kind], _FLOOR) / 4, math.exp(own[kind]), kind == 0
            f[3], f[4] = proposed[place, j], not learned[segment]
            f[5], f[6], f[7] = _support(tables, target_forms, token, ours, open_[row], theirs)
            f[8] = math.sqrt(strengths[kind, 0])
            for later in range(entry + 1, min(entry + 1 + _AHEAD, len(entries))):
                if entries[later, SEGMENT] == segment:
                    following = entries[later, TOKEN]
                    ahead = _support(tables, target_forms, following, ours, open_[row], theirs)
                    f[9], f[10] = max(f[9], ahead[1]), max(f[10], ahead[2])
            f[11], f[12] = 1, confidence
            f[13], f[14], f[15] = max(own[chosen], _FLOOR) / 4, math.exp(own[chosen]), chosen == 0
            f[16], f[17], f[18] = linked, awaited, math.sqrt(strengths[chosen, 0])
            f[19], f[20] = math.log1p(left), left_rare / total
