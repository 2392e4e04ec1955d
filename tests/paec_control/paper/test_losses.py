"""Each loss against values worked out from its equation, and that it has a gradient."""

import dataclasses
import math

import pytest
import torch
from torch import tensor

from paec_control.controllers.paper import actions, losses
from paec_control.controllers.paper.networks import (
    Dynamics,
    Situation,
    constrain_spectra,
    fix_spectra,
)
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.recipe import PRESETS, Recipe
from paec_control.controllers.paper.rollout import stability_loss
from paec_control.controllers.paper.schedule import Schedule, schedule_of
from paec_control.controllers.paper.sensors.scaler import Scaler
from paec_control.controllers.paper.trainer import DynamicsLoss
from paec_control.controllers.paper.trajectories import Trajectories


def close(value, expected):
    assert value.tolist() == pytest.approx(expected, abs=1e-5)


def test_prediction_b23():
    errors, variances = tensor([[0.5, 3.0], [1.0, 0.0]]), tensor([0.0, math.log(2)])
    loss = losses.prediction(errors, torch.zeros(2, 2), tensor([1.0, 2.0]), variances)
    close(loss, (0.125 + 2 * 0.5) / 2 + 2.5 / 2 / 2 + math.log(2))


def test_sample_weights():
    pressures = tensor([[0.1, 0.1, 0.1], [0.1, 0.8, 0.1], [0.8, 0.1, 0.1]])
    close(losses.sample_weights(torch.ones(3), tensor([0.5, 0.5, 2]), pressures, 0.5), [1, 1.5, 2])


def test_one_step_clf_b25():
    excesses = losses.excess(tensor([[1.3, 0.8], [0.3, 0.8]]), torch.ones(2, 1), 0.2)
    close(excesses.flatten(), [0.5, 0, -0.5, 0])
    weight = math.exp(-1) / (math.exp(-1) + 1)
    close(losses.violations(excesses, losses.softmin(excesses)), [0.5 * weight, 0])


def test_cvar_b30():
    values = tensor([0.0, 1, 2, 3, 4, 10, 0, 0])
    assert [float(losses.cvar(values, level)) for level in (0, 0.6, 0.8, 0.99)] == [4, 7, 10, 10]
    assert losses.cvar(torch.zeros(3), 0.8) == 0


def test_gumbel_b43_and_exploration_b45():
    torch.manual_seed(0)
    excesses = tensor([0.0, math.log(3)]).repeat(4000, 1).requires_grad_()
    chosen = losses.gumbel(excesses, 0.5)
    assert set(chosen.round(decimals=5).flatten().tolist()) == {0, 1}
    assert chosen[:, 0].mean().item() == pytest.approx(0.75, abs=0.03)
    assert torch.autograd.grad(chosen[:, 0].sum(), excesses)[0][:, 0].sum() < 0
    first = tensor([1.0, 0, 0]).repeat(4000, 1)
    assert float(losses.explored(first, 0.3)[:, 0].mean()) == pytest.approx(0.8, abs=0.03)


def test_barrier_b36():
    now, then = tensor([[0.3, 0.4, 0.0]] * 2), tensor([[0.6, 0.4, 0.0], [0.3, 0.4, 0.0]])
    close(losses.barrier(now, then), (0.9 * (0.81 - 0.25) - (0.81 - 0.52)) / 2)


@pytest.mark.parametrize("differentiable", [True, False])
def test_switching_b37_and_entropy_b33(differentiable):
    weights = tensor([[0.6, 0.4], [0.7, 0.3], [0.9, 0.1], [0.2, 0.8]], requires_grad=True)
    chosen = losses.hard_choice(weights, differentiable)
    close(losses.switching(chosen, tensor([[1.0, 0]] * 4)), 0.25)
    close(losses.choice_entropy(chosen), -0.75 * math.log(0.75) - 0.25 * math.log(0.25))
    assert chosen.requires_grad == differentiable


def test_cox_b35():
    risks, times = tensor([1.0, 2, 3, 4]).log(), tensor([1, 2, 2, 5])
    loss = losses.cox(risks, times, tensor([True, True, False, False]))
    close(loss, -(math.log(1 / 10) + math.log(2 / 9)) / 2)
    assert losses.cox(risks, times, torch.zeros(4, dtype=bool)) == 0


def test_jacobian_b40():
    close(losses.jacobian_norms(torch.square, tensor([[1.0, -3], [2, 0.5]])), [6, 4])


def test_distillation_b47():
    logits, amounts = tensor([[9.0, 0, math.log(2), 0]]), tensor([[0.5, 0.1]])
    teacher = actions.encode([actions.Action("hnsw", 8, 0.5)])
    close(losses.distillation(logits, amounts, teacher, masked=True), math.log(2) + 0.16 / 2)
    skip = actions.encode([actions.SKIP])
    close(losses.distillation(logits, amounts, skip, masked=False), math.log(1 + 4 / math.e**9))


def test_curriculum_b41_and_annealing_b42_to_b46():
    recipe = dataclasses.replace(PRESETS["published"], final_rate=0.4)
    weights = [schedule_of(recipe, epoch).stability_weight for epoch in (1, 10, 11, 17, 23, 30)]
    assert weights == [0, 0, 0, 0.5, 1, 1]
    assert schedule_of(recipe, 10) == (0, 0.2, 1, 0.3)
    assert schedule_of(recipe, 15)[1:] == pytest.approx((0.3, 0.1 ** (1 / 3), 0.3 - 0.29 / 3))
    assert schedule_of(recipe, 30)[1:] == pytest.approx((0.4, 0.1, 0.01))
    at_once = Recipe(prediction_epochs=0, warmup_epochs=0)
    assert schedule_of(at_once, 1).stability_weight == 1


def test_learnable_weights_d6():
    for normalise, scale in ((False, 1), (True, 4 / (3 * math.log(2)))):
        model = Dynamics(Recipe(normalise_weights=normalise), 0)
        close(model.weights, [1] * 4)
        model.raw_weights.data = tensor([0.0, 0, 0, -50])
        close(model.weights, [scale * math.log(2)] * 3 + [0])
        assert model.weights.min() > 0


def test_spectral_normalisation_b5():
    model = Dynamics(Recipe(layers=1), 3)
    constrain_spectra(model)
    fix_spectra(model)
    norms = [torch.linalg.matrix_norm(p, 2).item() for p in model.parameters() if p.dim() == 2]
    assert norms == pytest.approx([1] * len(norms), abs=0.05)


class Doubling:
    """Multiplies the state by `factor`, whatever the action."""

    weights = torch.ones(4)

    def __init__(self):
        self.factor = tensor(1.25, requires_grad=True)

    def encoder(self, situation):
        return None

    def outcomes(self, context, state, candidates):
        return (self.factor * state)[:, None].expand(-1, candidates.shape[1], -1)


def unrolled(**changes):
    """From V = 0.25."""
    model, recipe = Doubling(), Recipe(clf_weight=1, discount=0.5, **changes)
    situation = Situation(torch.full((1, 11), 0.25), torch.zeros(1, 4, 17), torch.zeros(1, 0))
    action, schedule = actions.encode([actions.FIRST]), Schedule(1, 0.2, 1, 0)
    loss = stability_loss(model, Scaler(), situation, action, torch.ones(4), recipe, schedule)
    return loss.item(), torch.autograd.grad(loss, model.factor)[0].item()


def test_n_step_clf_b29_and_truncated_backpropagation_b31():
    f = 1.25
    first, slope = 0.25 * (f**2 - 0.8), 0.25 * 2 * f
    assert unrolled(horizon=1) == pytest.approx((first, slope))
    value, cut = first * (1 + 0.5 * f**2), slope * (1 + 0.5 * f**2)
    assert unrolled(horizon=2, backpropagation_steps=1) == pytest.approx((value, cut))
    assert unrolled(horizon=2, backpropagation_steps=2) == pytest.approx((value, cut + first * f))


def gradient(**changes):
    """Of the whole loss on random trajectories, in an epoch with the stability loss."""
    torch.manual_seed(0)
    plain = {"layers": 1, "clf_weight": 0, "prediction_epochs": 0, "warmup_epochs": 0}
    parts, states = Parts(Recipe(**plain | changes), 2), torch.rand(60, 11)
    states[::7, :4] = 2
    parts.costs.fill_(5)
    torch.manual_seed(1)
    data = Trajectories(
        *(torch.arange(60) % 10, states, states, states, torch.rand(60, 2), states),
        *(actions.compose(torch.randint(4, (60,)), torch.rand(60, 2)), states, torch.zeros(60)),
    )
    DynamicsLoss(parts.dynamics, parts, data)(torch.arange(54), epoch=1).backward()
    found = [torch.zeros_like(p) if p.grad is None else p.grad for p in parts.dynamics.parameters()]
    return torch.cat([each.flatten() for each in found])


@pytest.mark.parametrize(
    ("base", "change"),
    [
        *(
            ({}, {f"{name}_weight": 1})
            for name in ("clf", "cbf", "adt", "entropy", "cox", "jacobian")
        ),
        ({}, {"uncertainty_weighting": False}),
        ({}, {"reweighting": 0.5}),
        *(
            ({"clf_weight": 1}, change)
            for change in (
                *({"horizon": 1}, {"gumbel": True}, {"cvar_level": 0.8}, {"rate": 0.5}),
                *({"learn_weights": True}, {"backpropagation_steps": 1}, {"prediction_epochs": 1}),
            )
        ),
    ],
    ids=str,
)
def test_every_switch_changes_the_gradient(base, change):
    before, after = gradient(**base), gradient(**base | change)
    assert after.isfinite().all()
    assert (after - before).abs().max() > 1e-6


@pytest.mark.parametrize("name", ["cbf_weight", "adt_weight", "entropy_weight"])
def test_three_terms_have_no_gradient_as_published(name):
    assert torch.equal(gradient(differentiable_terms=False, **{name: 1}), gradient())
