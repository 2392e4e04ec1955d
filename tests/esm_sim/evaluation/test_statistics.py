import numpy as np
import pytest

from esm_sim.evaluation.bootstrap import Bootstrap
from esm_sim.seeds import Split, episode_seeds


def mean_of(bootstrap, values):
    return bootstrap.ratio(np.stack([values, np.ones_like(values)]))


def test_the_bootstrap_has_the_variance_of_both_levels():
    random = np.random.default_rng(0)
    values = random.normal(0, 0.15, (5, 1)) + random.normal(0, 1, (5, 50))
    estimate = mean_of(Bootstrap(5, 50), values.ravel())
    between, within = values.mean(1).var() / 5, values.var(1).mean() / 250
    assert estimate.value == pytest.approx(values.mean())
    assert estimate.resampled.var() == pytest.approx(between + within, rel=0.1)


def test_differences_are_paired():
    values, bootstrap = np.random.default_rng(0).normal(size=100), Bootstrap(2, 50)
    difference = mean_of(bootstrap, values + 0.01).minus(mean_of(bootstrap, values))
    assert difference.interval() == pytest.approx([0.01, 0.01])


def test_a_ratio_over_nothing_has_no_interval():
    assert Bootstrap(2, 2).ratio(np.zeros((2, 4))).interval() is None


def test_splits_and_seeds_share_no_episode():
    seeds = [
        s for split in Split for seed in range(8) for s in episode_seeds(split, seed, range(200))
    ]
    assert len(set(seeds)) == len(seeds)
