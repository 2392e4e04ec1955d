"""The compiled losses against plain PyTorch residuals, differentiated by autograd."""

import numpy as np
import pytest
import torch

from esm_sim.correction import Objective
from esm_sim.tasks import get_task
from esm_sim.tasks.portable import OBJECTIVES, chain_residuals, maze_residuals


def assert_same_objective(name, residuals, action, context):
    context = {key: torch.from_numpy(value).double() for key, value in context.items()}
    compiled, plain = get_task(name).objective, Objective.from_residuals(residuals)
    action = action.double().requires_grad_()
    loss = plain.loss(action, context)
    expected = [loss, torch.autograd.grad(loss.sum(), action)[0], plain.weight(action, context)]
    for function, value in zip(
        (compiled.loss, compiled.gradient, compiled.weight), expected, strict=True
    ):
        torch.testing.assert_close(function(action, context), value, rtol=1e-5, atol=1e-5)
    risk, portable = compiled.risk(action, context), OBJECTIVES[name]
    torch.testing.assert_close(portable.risk(action, context), risk, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(portable.weight(action, context), expected[2], rtol=1e-5, atol=1e-5)
    assert (risk > 0).any() and (risk == 0).any() and (risk <= loss + 1e-5).all()


def test_navigation():
    envs, random = get_task("navigation").make_envs(64), np.random.default_rng(0)
    envs.reset(seed=0)
    for _ in range(12):
        envs.step(envs.context()["heading"])
    action = torch.from_numpy(random.uniform(-1.5, 1.5, (64, 2)))
    assert_same_objective("navigation", maze_residuals, action, envs.context())


def test_torsion():
    envs = get_task("torsion").make_envs(4)
    envs.reset(seed=0)
    action = torch.from_numpy(np.random.default_rng(0).normal(0, 0.01, (4, 48)))
    action += torch.tensor([[0.4], [0.68], [0.03], [-0.68]])  # clear, at limits, and coiled tight
    assert_same_objective("torsion", chain_residuals, action, envs.context())


@pytest.mark.parametrize(("name", "key"), [("navigation", "walls"), ("torsion", "target")])
def test_a_missing_or_misshapen_context_is_named(name, key):
    task = get_task(name)
    envs = task.make_envs(1)
    envs.reset(seed=0)
    action, context = torch.zeros(envs.action_space.shape), envs.context()
    context = {label: torch.from_numpy(value) for label, value in context.items()}
    with pytest.raises(ValueError, match="pass the environment's context"):
        task.objective.loss(action, None)
    with pytest.raises(ValueError, match=f"{key}.* must have shape"):
        task.objective.loss(action, context | {key: context[key][..., :2]})
