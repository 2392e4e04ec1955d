"""The loops of `auto`, compiled: as array operations they would cost more than the search.

A row is a hypothesis. Its *continuations* are the entries after the neighbours it agreed with:
they serve as candidates that cost no search, as evidence for the gate, and as drafts.
"""

import math

import numpy as np
from numpy import ndarray as Array

from paec_control.controllers.auto import layout
from paec_control.controllers.auto.layout import K
from paec_control.controllers.auto.lexicon import CAPITAL, DIGIT, END, LETTER
from paec_control.kernels.jit import compiled

TOKEN, SEGMENT, POSITION = range(3)
LONGEST_RUN = 8
_FADING = 0.85
_PAIR_SLOTS = 4096
_NEIGHBOUR_FEATURES, _GATE_FEATURES = len(layout.NEIGHBOUR_FEATURES), len(layout.GATE_FEATURES)


@compiled
def unpadded(written: Array) -> Array:
    """A row's own tokens, without the padding that precedes them if it began after other rows."""
    start = 0
    while start < len(written) and written[start] < 0:
        start += 1
    return written[start:]


@compiled
def run_length(entries: Array, entry: int, written: Array) -> int:
    """How many of the last tokens written also come before `entry` in its segment."""
    run = 0
    while run < min(LONGEST_RUN, len(written), entries[entry, POSITION], entry):
        if entries[entry - run - 1, TOKEN] != written[len(written) - run - 1]:
            break
        run += 1
    return run


@compiled
def follow(entries: Array, continuations: Array, similarities: Array, written: Array) -> int:
    """Move one row's continuations past its last token, dropping those that foresaw another.

    The strongest comes first afterwards. Returns its run, or 0 if there is none.
    """
    kept, best, best_run, strongest = 0, 0, 0, -1.0
    for j in range(K):
        entry, continuations[j] = continuations[j], -1
        if entry < 0 or entry + 1 == len(entries) or entries[entry, TOKEN] != written[-1]:
            continue
        if entries[entry + 1, SEGMENT] == entries[entry, SEGMENT]:
            continuations[kept], similarities[kept] = entry + 1, similarities[j]
            run = run_length(entries, entry + 1, written)
            if similarities[kept] + 0.05 * run > strongest:
                best, best_run, strongest = kept, run, similarities[kept] + 0.05 * run
            kept += 1
    continuations[0], continuations[best] = continuations[best], continuations[0]
    similarities[0], similarities[best] = similarities[best], similarities[0]
    return best_run


@compiled
def advance(
    entries: Array,
    flags: Array,
    unk: int,
    carried: Array,
    continuations: Array,
    similarities: Array,
    written: Array,
    log_probs: Array,
    choices: Array,
) -> Array:
    """Begin a step. Returns the gate's features, [rows, features]."""
    features = np.zeros((len(carried), _GATE_FEATURES), np.float32)
    for row in range(len(carried)):
        own, choice, out, run = carried[row], choices[row], features[row], 0
        past = unpadded(written[row])
        if len(past):
            run = follow(entries, continuations[row], similarities[row], past)
        own[layout.SINCE_SEARCH] += 1
        out[0] = math.exp(log_probs[row, choice])
        out[1] = math.log(max(1 - out[0], 0) + 1e-4) / 4
        out[2] = len(past) == 0
        _describe_sentence(own, out[3:9])
        out[9] = math.log(own[layout.SINCE_SEARCH]) / 2
        if continuations[row, 0] >= 0:
            token = entries[continuations[row, 0], TOKEN]
            token = token if token < log_probs.shape[1] else unk
            out[10], out[11], out[12] = 1, token == choice, max(log_probs[row, token], -16) / 4
            out[13], out[14] = similarities[row, 0], run / LONGEST_RUN
        out[15], out[16] = flags[choice] & DIGIT > 0, flags[choice] & LETTER > 0
        out[17] = flags[choice] & END > 0
    return features


@compiled
def _describe_sentence(own: Array, out: Array) -> None:
    searches = max(own[layout.SEARCHES], 1)
    out[0], out[1] = 2 * own[layout.NOVEL_FORMS], 2 * own[layout.NOVEL_PAIRS]
    out[2] = math.log(own[layout.LENGTH] + 1) / 3
    out[3], out[4] = own[layout.DISTANCE_SUM] / searches, own[layout.SIMILARITY_SUM] / searches
    out[5] = own[layout.BEST_SIMILARITY]


@compiled
def distance_to(stored: Array, query: Array, bits: Array) -> float:
    """Squared, from a key's bfloat16 bits. `bits` is room to widen them in."""
    key, distance = bits.view(np.float32), np.float32(0)
    for i in range(len(bits)):
        bits[i] = np.uint32(stored[i]) << np.uint32(16)
    for i in range(len(bits)):
        distance += (key[i] - query[i]) * (key[i] - query[i])
    return distance  # type: ignore[return-value]


@compiled
def rank(
    keys: Array, queries: Array, candidates: Array, continuations: Array
) -> tuple[Array, Array]:
    """The K nearest among each row's candidates and continuations, and their squared distances.

    Equal distances rank by entry, whatever order they came in.
    """
    found = np.full((len(queries), K), -1, np.int64)
    distances = np.full((len(queries), K), np.inf, np.float32)
    bits = np.empty(keys.shape[1], np.uint32)
    for row in range(len(queries)):
        query, best, nearest = queries[row], found[row], distances[row]
        for place in range(candidates.shape[1] + K):
            entry = continuations[row, place] if place < K else candidates[row, place - K]
            repeated = False
            for j in range(K if place >= K else 0):
                repeated |= continuations[row, j] == entry
            if entry < 0 or repeated:
                continue
            distance = distance_to(keys[entry], query, bits)
            j = K
            while j and (
                distance < nearest[j - 1] or (distance == nearest[j - 1] and entry < best[j - 1])
            ):
                j -= 1
                if j + 1 < K:
                    best[j + 1], nearest[j + 1] = best[j], nearest[j]
            if j < K:
                best[j], nearest[j] = entry, distance
    return found, distances


@compiled
def _occurrences(forms: Array, form: int) -> int:
    count = 0
    for other in forms:
        count += other == form
    return count if form >= 0 else 0


@compiled
def _pair_occurrences(forms: Array, first: int, second: int) -> int:
    count = 0
    for i in range(len(forms) - 1):
        count += (forms[i] == first) & (forms[i + 1] == second)
    return count if min(first, second) >= 0 else 0


@compiled
def _compare(
    ours: Array, theirs: Array, rarity: Array, tally: Array, pairs: Array, out: Array
) -> None:
    """Precision, recall and shared pairs of two sources, rare forms counting for more.

    `tally` counts our forms and `pairs` marks our pairs; both are left as they came.
    """
    shared, our_total, their_total, shared_pairs = 0.0, 1e-6, 1e-6, 0
    for form in ours:
        our_total += rarity[form]
    for i in range(len(theirs)):
        form = theirs[i]
        their_total += rarity[form]
        shared += rarity[form] * (tally[form] > 0)
        tally[form] -= 1
        if i:
            shared_pairs += pairs[(theirs[i - 1] * 31 + form) % _PAIR_SLOTS]
    for form in theirs:
        tally[form] += 1
    out[0], out[1] = shared / their_total, shared / our_total
    out[2] = (min(shared_pairs, len(ours)) + out[0]) / max(len(ours), len(theirs), 1)
    out[3] = 2 * shared / (our_total + their_total)


@compiled
def extract(
    entries: Array,
    lexicon: tuple[Array, Array, Array, Array, Array],
    tally: Array,
    unk: int,
    unit: float,
    rows: Array,
    found: Array,
    distances: Array,
    sources: Array,
    carried: Array,
    continuations: Array,
    similarities: Array,
    written: Array,
    log_probs: Array,
    choices: Array,
) -> tuple[Array, Array]:
    """The features [len(rows), K, features] of what `rank` found, and for each row whether a
    neighbour disputes the model in or next to a number.

    Args:
        lexicon: its target forms, target flags, starts, forms and rarity.
        tally: zeros, one for each form, to work in.
        unit: what a squared distance is measured in.
    """
    target_forms, flags, starts, forms, rarity = lexicon
    features = np.zeros((len(rows), K, _NEIGHBOUR_FEATURES), np.float32)
    at_number = np.zeros(len(rows), np.bool_)
    for place in range(len(rows)):
        row, out = rows[place], features[place]
        own, choice, past = carried[row], choices[row], unpadded(written[row])
        ours = sources[row, : int(own[layout.LENGTH])]
        count = 0
        while count < K and found[place, count] >= 0:
            count += 1
        if not count:
            continue
        pairs = np.zeros(_PAIR_SLOTS, np.uint8)
        for i in range(len(ours)):
            tally[ours[i]] += 1
            if i:
                pairs[(ours[i - 1] * 31 + ours[i]) % _PAIR_SLOTS] = 1
        last = target_forms[past[-1]] if len(past) else -1
        chosen, in_number = target_forms[choice], False
        for token in past[-2:]:  # a separator may be a piece of its own
            in_number = flags[token] & DIGIT > 0 or (in_number and not flags[token] & LETTER)
        votes = np.exp((distances[place, 0] - distances[place, :count]) / unit)
        votes /= votes.sum()
        most_similar = 0.0
        for j in range(count):
            entry, f = found[place, j], out[j]
            token, segment = entries[entry, TOKEN], entries[entry, SEGMENT]
            seen_as = token if token < log_probs.shape[1] else unk
            f[0] = math.log(distances[place, j] / unit + 0.05)
            f[1] = f[0] - out[0, 0]
            f[2] = max(log_probs[row, seen_as], -16) / 4
            f[3], f[4] = math.exp(log_probs[row, seen_as]), seen_as == choice
            for other in range(count):
                if entries[found[place, other], TOKEN] == token:
                    f[5] += votes[other]
                    f[6] += 1 / K
            theirs, form = forms[starts[segment] : starts[segment + 1]], target_forms[token]
            _compare(ours, theirs, rarity, tally, pairs, f[7:11])
            most_similar = max(most_similar, f[10])
            f[12] = min(run_length(entries, entry, past), 4) / 4
            f[13] = _occurrences(theirs, form) > _occurrences(ours, form)
            f[14] = _pair_occurrences(theirs, last, form) > _pair_occurrences(ours, last, form)
            copies = 0
            for i in range(len(past)):
                copies += target_forms[past[i]] == form
                if i and past[i] == token and past[i - 1] == past[-1]:
                    f[18] = min(f[18] + 0.5, 2)
            f[15] = _occurrences(ours, form) > copies
            f[16] = _occurrences(ours, chosen) > _occurrences(theirs, chosen)
            f[17] = _pair_occurrences(ours, last, chosen) > _pair_occurrences(theirs, last, chosen)
            f[19], f[20] = flags[token] & DIGIT > 0, flags[token] & CAPITAL > 0
            f[21], f[22] = flags[token] & LETTER > 0, flags[token] & END > 0
            f[23], f[24] = flags[choice] & DIGIT > 0, flags[choice] & END > 0
            at_number[place] |= seen_as != choice and (in_number or f[19] + f[23] > 0)
            continuations[row, j], similarities[row, j] = entry, f[10]
        continuations[row, count:] = -1
        for form in ours:
            tally[form] = 0
        own[layout.DISTANCE_SUM] = _FADING * own[layout.DISTANCE_SUM] + out[0, 0]
        own[layout.SIMILARITY_SUM] = _FADING * own[layout.SIMILARITY_SUM] + most_similar
        own[layout.SEARCHES] = _FADING * own[layout.SEARCHES] + 1
        own[layout.BEST_SIMILARITY] = max(own[layout.BEST_SIMILARITY], most_similar)
        own[layout.SINCE_SEARCH] = 0
        for j in range(count):
            f = out[j]
            f[11], f[25] = most_similar - f[10], math.exp(log_probs[row, choice])
            f[26], f[27] = min(len(past) / (len(ours) + 2), 3) / 2, len(past) == 0
            _describe_sentence(own, f[28:])
    return features, at_number


@compiled
def _layer(inputs: Array, weight: Array, bias: Array, out: Array) -> None:
    for i in range(len(out)):
        total = bias[i]
        for j in range(len(inputs)):
            total += weight[i, j] * inputs[j]
        out[i] = total


@compiled
def gate(features: Array, first: Array, first_bias: Array, last: Array, last_bias: Array) -> Array:
    """`networks.Gate`, without PyTorch."""
    hidden, result = np.empty(len(first), np.float32), np.empty(len(features), np.float32)
    for row in range(len(features)):
        _layer(features[row], first, first_bias, hidden)
        _layer(np.maximum(hidden, np.float32(0)), last, last_bias, result[row : row + 1])
    return result


@compiled
def weigh(
    features: Array,
    allowed: Array,
    first: Array,
    first_bias: Array,
    second: Array,
    pooling: Array,
    second_bias: Array,
    last: Array,
    rule: Array,
    rule_bias: Array,
) -> Array:
    """`networks.Weigher`, without PyTorch."""
    shares, width = np.zeros(allowed.shape, np.float32), len(first)
    hidden, scores = np.empty((K, width), np.float32), np.empty(K, np.float32)
    shared, inner = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(len(features)):
        pooled, highest = np.zeros(width, np.float32), np.float32(0)
        for j in range(K):
            if allowed[row, j]:
                _layer(features[row, j], first, first_bias, hidden[j])
                for i in range(width):
                    hidden[j, i] = max(hidden[j, i], 0)
                    pooled[i] += hidden[j, i] / K
        _layer(pooled, pooling, second_bias, shared)
        for j in range(K):
            scores[j] = -np.inf
            if allowed[row, j]:
                _layer(hidden[j], second, shared, inner)
                _layer(features[row, j], rule, rule_bias, scores[j : j + 1])
                for i in range(width):
                    scores[j] += last[0, i] * max(inner[i], 0)
                highest = max(highest, scores[j])
        weights = np.exp(scores - highest)
        shares[row] = weights / (weights.sum() + np.exp(-highest))
    return shares
