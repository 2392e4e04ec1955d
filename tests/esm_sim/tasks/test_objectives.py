"""The compiled losses against plain PyTorch residuals, differentiated by autograd."""

import math

import numpy as np
import pytest
import torch

from esm_sim.correction import Objective
from esm_sim.envs.kinematics import forward_kinematics
from esm_sim.tasks import get_task
from esm_sim.tasks.navigation_loss import Terms


def navigation_residuals(action, context):
    terms, parts = Terms(), []
    bounded = action.clamp(-1, 1)
    action = bounded + terms.overdrive * (action - bounded)
    point, velocity = context["position"], context["velocity"]
    for step in range(1, terms.horizon + 1):
        velocity = velocity + 0.2 * action
        velocity = velocity / velocity.norm(dim=1, keepdim=True).clamp(min=1)
        point = point + 0.2 * velocity
        for name, margin in (("walls", terms.wall_margin), ("obstacles", terms.obstacle_margin)):
            centre, half, radius, pace = context[name].split([2, 2, 1, 2], 2)
            offset = point[:, None] - centre - 0.2 * step * pace
            along = ((offset * half).sum(2) / (half.square().sum(2) + 1e-12)).clamp(-1, 1)
            clearance = (offset - along[..., None] * half).norm(dim=2) - radius[..., 0] - 0.25
            parts.append(terms.clearance_weight**0.5 * (margin - clearance).relu())
    speed = (velocity * context["heading"]).sum(1, keepdim=True)
    return torch.cat([*parts, terms.progress_weight**0.5 * (terms.least_speed - speed).relu()], 1)


def torsion_residuals(action, context):
    torsions = math.pi * action
    beads, (near, far) = forward_kinematics(torsions), torch.triu_indices(51, 51, 4)
    parts = [
        (beads - context["target"]).flatten(1),
        5**0.5 * 2 / 0.15 * (torsions.abs() - 2.05).relu(),
        2**0.5 * 2 / 0.35 * (1.85 - (beads[:, near] - beads[:, far]).norm(dim=2)).relu(),
        0.05**0.5 * torsions.diff(),
    ]
    return torch.cat(parts, 1)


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
    risk = compiled.risk(action, context)
    assert (risk > 0).any() and (risk == 0).any() and (risk <= loss + 1e-5).all()


def test_navigation():
    envs, random = get_task("navigation").make_envs(64), np.random.default_rng(0)
    envs.reset(seed=0)
    for _ in range(12):
        envs.step(envs.context()["heading"])
    action = torch.from_numpy(random.uniform(-1.5, 1.5, (64, 2)))
    assert_same_objective("navigation", navigation_residuals, action, envs.context())


def test_torsion():
    envs = get_task("torsion").make_envs(4)
    envs.reset(seed=0)
    action = torch.from_numpy(np.random.default_rng(0).normal(0, 0.01, (4, 48)))
    action += torch.tensor([[0.4], [0.68], [0.03], [-0.68]])  # clear, at limits, and coiled tight
    assert_same_objective("torsion", torsion_residuals, action, envs.context())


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
