"""What calibration of a loss refuses and warns of, and what is read from an environment."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

from esm_sim.correction import Objective
from esm_sim.policies import (
    CalibrationError,
    CalibrationWarning,
    Metric,
    PolicyTask,
    Recurrent,
    Repair,
    calibrate,
    evaluate,
)
from esm_sim.policies.metrics import Tally
from esm_sim.policies.verdict import p_value

LIMIT = Objective.from_residuals(lambda lift, _: (lift.abs() - 0.9).relu())


class Hover(gymnasium.Env):
    """It is asked for a lift of 1 to 2, and a lift over 1 is a violation."""

    observation_space = action_space = gymnasium.spaces.Box(-9, 9, (1,))

    def __init__(self, crashes_under=0.0, limit=1.0, flag=bool, reward=float):
        self.crashes_under, self.limit, self.flag, self.reward = crashes_under, limit, flag, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted, self.steps = np.float32(self.np_random.uniform(1.1, 2, 1)), 0
        return self.wanted, {}

    def step(self, lift):
        self.steps += 1
        info = {"violation": self.flag(lift[0] > self.limit)}
        crashed = bool(lift[0] < self.crashes_under)
        return self.wanted, self.reward(-abs(lift[0])), crashed, self.steps == 4, info


def policy(reach=1.0):
    """The state moves the output by at most `reach`."""
    return Recurrent(lambda x, h: (x + reach * h.tanh(), h / 2), lambda size: torch.zeros(size, 1))


def task(reach=1.0, **options):
    return PolicyTask(policy(reach), LIMIT, env=partial(Hover, **options))


def test_a_limit_that_makes_episodes_fail_is_refused_with_its_table(brief_search):
    with pytest.raises(CalibrationError, match=r"(?s)Frozen +Repaired.*Refused"):
        calibrate(task(crashes_under=1.05), episodes=4, mean_budget=3, sites=["output"])


def test_the_site_that_works_is_chosen_and_saved(brief_search, tmp_path):
    repair = calibrate(task(reach=0.01), episodes=4, mean_budget=3)
    assert repair.record["site"] in ("observation", "output")
    repair.save(tmp_path)
    stream = Repair.load(tmp_path, policy(0.01), LIMIT).stream()
    wanted = np.float32([[1.5]])
    assert float(stream.step(wanted, wanted)) == pytest.approx(0.9, abs=0.1)


def test_it_warns_if_no_violation_occurred(brief_search):
    own = PolicyTask(policy(), LIMIT, env=partial(Hover, limit=5.0), score="return")
    with pytest.warns(CalibrationWarning, match="never had a violation"):
        calibrate(own, episodes=4, mean_budget=3, sites=["output"])


@pytest.mark.parametrize(
    "flag",
    [lambda x: {"a": False, "b": {"c": x}}, lambda x: [False, x], lambda x: np.array([x, x])],
)
def test_a_collection_of_flags_is_a_violation_only_if_one_is_set(flag):
    for limit, violations in ((5.0, "0.0"), (1.0, "1000.0")):
        table = evaluate(task(limit=limit, flag=flag), episodes=1, methods=["frozen"])
        assert table.splitlines()[2].split()[3] == violations


def test_a_reward_that_is_not_finite_is_named():
    with pytest.raises(ValueError, match="the reward is nan on step 1 of the episode"):
        calibrate(task(reward=lambda _: np.nan))


@pytest.mark.parametrize(
    ("over", "expected"),
    {"mean": 1, "sum": 3, "max": 4, "min": -1, "last": 0, "any": 100}.items(),
)
def test_a_metric_joins_the_steps_that_give_it(over, expected):
    tally = Tally(Metric("x", over=over), 2)
    for value in (np.nan, 4, -1, np.nan, 0, np.nan):
        tally.add(np.array([value, np.nan]))
    np.testing.assert_equal(tally.values(), [expected, np.nan])


def test_no_effect_seldom_looks_significant_and_skewed_gains_do():
    chances = map(p_value, np.random.default_rng(0).standard_normal((500, 16)))
    assert 1 <= sum(chance <= 0.01 for chance in chances) <= 12
    assert p_value(2.0 ** np.arange(16)) < 0.01
    assert p_value(np.append(np.ones(15), -20)) > 0.5 and p_value(np.zeros(16)) == 1
