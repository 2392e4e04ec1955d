"""What counts as a bad translation, and how well risk finds those."""

from collections.abc import Sequence

import numpy as np

from paec_control.types import Translation

BAD_CHRF = 40.0
"""By default, a translation is bad if its sentence chrF is below this."""


def chrfs_of(translations: Sequence[Translation], references: Sequence[str]) -> np.ndarray:
    from sacrebleu.metrics import CHRF  # translating need not wait for it

    metric, pairs = CHRF(), zip(translations, references, strict=True)
    return np.array([metric.sentence_score(each.text, [wanted]).score for each, wanted in pairs])


def auc(risks: Sequence[float], bad: np.ndarray) -> float | None:
    """The chance that a bad one has a higher risk than a good one. None without both kinds."""
    of_bad, of_good = np.asarray(risks)[bad], np.sort(np.asarray(risks)[~bad])
    if not (len(of_bad) and len(of_good)):
        return None
    ranks = of_good.searchsorted(of_bad) + of_good.searchsorted(of_bad, "right")
    return float(ranks.mean() / 2 / len(of_good))
