"""Mistakes that a stream must name, and accidents that must not change its results."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from esm_sim.correction import (
    Escalation,
    Gate,
    Objective,
    Outcome,
    Rule,
    Settings,
    Statistics,
    Stream,
)
from esm_sim.policies import Recurrent

TRACK = Objective.from_residuals(lambda output, target: output - target)
WIDE = Settings(
    metric="gauss-newton", damping=1e-4, step_radius=99, total_radius=99, euclidean_radius=99
)
EXAMPLE = torch.ones(2, 3), torch.ones(2, 2)


class Policy(nn.Module):
    def __init__(self, prepare=None):
        super().__init__()
        torch.manual_seed(0)
        self.prepare, self.cell, self.head = (
            prepare or nn.Identity(),
            nn.GRUCell(3, 8),
            nn.Linear(8, 2),
        )

    def forward(self, observation, state):
        state = self.cell(self.prepare(observation), state)
        return self.head(state), state


class InPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.zeros(3))

    def forward(self, x):
        change = x - self.last
        self.last.copy_(x[0])
        return change


class SlowMean(nn.Module):
    """A normaliser that has seen so much that one more observation hardly moves it."""

    def __init__(self):
        super().__init__()
        self.mean = torch.zeros(3)
        self.register_buffer("count", torch.tensor(10**9))

    def forward(self, x):
        self.count += 1
        self.mean = self.mean + (x.mean(0) - self.mean) / self.count
        return x - self.mean


def zeros(size):
    return torch.zeros(size, 8)


def stream_of(step, budget=3, readout=None, **options):
    return Stream(
        Recurrent(step, zeros, readout=readout), TRACK, WIDE, budget, batch_size=2, **options
    )


@pytest.mark.parametrize("with_example", [False, True])
@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(
    "prepare", [InPlace, SlowMean, lambda: nn.BatchNorm1d(3), lambda: torch.jit.script(InPlace())]
)
def test_a_step_with_state_of_its_own_is_refused_and_left_as_it_was(prepare, hidden, with_example):
    policy = Policy(prepare())
    before, holder = copy.deepcopy(policy.state_dict()), {"policy": policy}
    step = (lambda *inputs: holder["policy"](*inputs)) if hidden else policy
    with pytest.raises(ValueError, match="keeps state of its own"):
        stream_of(step, example=EXAMPLE) if with_example else stream_of(step, 0).step(EXAMPLE[0])
    assert_close(policy.state_dict(), before, rtol=0, atol=0)
    assert not getattr(policy.prepare, "mean", torch.zeros(1)).any()


def test_state_outside_pytorch_and_changed_arguments_are_refused():
    policy, calls = Policy().eval(), []

    def counting(observation, state):
        calls.append(None)
        return policy(observation + len(calls), state)

    for step, message in (
        (counting, "keeps state of its own"),
        (lambda observation, state: policy(observation.mul_(2), state), "in place"),
        (Policy(nn.Dropout()), "is random"),
    ):
        with pytest.raises(ValueError, match=message):
            stream_of(step).step(*EXAMPLE)


@pytest.mark.parametrize("wrong", [lambda y: y.tanh(), lambda y: y + 0.01, lambda y: y[:, :1]])
def test_a_readout_must_agree_with_the_step(wrong):
    policy = Policy()
    stream_of(policy, readout=policy.head).step(*EXAMPLE)
    with pytest.raises(ValueError, match="readout"):
        stream_of(policy, readout=lambda state: wrong(policy.head(state))).step(*EXAMPLE)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.05, 2))
def test_repaired_outputs_keep_the_bounds_and_the_state_does_not_wind_up(seed, limit):
    policy = Policy().requires_grad_(False)
    stream = stream_of(policy, readout=policy.head, bounds=(-limit, [limit, np.inf]))
    torch.manual_seed(seed)
    for observation, target in zip(torch.randn(4, 2, 3), 16 * torch.randn(4, 2, 2), strict=True):
        frozen = policy(observation, stream.state)[0]
        output, unclipped = stream.step(observation, target), policy.head(stream.state)
        assert output.min() >= -limit - 1e-6 and output[:, 0].max() <= limit + 1e-6
        assert (unclipped >= frozen.clamp(max=-limit) - 0.05).all()
        assert (unclipped[:, 0] <= frozen[:, 0].clamp(min=limit) + 0.05).all()


def test_one_output_on_its_bound_does_not_stop_the_other():
    policy = Policy()
    stream = stream_of(policy, readout=policy.head, bounds=(-2, 2))
    output = stream.step(EXAMPLE[0], torch.tensor([[16.0, -1.5]] * 2))
    assert_close(output, torch.tensor([[2.0, -1.5]] * 2), rtol=0, atol=0.01)
    for bounds in ((1, -1), (0, [1, 2, 3]), 2):
        with pytest.raises(ValueError, match="bounds must"):
            stream_of(policy, bounds=bounds).step(*EXAMPLE)


def test_a_call_that_raises_leaves_the_stream_as_it_was():
    policy, (observation, target) = Policy(), EXAMPLE
    stream, undisturbed = stream_of(policy), stream_of(policy)
    guarded = Escalation(stream, lambda *_: 1 / 0, {"always": Rule.hard(1)})

    def mistakes():
        for call, *arguments in (
            (stream.step, observation, target[:1]),
            (stream.step, observation, torch.ones(2, 5)),
            (stream.predict, torch.ones(2, 4)),
            (stream.reset, [True]),
            (guarded.step, observation, target),
        ):
            with pytest.raises((ValueError, RuntimeError, ZeroDivisionError)):
                call(*arguments)

    mistakes()
    assert torch.equal(stream.predict(observation), undisturbed.predict(observation))
    mistakes()
    for each in (stream, undisturbed):
        each.observe(target)
    assert torch.equal(stream.step(observation, -target), undisturbed.step(observation, -target))
    assert not guarded.escalated.any()


@pytest.mark.parametrize("kind", [torch.clone, lambda tensor: tensor.numpy().copy()])
def test_a_caller_may_reuse_its_arrays(kind):
    policy, (observation, target), outputs = Policy(), EXAMPLE, []
    for reuse in (False, True):
        stream, shared = stream_of(policy), kind(observation)
        prediction = stream.predict(shared)
        if reuse:
            shared[:], prediction[:] = 9, 9
        stream.observe(target)
        outputs.append(stream.predict(observation))
    assert torch.equal(*outputs)


def test_a_nan_context_is_reported_even_where_the_loss_hides_it():
    hinge = Objective.from_residuals(lambda y, limit: torch.where(y > limit, y, 0.0))
    context, statistics = torch.tensor([[torch.nan, 9], [9, 9]]), Statistics()
    for objective, outcome in ((TRACK, Outcome.NOT_FINITE), (hinge, Outcome.CLOSED)):
        stream = Stream(Recurrent(Policy(), zeros), objective, WIDE, Gate(quantile=0), batch_size=2)
        stream.step(EXAMPLE[0], context)
        statistics.add(stream.report)
        assert stream.report.outcome.tolist() == [outcome, Outcome.CLOSED]
        assert stream.report.missing.tolist() == [True, False]
    assert (statistics.summary().missing, statistics.summary().not_finite) == (2, 1)


@pytest.mark.parametrize("context", [torch.ones(2, 1), torch.ones(2), torch.ones(2, 1, 2), 1.0])
def test_a_context_unlike_the_example_is_refused(context):
    with pytest.raises(ValueError, match=r"context must .* as in the example"):
        stream_of(Policy(), example=EXAMPLE).step(EXAMPLE[0], context)
