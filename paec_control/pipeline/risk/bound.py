"""The risk threshold that bounds the error: learn-then-test (Angelopoulos et al. 2021).

For a growing number n of the least risky reviewed segments, an exact binomial test tries to reject
"more than `max_error` of such segments are bad". Tests in an order fixed beforehand, which stop at
the first failure, need no correction for their number. A test of few segments is weak, though, so
most of the error level starts at a quarter of them, and the rest at the fewest that can pass, from
where it joins the first if it gets that far (Wiens's fallback procedure).
"""

import math
from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95
_EARLY_SHARE = 0.1  # of the error level
_MAIN_START, _STEP = 0.25, 0.02  # of the segments


def fewest_segments(max_error: float, level: float = 1 - CONFIDENCE) -> int:
    """With fewer, not even a set with no bad segment proves the bound."""
    return math.ceil(math.log(level) / math.log(1 - max_error))


def threshold_for(risks: Sequence[float], bad: Sequence[bool], max_error: float) -> float:
    """The risk below which at most `max_error` of segments are bad. 0 if none can be shown."""
    from scipy.stats import binom  # translating need not wait for it

    order, total = np.argsort(risks, kind="stable"), len(risks)
    ordered, errors = np.asarray(risks)[order], np.asarray(bad)[order].cumsum()
    step, level = max(round(_STEP * total), 1), 1 - CONFIDENCE
    # At this size a test passes with two bad segments, so that one by chance does not end it.
    start = min(max(round(_MAIN_START * total), math.ceil(6.5 / max_error)), total)
    early_start = fewest_segments(max_error, _EARLY_SHARE * level)

    def tested(sizes: Sequence[int], level: float) -> tuple[float, bool]:
        """The last threshold that passed, and whether all did."""
        passed = 0.0
        for size in sizes:
            threshold = float(ordered[size]) if size < total else math.nextafter(ordered[-1], 2)
            count = int(ordered.searchsorted(threshold))  # equal risks stay together
            if not count or binom.cdf(errors[count - 1], count, max_error) > level:
                return passed, False
            passed = threshold
        return passed, True

    early, arrived = tested(range(early_start, start, step), _EARLY_SHARE * level)
    main, _ = tested(
        [*range(start, total, step), total], level * (1 - _EARLY_SHARE * (not arrived))
    )
    return max(early, main)
