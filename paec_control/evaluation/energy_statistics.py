"""The paper's statistics of V: McNemar's test on failures, risk strata and ranks (G.2)."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from paec_control.evaluation.energies import Start


class McNemar(NamedTuple):
    only_first: int
    only_second: int
    p_value: float


def mcnemar(first: np.ndarray, second: np.ndarray) -> McNemar:
    """The exact two-sided test, on two systems' failures."""
    only = int((first & ~second).sum()), int((second & ~first).sum())
    return McNemar(*only, stats.binomtest(only[0], sum(only)).pvalue if any(only) else 1.0)


def strata(start: Start) -> dict[str, np.ndarray]:
    """Table 9's rule. Some lines are in neither."""
    return {
        "High risk": (start.uncovered == 1) | (start.energy > 1.2),
        "Low risk": (start.uncovered == 0) & (start.energy < 0.8),
    }


def rank_shares(energies: np.ndarray) -> np.ndarray:
    """[systems, ranks] from V [systems, lines]. Systems that tie share their ranks equally."""
    rounded = energies.round(4)  # the same translation, decoded in another batch
    lowest, highest = (stats.rankdata(rounded, end, axis=0)[..., None] for end in ("min", "max"))
    ranks = np.arange(1, len(energies) + 1)
    return (((lowest <= ranks) & (ranks <= highest)) / (highest - lowest + 1)).mean(1)
