import doctest
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from esm_sim.envs import navigation, torsion

NAVIGATION, TORSION = "esm_sim/Navigation-v0", "esm_sim/TorsionChain-v0"
both = pytest.mark.parametrize("env_id", [NAVIGATION, TORSION])


@both
def test_passes_gymnasiums_checker_without_a_warning(env_id):
    env = gymnasium.make(env_id, render_mode="rgb_array").unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)


@pytest.mark.parametrize("module", [navigation, torsion])
def test_the_docstrings_example_runs(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@both
def test_the_native_batch_equals_single_environments_through_resets(env_id):
    native = gymnasium.make_vec(env_id, 3)
    singles = gymnasium.make_vec(env_id, 3, vectorization_mode="sync")
    assert not isinstance(native, gymnasium.vector.SyncVectorEnv)
    np.testing.assert_equal(native.reset(seed=5), singles.reset(seed=5))
    native.action_space.seed(0)
    endings = 0
    for _ in range(170):
        actions = native.action_space.sample()
        if env_id == NAVIGATION:  # the first copy reaches its goal, and the others run out of time
            context = native.context()
            actions[0] = (3 * (context["heading"] - context["velocity"]))[0].clip(-1, 1)
        result = native.step(actions)
        np.testing.assert_equal(result, singles.step(actions))
        assert native.observation_space.contains(result[0])
        endings += (result[2] | result[3]).sum()
    assert endings >= 4


@pytest.mark.parametrize(("env_id", "total"), [(NAVIGATION, 449.288), (TORSION, -1508.643)])
def test_a_seed_means_the_same_episode_in_every_release(env_id, total):
    env = gymnasium.make(env_id)
    env.reset(seed=1)
    action = np.full(env.action_space.shape, 0.3)
    sums = [env.step(action)[0].sum(dtype=float) for _ in range(60)]
    assert sum(sums) == pytest.approx(total, abs=0.01)


@both
def test_what_was_returned_is_not_overwritten_and_context_changes_nothing(env_id):
    env, twin = gymnasium.make(env_id), gymnasium.make(env_id)
    observation, _ = env.reset(seed=3)
    twin.reset(seed=3)
    before, action = observation.copy(), np.full(env.action_space.shape, 0.5)
    for _ in range(5):
        for array in env.unwrapped.context().values():
            array[...] = np.nan
        np.testing.assert_equal(env.step(action), twin.step(action))
    np.testing.assert_equal(observation, before)


@both
def test_frames_show_the_state(env_id):
    envs = gymnasium.make_vec(env_id, 2, render_mode="rgb_array")
    envs.reset(seed=0)
    first, other = envs.render()
    envs.step(np.ones(envs.action_space.shape))
    assert first.shape == (400, 400, 3) and first.dtype == np.uint8
    assert (first != other).any() and (first != envs.render()[0]).any()


@both
@pytest.mark.parametrize("batched", [False, True])
def test_a_bad_action_is_refused_and_costs_no_step(env_id, batched):
    env, twin = (
        gymnasium.make_vec(env_id, 2) if batched else gymnasium.make(env_id).unwrapped
        for _ in range(2)
    )
    action = np.zeros(env.action_space.shape)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(action)
    env.reset(seed=0)
    twin.reset(seed=0)
    for bad, message in [
        (action[..., 1:], "action must have shape"),
        (action + np.nan, "action must be finite"),
        ("left", "action must be an array of numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.step(bad)
    np.testing.assert_equal(env.step(action), twin.step(action))


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [
        (NAVIGATION, "obstacles", (5, 2)),
        (NAVIGATION, "obstacle_speed", float("nan")),
        (NAVIGATION, "ray_noise", -1),
        (TORSION, "perturbation", -1),
        (TORSION, "roughness", 2),
    ],
)
def test_a_bad_argument_is_named(env_id, name, value):
    with pytest.raises(ValueError, match=name):
        gymnasium.make(env_id, **{name: value})


def test_noisy_rays_change_nothing_else():
    clean, noisy = (gymnasium.make_vec(NAVIGATION, 8, ray_noise=noise) for noise in (0, 0.6))
    clean.reset(seed=0)
    noisy.reset(seed=0)
    errors = [(noisy.step(a)[0] - clean.step(a)[0]) * 6 for a in np.full((5, 8, 2), 0.5)]
    assert not errors[4][:, 16:].any() and 0.5 < abs(errors[4]).max() <= 0.6001
    assert not np.allclose(errors[3], errors[4], atol=0.1)
    np.testing.assert_equal(clean.context(), noisy.context())


def test_rough_targets_are_rougher():
    bends = []
    for roughness in (0, 0.3):
        envs = gymnasium.make_vec(TORSION, 20, roughness=roughness)
        bends.append(abs(np.diff(envs.reset(seed=0)[0][:, :48], 2)).mean())
    assert bends[1] > 1.2 * bends[0]
