import math

import pytest
import torch
from torch.testing import assert_close

from esm_sim.correction import Escalation, Objective, Rule, Statistics
from esm_sim.correction.report import blank_report

WIDE = {"step_radius": 1e6, "total_radius": 1e6, "euclidean_radius": 1e6}


def linear(toy):
    """A quadratic problem, and its exact pullback."""
    model, scale = toy(), torch.tensor([10.0, 3.0, 1.0, 0.1]).double()
    model.head = torch.nn.Linear(12, 4).double().requires_grad_(False)
    slopes = scale[:, None] * model.head.weight
    return model, Objective.from_residuals(lambda y, t: scale * (y - t)), 2 * slopes.T @ slopes


def test_a_gauss_newton_step_is_the_dense_damped_solve_and_reports_its_spectrum(toy):
    model, objective, pullback = linear(toy)
    ((observation, target),) = model.data(1, 1)
    proposal = model.propose(model.initial_state(1), observation)[0].detach()
    gradient = torch.func.grad(lambda z: objective.loss(model.head(z), target).sum())(proposal)
    stream = model.stream(1, 1, objective, metric="gauss-newton", search="unit", **WIDE)
    stream.step(observation, target)
    move = -torch.linalg.solve(pullback + 0.1 * torch.eye(12).double(), gradient[0])
    assert_close(stream.state["latent"][0] - proposal[0], move)
    values, report = torch.linalg.eigvalsh(pullback)[-4:] + 0.1, stream.report
    assert_close(report.condition[0], values[-1] / 0.1)
    assert_close(report.spread[0], values[-1] / values[0])
    assert_close(report.decrease - report.predicted, 0.05 * move.square().sum()[None])


def test_captured_energy_is_what_truncation_keeps(toy):
    model, objective, pullback = linear(toy)
    stream = model.stream(1, 1, objective, rank=1, averaging=0.0)
    stream.step(*model.data(1, 1)[0])
    expected = torch.linalg.eigvalsh(pullback)[-1] / pullback.trace()
    assert_close(stream.report.captured_energy[0], expected)


def test_one_gradient_probe_beats_one_random_probe(toy):
    model, objective, _ = linear(toy)
    step, gains = model.data(1, 64)[0], []
    for flag in (False, True):
        stream = model.stream(
            1, 64, objective, probes=1, averaging=0.0, gradient_probe=flag, **WIDE
        )
        stream.step(*step)
        gains.append(stream.report.decrease.sum())
    assert gains[1] > gains[0]


def test_each_safeguard_can_be_swapped_out(toy):
    model = toy()
    misleading = Objective(lambda output, target: 1e3 * (output - target).square().sum(1))
    ((observation, _),) = model.data(1, 4)
    step = observation, model.stream(0, 4).step(observation) + 0.01

    def run(**changes):
        stream = model.stream(1, 4, misleading, **WIDE | changes)
        stream.step(*step)
        return stream

    assert (run().report.rejected == 1).all() and (run().report.gain_ratio == 0).all()
    assert (run(acceptance="none").report.decrease < 0).all()
    assert (
        run()._engine.carry.memory.factor.any()
        and not run(rollback=True)._engine.carry.memory.factor.any()
    )
    fixed, adapted = (run(damping=1, adaptive_damping=flag) for flag in (False, True))
    assert (fixed._engine.carry.memory.doublings == 0).all() and (
        adapted._engine.carry.memory.doublings == 1
    ).all()


def test_statistics_match_the_reports_and_do_not_grow(toy):
    model, statistics, reports = toy(), Statistics(), []
    assert math.isnan(statistics.summary().activation)
    pattern = iter(torch.tensor([[1, 0], [2, 0], [3, 1], [0, 0], [1, 0]] * 4))
    stream = model.stream(lambda subproblem: next(pattern), 2, step_radius=3.0)
    for step in model.data(20, 2):
        stream.step(*step)
        statistics.add(stream.report)
        reports.append(stream.report)

    def whole(name):
        return torch.cat([getattr(report, name) for report in reports]).double()

    summary = statistics.summary()
    assert (summary.steps, summary.activation, summary.mean_budget) == (40, 0.5, 0.8)
    assert (summary.longest_hard_run, summary.mean_hard_run) == (4, 20 / 9)
    assert summary.saturation == whole("saturated").sum() / 20 > 0
    assert summary.rejection == whole("rejected").sum() / whole("microsteps").sum()
    assert summary.condition == pytest.approx(whole("condition").log().nanmean().exp())
    assert summary.gain_ratio == pytest.approx(whole("decrease").sum() / whole("predicted").sum())
    shape = {name: type(total) for name, total in statistics._sums.items()}
    for report in reports * 5:
        statistics.add(report)
    assert {name: type(total) for name, total in statistics._sums.items()} == shape
    assert set(shape.values()) <= {int, float} and statistics.summary().steps == 240


def test_a_fallback_takes_control_of_its_rows_and_gives_it_back(toy):
    model, asked = toy(), []
    pattern = torch.tensor([[1, 1], [1, 0], [1, 1], [0, 0], [0, 1], [0, 0], [1, 1]])
    budgets = [iter(pattern), iter(pattern)]

    def fallback(observation, context, output):
        asked.append(observation)
        return torch.full_like(output, 7.0)

    plain = model.stream(lambda _: next(budgets[0]), 2)
    guarded = Escalation(model.stream(lambda _: next(budgets[1]), 2), fallback, {"h": Rule.hard(3)})
    for step, expected in zip(model.data(7, 2), [0, 0, 1, 1, 1, 0, 0], strict=True):
        usual, output = plain.step(*step), guarded.step(*step)
        assert guarded.escalated.tolist() == guarded.firing["h"].tolist() == [bool(expected), False]
        assert torch.equal(output[1], usual[1]) and (output[0] == 7).all() == expected
        assert not expected or torch.equal(asked.pop(), step[0][:1])


def test_a_broken_fallback_is_not_obeyed_and_a_reset_clears_the_alarm(toy):
    model, rules = toy(), {"always": Rule.hard(1)}
    step = model.data(1, 2)[0]
    guarded = Escalation(model.stream(1, 2), lambda *parts: parts[2] * torch.nan, rules)
    assert torch.equal(guarded.step(*step), model.stream(1, 2).step(*step))
    guarded.reset([True, False])
    assert guarded.escalated.tolist() == [False, True]
    with pytest.raises(ValueError, match="fallback must return shape"):
        Escalation(model.stream(1, 2), lambda *parts: parts[2][0], rules).step(*step)
    with pytest.raises(ValueError, match="patience"):
        Rule.hard(0)


def test_each_rule_reads_its_own_sign():
    report = blank_report(torch.tensor([1, 0, 0, 0, 0]))
    report.saturated[1], report.predicted[2], report.loss[3], report.outcome[4] = True, 1, 9, 5
    rules = (
        Rule.hard(1),
        Rule.saturated(1),
        Rule.mispredicted(1),
        Rule.unresolved(1, 5),
        Rule.faulty(1),
    )
    assert torch.equal(torch.stack([rule.sign(report) for rule in rules]), torch.eye(5).bool())
