"""Episode seeds. No episode belongs to two splits, or to two seeds of one split."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np


class Split(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2
    ACCEPTANCE = 3  # a calibrated repair's test against the frozen policy


def episode_seeds(split: Split, seed: int, episodes: Iterable[int]) -> list[int]:
    """The number to pass to `reset(seed=)` for each of `episodes`."""
    sequences = (np.random.SeedSequence([int(split), seed, episode]) for episode in episodes)
    return [int(sequence.generate_state(1, np.uint64)[0]) for sequence in sequences]


def starts_of(seeds: Iterable[int], episodes: int, split: Split = Split.TEST) -> list[int]:
    """Those of the first `episodes` episodes of each of `seeds`."""
    return [start for seed in seeds for start in episode_seeds(split, seed, range(episodes))]
