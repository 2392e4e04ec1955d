import copy
from dataclasses import asdict

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from esm_sim.correction import Gate, Objective, Outcome, Settings
from esm_sim.correction.metric import Metric

quick = settings(max_examples=15, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32)
decades = st.integers(-6, 3).map(lambda power: 10 ** (power / 2))
any_settings = st.fixed_dictionaries(
    {
        "metric": st.sampled_from(["sketch", "euclidean", "gauss-newton"]),
        "search": st.sampled_from(["cauchy", "unit"]),
        "backtrack": st.sampled_from([0.0, 0.25]),
        "averaging": st.sampled_from([0.0, 0.92]),
        "probes": st.sampled_from([2, 8]),
        "damping": decades,
        "step_radius": decades,
        "total_radius": decades,
        "euclidean_radius": decades,
    }
)


@settings(quick, max_examples=40)
@given(seeds, any_settings, st.integers(1, 4), st.sampled_from([torch.float32, torch.float64]))
def test_no_cap_is_exceeded_and_an_accepted_step_lowers_the_loss(toy, seed, options, budget, dtype):
    model = toy(seed, dtype).requires_grad_(False)
    stream = model.stream(budget, 8, **options)
    for observation, target in model.data(3, 8):
        proposal = model.propose(stream.state, observation)[0]
        output, report = stream.step(observation, target), stream.report
        offset = stream.state["latent"].double() - proposal
        distance = Metric(stream._engine.carry.memory.factor, options["damping"]).norm(offset)
        assert (offset.norm(dim=1) <= options["euclidean_radius"]).all()
        if options["metric"] == "gauss-newton":  # it remembers no factor
            distance = report.metric_displacement
        assert (distance <= options["total_radius"]).all()
        assert (distance <= report.accepted * options["step_radius"]).all()
        assert (report.microsteps <= budget).all()
        before, after = (
            model.residuals(value, target).square().sum(1)
            for value in (model.head(proposal), output)
        )
        moved = report.accepted > 0
        assert (after < before)[moved].all() and (offset[~moved] == 0).all()
        assert_close(output, model.head(stream.state["latent"]))


@pytest.mark.parametrize("cap", ["step_radius", "total_radius", "euclidean_radius"])
def test_a_step_goes_as_far_as_its_cap_allows(toy, cap):
    model = toy()
    stream = model.stream(1, 8, **{cap: 0.01})
    stream.step(*model.data(1, 8)[0])
    report = stream.report
    length = report.displacement if cap == "euclidean_radius" else report.metric_displacement
    assert report.saturated.all() and (length > 0.0099).all()


@quick
@given(seeds, st.booleans())
def test_a_budget_of_zero_is_the_frozen_model_bit_for_bit(toy, seed, gated):
    model = toy(seed, torch.float32)
    stream, state = model.stream(Gate(quantile=0.0) if gated else 0, 4), model.initial_state(4)
    for observation, target in model.data(5, 4):
        latent, rest = model.propose(state, observation)
        state = model.commit(latent, rest)
        assert torch.equal(stream.step(observation, target), model.decode(latent, rest))
        assert torch.equal(stream.state["latent"], latent)


@quick
@given(seeds, any_settings)
def test_weights_never_change(toy, seed, options):
    model = toy(seed)
    before, stream = copy.deepcopy(model.state_dict()), model.stream(3, 2, **options)
    for step in model.data(3, 2):
        assert not stream.step(*step).requires_grad
    assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(weight.grad is None and weight.requires_grad for weight in model.parameters())


@settings(quick, max_examples=3)
@given(seeds, st.floats(0.01, 0.5))
def test_drift_stays_within_the_bound_of_theorem_2(toy, seed, radius):
    model = toy(seed)
    repaired, frozen = model.stream(2, 4, euclidean_radius=radius), model.stream(0, 4)
    repaired.state["latent"] += 0.5
    start, drifts = 0.5 * 12**0.5, []
    for time, (observation, _) in enumerate(model.data(30, 4), 1):
        repaired.step(observation, torch.full((4, 4), -50.0))  # pushes the same way on every step
        frozen.step(observation)
        drifts.append((repaired.state["latent"] - frozen.state["latent"]).norm(dim=1).max())
        assert drifts[-1] <= model.contraction**time * start + radius / (1 - model.contraction)
    assert max(drifts[20:]) > radius  # so repairs did carry over, and add up


@settings(quick, max_examples=10)
@given(seeds, any_settings, st.booleans())
def test_a_batch_equals_its_episodes_run_singly(toy, seed, options, gated):
    model = toy(seed)
    budget, data = Gate(quantile=0.5).double() if gated else 2, model.data(3, 3)
    batch = model.stream(budget, 3, **options)
    batch.reset(seeds=[5, 60, 700])
    outputs = [batch.step(*step) for step in data]
    for row, own_seed in enumerate([5, 60, 700]):
        single = model.stream(budget, **options)
        single.reset(seeds=[own_seed])
        for (observation, target), output in zip(data, outputs, strict=True):
            alone = single.step(observation[[row]], target[[row]])
            assert_close(alone, output[[row]], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("metric", ["gauss-newton", "sketch", "euclidean"])
def test_the_gate_and_the_first_microstep_share_the_proposals_loss_and_gradient(toy, metric):
    model, calls = toy(), []

    def noted(name, value):
        calls.append(name)
        return value

    objective = Objective(
        lambda output, target: noted("loss", (output - target).square().sum(1)),
        gradient=lambda output, target: noted("gradient", 2 * (output - target)),
    )
    stream = model.stream(Gate(1, quantile=1.0), 2, objective, metric=metric)
    stream.step(*model.data(1, 2)[0])
    assert calls == ["loss", "gradient", "loss"] and (stream.report.microsteps == 1).all()


def test_the_metric_solves_in_one_microstep_what_euclidean_steps_cannot(toy):
    model, residue = toy(), {}
    model.head = torch.nn.Linear(12, 4).double()
    objective = Objective.from_residuals(lambda *point: model.residuals(*point)[:, :4])
    ((observation, target),) = model.data(1, 16)
    wide = {"step_radius": 1e3, "total_radius": 1e3, "euclidean_radius": 1e3, "damping": 1e-6}
    for metric, budget in (("sketch", 1), ("euclidean", 3)):
        stream = model.stream(budget, 16, objective, metric=metric, **wide)
        residue[metric] = (stream.step(observation, target) - target).abs().mean()
    assert residue["sketch"] < 1e-3 and residue["euclidean"] > 0.1


def test_the_published_rule_stops_at_a_rejection_and_backtracking_recovers(toy):
    model = toy()
    misleading = Objective(lambda output, target: 1e3 * (output - target).square().sum(1))
    wide = {"step_radius": 1e6, "total_radius": 1e6, "euclidean_radius": 1e6}
    ((observation, _),) = model.data(1, 4)
    frozen = model.stream(0, 4).step(observation)
    published = asdict(Settings.paper()) | wide
    stream = model.stream(8, 4, misleading, **published)
    assert torch.equal(stream.step(observation, frozen + 0.01), frozen)
    assert (stream.report.outcome == Outcome.REJECTED).all()
    assert (stream.report.microsteps == 1).all()
    stream = model.stream(12, 4, misleading, **published | {"backtrack": 0.25})
    stream.step(observation, frozen + 0.01)
    assert (stream.report.accepted > 0).all()
