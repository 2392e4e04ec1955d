from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from esm_sim.checkpoint import Checkpoint
from esm_sim.correction import DeadlineError, Outcome
from esm_sim.correction.gate_training import Recorder
from esm_sim.correction.report import DTYPES, FIELDS
from esm_sim.tasks import TASK_NAMES, get_task
from esm_sim.tasks.fast import algebra, product
from esm_sim.tasks.fast.stream import FastStream

quick = settings(max_examples=20, deadline=None, derandomize=True)
COUNTS = [name for name in FIELDS if not DTYPES[name].is_floating_point]
TIGHT = {"step_radius": 0.5, "total_radius": 0.8, "euclidean_radius": 0.6}


@pytest.fixture(scope="module", params=TASK_NAMES)
def shipped(request):
    return get_task(request.param), Checkpoint(request.param)


def hard_start(task, size):
    """Episodes some way in, under a driver that takes no care, so that repairs have work to do."""
    envs = task.make_envs(size)
    observation, _ = envs.reset(seed=0)
    for _ in range(12):
        action = envs.context()["heading"] if task.name == "navigation" else observation[:, :48]
        observation = envs.step(action)[0]
    return envs, observation


@quick
@given(st.integers(1, 15), st.integers(1, 70), st.integers(1, 150))
def test_the_packed_product_equals_numpys(rows, inputs, outputs):
    random = np.random.default_rng(rows)
    x, matrix = (
        random.normal(size=s).astype("f4") for s in ((rows, inputs + 3), (inputs, outputs))
    )
    out, weights = product.zeros(rows, outputs) + 1, [product.pack(matrix), np.ones(5, "f4")]
    assert len(product.add_product(x, inputs, product.aligned(weights), out)) == 5
    np.testing.assert_allclose(out[:, :outputs], x[:, :inputs] @ matrix + 1, atol=1e-4)


def test_the_sigmoid_is_good_to_single_precision():
    values = np.linspace(-100, 100, 2001, dtype="f4")
    expected = torch.tensor(values).sigmoid()
    np.testing.assert_allclose([product.sigmoid(x) for x in values], expected, 1e-5, 1e-12)


@quick
@given(st.integers(1, 30))
def test_the_small_solvers_equal_lapack(size):
    random = np.random.default_rng(size)
    matrix, vector = random.normal(size=(size, size)), random.normal(size=size)
    expected = np.linalg.solve(matrix + 0.5 * np.eye(size), vector)
    np.testing.assert_allclose(algebra.solve(matrix, 0.5, vector), expected, 1e-6)
    diagonal = matrix + matrix.T
    vectors = algebra.diagonalise(diagonal)
    np.testing.assert_allclose(
        vectors.T * diagonal.diagonal() @ vectors, matrix + matrix.T, 0, 1e-9
    )


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("frozen", {}),
        ("esm", {}),
        ("always-on", {"adaptive_damping": True, **TIGHT}),
        ("always-on", {"acceptance": "none"}),
        ("euclidean", {}),
        ("sketch", {"gradient_probe": True, "rollback": True, "least_ratio": 0.5}),
        ("paper", {}),
    ],
)
def test_every_step_and_report_matches_the_eager_reference(shipped, method, changes):
    task, checkpoint = shipped
    options = {"batch_size": 9, "settings": replace(checkpoint.settings(method), **changes)}
    fast, eager = (checkpoint.stream(method, fast=flag, **options) for flag in (True, False))
    assert isinstance(fast, FastStream) and not isinstance(eager, FastStream)
    (envs, observation), compared, agreed = hard_start(task, 9), 0, 0
    for _ in range(12):
        eager.state = fast.state  # so that each step is compared, and not their drift apart
        actions = [stream.step(observation, envs.context()) for stream in (fast, eager)]
        own, reference = fast.report, eager.report
        same = torch.stack([getattr(own, name) == getattr(reference, name) for name in COUNTS]).all(
            0
        )
        # Rounding decides a microstep that gains almost nothing.
        assert (
            (own.decrease - reference.decrease).abs()[~same] < 1e-3 * (1 + own.loss[~same])
        ).all()
        assert_close(actions[0][same], actions[1][same], rtol=0, atol=2e-4)
        assert_close(fast.state[0][same], eager.state[0][same], rtol=0, atol=2e-3)
        assert_close(fast.state[1], eager.state[1], rtol=0, atol=1e-4)
        for name in (*FIELDS, "condition", "spread"):
            values = (getattr(report, name)[same] for report in (own, reference))
            assert_close(*values, rtol=5e-3, atol=1e-3, equal_nan=True, msg=lambda m, n=name: n + m)
        assert (own.displacement <= options["settings"].euclidean_radius).all()
        assert (own.metric_displacement <= options["settings"].total_radius).all()
        compared, agreed = (
            compared + int((own.accepted > 0).sum()),
            agreed + int(((own.accepted > 0) & same).sum()),
        )
        observation = envs.step(actions[0].numpy())[0]
    assert compared == 0 if method == "frozen" else agreed >= 0.8 * compared > 0


def test_a_gates_examples_match_the_eager_reference(shipped):
    task, checkpoint = shipped
    (envs, observation), examples = hard_start(task, 9), []
    for fast in (True, False):
        stream = checkpoint.stream(budget=(recorder := Recorder(3, 1)), batch_size=9, fast=fast)
        for _ in range(2):
            stream.step(observation, envs.context())
        examples.append(recorder.examples())
    assert_close(*examples, rtol=0.02, atol=0.01)


def test_a_batch_equals_its_episodes_run_singly_bit_for_bit(shipped):
    task, checkpoint = shipped
    envs, observation = hard_start(task, 9)
    batch, single, context = checkpoint.stream(batch_size=9), checkpoint.stream(), envs.context()
    outputs = [batch.step(observation, context) for _ in range(3)]
    batch.keep(np.arange(9) >= 7)
    batch.reset([True, False])
    last = batch.step(observation[7:], {key: value[7:] for key, value in context.items()})
    assert torch.equal(last[0], outputs[0][7])
    for expected in (*outputs, last[[1] * 9]):
        own = single.step(observation[8:], {key: value[8:] for key, value in context.items()})
        assert torch.equal(own[0], expected[8])


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@np.errstate(invalid="ignore")
def test_it_fails_closed(shipped, poison):
    task, checkpoint = shipped
    envs, observation = hard_start(task, 2)
    stream, frozen = (checkpoint.stream(m, batch_size=2) for m in ("always-on", "frozen"))
    bad = {
        key: value * np.array([poison, 1], "f4").reshape(-1, *[1] * (value.ndim - 1))
        for key, value in envs.context().items()
    }
    output = stream.step(observation, bad)
    assert torch.equal(output[0], frozen.step(observation)[0].clamp(-1, 1))
    assert stream.report.missing[0] or poison == np.inf
    assert (stream.report.outcome == Outcome.NOT_FINITE).tolist() == [True, False]
    state, broken = stream.state[0], observation.copy()
    broken[1, 3] = poison
    assert torch.equal(stream.step(broken, envs.context())[1], output[1])
    assert torch.equal(stream.state[0][1], state[1]) and stream.report.outcome[1] == Outcome.HELD
    assert not torch.equal(stream.state[0][0], state[0])
    assert stream.step(observation, envs.context()).isfinite().all()


def test_both_modes_and_observing_only(shipped):
    task, checkpoint = shipped
    envs, observation = hard_start(task, 9)
    frozen, before, after = (
        checkpoint.stream(m, batch_size=9) for m in ("frozen", "always-on", "always-on")
    )
    watching = checkpoint.stream("always-on", batch_size=9, observe_only=True)
    plain, repaired = frozen.step(observation), before.step(observation, envs.context())
    assert torch.equal(after.predict(observation), plain.clamp(-1, 1))
    assert not torch.equal(plain.clamp(-1, 1), repaired) and repaired.abs().max() <= 1
    after.observe(envs.context())
    assert_close(after.state, before.state, rtol=0, atol=0)
    assert torch.equal(watching.step(observation, envs.context()), plain)
    assert torch.equal(watching.suggestion, repaired)
    assert_close(watching.state, frozen.state, rtol=0, atol=0)


def test_a_deadline_that_nothing_fits_is_refused(shipped):
    task, checkpoint = shipped
    envs, observation = hard_start(task, 1)
    with pytest.raises(DeadlineError, match="no room for any repair"):
        checkpoint.stream("always-on", deadline_ms=1e-6)
    stream = checkpoint.stream("frozen", deadline_ms=1e-6)
    stream.step(observation)
    assert stream.report.late.all() and stream.overruns == 1
    stream = checkpoint.stream("always-on", deadline_ms=1e6)
    stream.step(observation, envs.context())
    assert stream.report.budget == 3 and not (stream.report.late | stream.report.curtailed)


def test_wrong_shapes_never_reach_compiled_code(shipped):
    task, checkpoint = shipped
    (envs, observation), stream = hard_start(task, 2), checkpoint.stream(batch_size=2)
    with pytest.raises(ValueError, match="observation must have shape"):
        stream.step(observation[:, 1:], envs.context())
    for cut in (np.s_[:1], np.s_[..., 1:]):
        with pytest.raises(ValueError, match=r"context\[.*must have shape"):
            stream.step(observation, {key: value[cut] for key, value in envs.context().items()})
    with pytest.raises(ValueError, match="context must hold"):
        stream.step(observation)
    # None of those calls advanced it.
    expected = checkpoint.stream(batch_size=2).step(observation, envs.context())
    assert torch.equal(stream.step(observation, envs.context()), expected)
