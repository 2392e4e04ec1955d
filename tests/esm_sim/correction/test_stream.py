from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from esm_sim.correction import Gate, Objective, Outcome, Settings

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("poison", [NAN, INF, 1e200])
@pytest.mark.parametrize("gated", [False, True])
def test_a_loss_that_is_not_finite_commits_the_proposal_and_spares_the_rest(toy, poison, gated):
    model = toy()
    (observation, target), later = model.data(2, 2)
    target[0] = poison
    stream = model.stream(Gate(quantile=0.99) if gated else 3, 2)
    output = stream.step(observation, target)
    assert torch.equal(output[0], model.stream(0, 2).step(observation)[0])
    assert stream.report.outcome[0] == Outcome.NOT_FINITE
    assert stream.report.missing.tolist() == [poison is NAN, False]
    assert stream.report.accepted[1] > 0
    assert stream.step(*later).isfinite().all() and (stream.report.accepted > 0).all()


@pytest.mark.parametrize("poison", [NAN, INF, -INF])
@pytest.mark.parametrize("part", ["loss", "gradient"])
def test_a_fault_after_an_accepted_microstep_keeps_that_microstep(toy, poison, part):
    model = toy()
    (step,) = model.data(1, 1)
    usual = Objective.from_residuals(model.residuals)
    usual = replace(usual, gradient=torch.func.grad(lambda *point: usual.loss(*point).sum()))
    once = model.stream(1, objective=usual, step_radius=0.1)
    good, seen = once.step(*step), []

    def faulty(output, target):
        seen.append(output)
        late = len(seen) > (2 if part == "loss" else 1)
        return getattr(usual, part)(output, target) + (poison if late else 0)

    stream = model.stream(3, objective=replace(usual, **{part: faulty}), step_radius=0.1)
    assert torch.equal(stream.step(*step), good)
    assert torch.equal(stream.state["latent"], once.state["latent"])
    assert stream.report.accepted == 1 and stream.report.outcome == Outcome.NOT_FINITE


@pytest.mark.parametrize("budget", [0, 2])
def test_a_nan_observation_holds_the_state_and_repeats_the_output(toy, budget):
    model = toy()
    first, (observation, target), last = model.data(3, 2)
    stream = model.stream(budget, 2)
    output, state = stream.step(*first), stream.state
    observation[0, 1] = NAN
    held = stream.step(observation, target)
    assert torch.equal(held[0], output[0]) and not torch.equal(held[1], output[1])
    assert torch.equal(stream.state["latent"][0], state["latent"][0])
    assert stream.report.outcome[0] == Outcome.HELD and stream.state["age"].tolist() == [1, 2]
    assert stream.step(*last).isfinite().all()
    stream.reset()
    assert (stream.predict(observation)[0] == 0).all()


def test_a_repair_after_the_observation_changes_only_later_outputs(toy):
    model = toy()
    (observation, target), (following, _) = model.data(2, 2)
    frozen, before, after = model.stream(0, 2), model.stream(3, 2), model.stream(3, 2)
    assert torch.equal(after.predict(observation), frozen.step(observation))
    after.observe(target)
    before.step(observation, target)
    assert_close(after.state, before.state, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="predict"):
        after.observe(target)
    assert not torch.allclose(after.predict(following), frozen.step(following))
    after.predict(following)  # with nothing observed, the proposal was committed
    assert after.state["age"].tolist() == [2, 2]


def test_reset_and_keep_touch_only_their_rows(toy):
    model = toy()
    first, second, (observation, target) = model.data(3, 2)
    stream, unbroken, fresh = (model.stream(2, 2, probes=2) for _ in range(3))
    stream.step(*first)
    unbroken.step(*first)
    stream.state["latent"][0] = NAN
    stream.reset([True, False])
    output = stream.step(*second)
    assert_close(output[0], fresh.step(*second)[0])
    assert_close(output[1], unbroken.step(*second)[1])
    stream.keep([False, True])
    assert_close(stream.step(observation[1:], target[1:]), unbroken.step(observation, target)[1:])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_numpy_inputs_are_repaired_in_any_grad_mode(toy, mode):
    model = toy(dtype=torch.float32)
    ((observation, target),) = model.data(1, 2)
    expected = model.stream(3, 2).step(observation, target)
    with mode():
        output = model.stream(3, 2).step(observation.double().numpy(), target.double().numpy())
    assert torch.equal(output, expected)


def test_own_derivatives_give_the_same_repair_as_autograd(toy):
    model, scale = toy(), torch.tensor([3.0, 2.0, 1.0, 0.5]).double()
    (step,) = model.data(1, 3)

    def residuals(output, target):
        return scale * (output - target)

    plain = Objective.from_residuals(residuals)
    expected = model.stream(2, 3, plain).step(*step)
    for objective in (
        Objective.from_residuals(
            residuals, jacobian=lambda y, _: scale.diag().repeat(len(y), 1, 1)
        ),
        Objective(plain.loss, weight=lambda y, _: 2 * scale.square().expand_as(y)),
    ):
        assert_close(model.stream(2, 3, objective).step(*step), expected)


def test_mistakes_are_named(toy):
    model = toy()
    ((observation, target),) = model.data(1, 2)
    loss = Objective.from_residuals(model.residuals).loss

    def step_with(objective):
        model.stream(1, 2, objective).step(observation, target)

    for message, mistake in {
        "observation must have the batch size": lambda: model.stream().step(observation, target),
        "context must have the batch size": lambda: model.stream().step(observation[:1], target),
        "loss must be a tensor of shape": lambda: step_with(Objective(lambda y, _: y.sum())),
        "weight must be a tensor": lambda: step_with(Objective(loss, weight=lambda y, _: y[0])),
        "residuals must have shape": lambda: step_with(Objective.from_residuals(loss)),
        "mask must hold 1 booleans": lambda: model.stream().reset([0]),
        "seeds must list 1": lambda: model.stream().reset(seeds=[1, 2]),
        "observation must hold": lambda: model.stream().step([0.0, 1.0, 2.0]),
        "budget must be": lambda: model.stream(-1),
        "batch_size must be": lambda: model.stream(1, 0),
        "damping must be positive": lambda: replace(Settings.paper(), damping=0),
        "step_radius must be positive": lambda: replace(Settings.paper(), step_radius=NAN),
        "metric must be one of": lambda: replace(Settings.paper(), metric="dense"),
        "quantile must be": lambda: Gate(quantile=2),
    }.items():
        with pytest.raises(ValueError, match=message):
            mistake()
