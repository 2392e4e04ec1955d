import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esm_sim.envs import maze
from esm_sim.envs.navigation_expert import navigation_expert

ENV_ID = "esm_sim/Navigation-v0"


def distances(shapes, points):
    """From each point (batch, 2) to the surface of each of its shapes (batch, count, 7)."""
    offset, half = points[:, None] - shapes[..., :2], shapes[..., 2:4]
    along = ((offset * half).sum(2) / ((half**2).sum(2) + 1e-12)).clip(-1, 1)
    return np.linalg.norm(offset - along[..., None] * half, axis=2) - shapes[..., 4]


def test_mazes_have_the_documented_contents_and_a_safe_start():
    envs = gymnasium.make_vec(ENV_ID, 400)
    envs.reset(seed=0)
    context = envs.context()
    present = context["obstacles"][..., 0] != maze.FAR
    assert set(present[:, 2:].sum(1)) == set(range(6, 13))
    assert set(present[:, :2].sum(1)) == {0, 1, 2}
    assert set(envs._simulator._mazes["room_count"]) == {3, 4, 5, 6}
    assert np.linalg.norm(context["goal"] - context["position"], axis=1).min() >= 5
    for name in ("walls", "obstacles"):
        assert distances(context[name], context["position"]).min() > 0.25


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0, 2))
def test_walls_hold_and_obstacles_move_as_the_context_says(seed, speed):
    envs = gymnasium.make_vec(ENV_ID, 16, obstacle_speed=speed)
    envs.reset(seed=seed)
    actions = np.random.default_rng(seed).uniform(-1, 1, (16, 2))
    live = np.ones(16, dtype=bool)
    for _ in range(100):
        before = envs.context()["obstacles"][:, 2:]
        live &= ~envs.step(actions)[2]
        context = envs.context()
        assert distances(context["walls"], context["position"]).min() > 0.2
        assert np.linalg.norm(context["velocity"], axis=1).max() <= 1 + 1e-6
        after = context["obstacles"][:, 2:]
        assert np.linalg.norm(after[..., 5:], axis=2).max() <= speed + 1e-6
        centres = after[..., :2][after[..., 0] != maze.FAR]
        assert centres.min() > 0 and centres.max() < 10
        surprise = np.abs(after[..., :2] - before[..., :2] - 0.2 * before[..., 5:])[live]
        assert np.quantile(surprise, 0.9) < 1e-5  # the rest met a wall


def test_rays_end_on_the_first_surface():
    envs = gymnasium.make_vec(ENV_ID, 50)
    observations, _ = envs.reset(seed=0)
    context = envs.context()
    shapes = np.concatenate([context["walls"], context["obstacles"]], 1)
    for ray, angle in enumerate(np.arange(16) * np.pi / 8):
        reach = 6 * observations[:, [ray]] * [np.cos(angle), np.sin(angle)]
        hit = observations[:, ray] < 1
        assert np.abs(distances(shapes, context["position"] + reach).min(1)[hit]).max() < 1e-3
        for share in (0.3, 0.6, 0.9):
            assert distances(shapes, context["position"] + share * reach).min() > 0


@pytest.mark.parametrize(
    ("policy", "least", "most"),
    [(navigation_expert, 0.95, 1.0), (lambda c: 3 * (c["heading"] - c["velocity"]), 0.2, 0.6)],
)
def test_the_expert_succeeds_where_following_the_route_blindly_does_not(policy, least, most):
    envs = gymnasium.make_vec(ENV_ID, 60)
    envs.reset(seed=0)
    finished, success = np.zeros((2, 60), dtype=bool)
    while not finished.all():
        *_, terminated, truncated, info = envs.step(policy(envs.context()))
        success |= info["is_success"] & ~finished
        finished |= terminated | truncated
    assert least <= success.mean() <= most
