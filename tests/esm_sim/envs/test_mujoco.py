import doctest
import os
import subprocess
import sys
import warnings
from ctypes.util import find_library
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from esm_sim.checkpoint import Checkpoint
from esm_sim.envs import navigation_mujoco, torsion_mujoco
from esm_sim.envs.kinematics import forward_kinematics
from esm_sim.rollout import roll_out
from esm_sim.tasks import MUJOCO_NAMES, get_task

NAVIGATION, TORSION = "esm_sim/NavigationMujoco-v0", "esm_sim/TorsionChainMujoco-v0"
both = pytest.mark.parametrize("env_id", [NAVIGATION, TORSION])


@both
def test_passes_the_checker_with_the_analytic_tasks_spaces_and_episodes(env_id):
    env, analytic = (
        gymnasium.make(name).unwrapped for name in (env_id, env_id.replace("Mujoco", ""))
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env, skip_render_check=True)
    assert (env.observation_space, env.action_space) == (
        analytic.observation_space,
        analytic.action_space,
    )
    np.testing.assert_equal(env.reset(seed=4), analytic.reset(seed=4))
    action = np.full(env.action_space.shape, 0.1)
    assert (
        1e-5
        < abs(env.step(action)[0] - analytic.step(action)[0])[16:20].max()
        + abs(env.step(action)[0] - analytic.step(action)[0]).mean()
        < 0.1
    )


@pytest.mark.parametrize("module", [navigation_mujoco, torsion_mujoco])
def test_the_docstrings_example_runs(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@both
def test_a_seed_repeats_after_contacts_and_in_a_batch(env_id):
    env, envs = gymnasium.make(env_id), gymnasium.make_vec(env_id, 2)
    action, runs = np.full(env.action_space.shape, -0.9), []
    for _ in range(2):
        env.reset(seed=1)
        runs.append([env.step(action) for _ in range(50)])
    np.testing.assert_equal(*runs)
    assert runs[0][-1][4]["violations"] > 0
    envs.reset(seed=0)
    np.testing.assert_equal(
        [envs.step([action] * 2)[0][1] for _ in range(50)], [s[0] for s in runs[0]]
    )


def test_the_beads_are_where_our_kinematics_puts_them():
    env = gymnasium.make(TORSION).unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20):
        env.step(env.action_space.sample())
        expected = forward_kinematics(torch.tensor(env.data.qpos))
        np.testing.assert_allclose(env.data.geom_xpos, expected, rtol=0, atol=1e-6)


def test_limits_hold_the_joints_and_beads_touch():
    env = gymnasium.make(TORSION).unwrapped
    env.reset(seed=0)
    for _ in range(20):
        info = env.step(np.ones(48))[4]
    assert info["violation"] and 2.2 < env.data.qpos.max() < 2.45
    assert any(env.step(np.zeros(48))[4]["violation"] and env.data.ncon for _ in range(20))


def test_walls_hold_the_agent():
    envs = gymnasium.make_vec(NAVIGATION, 4)
    envs.reset(seed=0)
    for _ in range(80):
        info = envs.step(np.tile([-1.0, 0.0], (4, 1)))[4]
        assert envs.context()["position"].min() > 0.2
    assert (info["violations"] > 10).all()


COUNTS = {"navigation-mujoco": 30, "torsion-mujoco": 10}  # the chain fails more often


@pytest.mark.parametrize("name", MUJOCO_NAMES)
def test_the_repair_helps_under_the_mismatch(name):
    frozen, repaired = (
        roll_out(get_task(name), partial(Checkpoint(name).stream, method), range(COUNTS[name]))
        for method in ("frozen", "esm")
    )
    assert repaired["is_success"].sum() > frozen["is_success"].sum()
    assert repaired["violations"].sum() < 0.5 * frozen["violations"].sum()


def render(backend):
    code = (
        "import gymnasium, esm_sim\n"
        f"for name in {NAVIGATION, TORSION}:\n"
        "    env = gymnasium.make(name, render_mode='rgb_array'); env.reset(seed=0)\n"
        "    frame = env.render(); print(frame.shape, frame.std() > 10)"
    )
    variables = os.environ | {"MUJOCO_GL": backend}
    return subprocess.run(
        [sys.executable, "-c", code], env=variables, capture_output=True, text=True
    )


@pytest.mark.skipif(not find_library("OSMesa"), reason="needs libosmesa6")
def test_rendering_works_with_opengl():
    assert render("osmesa").stdout == "(400, 400, 3) True\n" * 2


def test_rendering_without_opengl_says_what_to_install():
    assert "apt install libosmesa6" in render("disable").stderr.splitlines()[-1]
