"""The compiled stream against the eager one, and its package in C++."""

import json
import subprocess

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from esm_sim.compiler import operations, toolchain
from esm_sim.correction import CompileError, Gate, Objective, Outcome, Settings, Stream
from esm_sim.correction.report import DTYPES, FIELDS
from esm_sim.policies import Recurrent

SIZE = 3
TRACK = Objective.from_residuals(
    lambda y, context: torch.cat(
        [context["gain"] * (y - context["goal <x>"]), 5 * (y - 0.3).relu()], 1
    ),
    output_prior=0.01,
)
RADII = {"damping": 0.1, "step_radius": 1.0, "total_radius": 2.0, "euclidean_radius": 1.5}


def inputs(steps):
    torch.manual_seed(1)
    return [
        (torch.randn(SIZE, 3), {"goal <x>": torch.randn(SIZE, 2) * (step % 3 > 0), "gain": 2.0})
        for step in range(steps)
    ]


def make(metric="gauss-newton", objective=TRACK, **options):
    torch.manual_seed(0)
    lstm, head, gate = nn.LSTM(3, 8), nn.Linear(8, 2), Gate(quantile=0.5)
    with torch.no_grad():
        gate.layers[0].weight[0], gate.layers[0].bias[0] = torch.eye(9)[0], 0
        gate.layers[2].weight[0, 0], gate.layers[2].bias[0] = -10, 15  # closed on a small loss

    def step(observation, state):
        features, state = lstm(observation[None], state)
        return head(features[0]), state

    model = Recurrent(step, lambda size: (torch.zeros(1, size, 8), torch.ones(1, size, 8)))
    settings = Settings(
        metric=metric, rank=3, probes=2, adaptive_damping=True, least_decrease=1e-3, **RADII
    )
    usual = {"budget": gate, "batch_size": SIZE, "example": inputs(2)[1], "bounds": (-0.6, 0.6)}
    return Stream(model, objective, settings, **usual | options)


@pytest.fixture(scope="module")
def shared():
    return make(compile=True), make()


@pytest.fixture
def pair(shared):
    """Undoes each test, `keep` included."""
    with pytest.raises(StopIteration), shared[0].transaction(), shared[1].transaction():
        yield shared
        raise StopIteration


def assert_same(compiled, eager, *outputs):
    assert_close(*outputs, rtol=0, atol=1e-4)
    assert_close(compiled.state, eager.state, rtol=0, atol=1e-3)
    for name in (*FIELDS, "condition"):
        values = (getattr(stream.report, name) for stream in (compiled, eager))
        tolerance = 1e-3 * DTYPES.get(name, torch.float64).is_floating_point
        assert_close(*values, rtol=tolerance, atol=tolerance, equal_nan=True, msg=name)


def replay(compiled, eager):
    outcomes = set()
    for number, (observation, context) in enumerate(inputs(30)):
        if number % 7 == 3:
            observation[0, 1], context["goal <x>"][1] = torch.nan, torch.nan
        for stream in (compiled, eager):
            if number % 8 == 7:
                stream.reset([number % 3 == row for row in range(SIZE)], [4, 5, 6])
        assert_same(compiled, eager, *(s.step(observation, context) for s in (compiled, eager)))
        outcomes |= set(compiled.report.outcome.tolist())
    return outcomes


def test_it_agrees_with_pytorch_step_by_step_through_nans_and_resets(pair):
    assert replay(*pair) >= {Outcome.CLOSED, Outcome.SPENT, Outcome.NOT_FINITE, Outcome.HELD}


def test_the_sketch_and_observing_only_compile_too(monkeypatch):
    monkeypatch.setattr(toolchain, "FLAGS", ("-std=c++17",))  # quick to build
    compiled, eager = (make("sketch", observe_only=True, compile=flag) for flag in (True, False))
    assert Outcome.SPENT in replay(compiled, eager)
    assert_close(compiled.suggestion, eager.suggestion, rtol=0, atol=1e-4)


def test_it_agrees_after_the_observation_and_in_a_shrunken_batch(pair):
    rows = [0, 1, 2]
    for number, (observation, context) in enumerate(inputs(8)):
        outputs = [stream.predict(observation[rows].numpy()) for stream in pair]
        if number == 4:
            rows = [0, 2]
        for stream in pair:
            if number == 4:
                stream.keep([True, False, True])
            if number % 3:  # some predictions go unobserved
                stream.observe(context | {"goal <x>": context["goal <x>"][rows]})
        assert_same(*pair, *outputs)


def test_wrong_inputs_never_reach_compiled_code_and_cost_no_step(pair):
    (compiled, eager), (observation, context) = pair, inputs(2)[1]
    for message, arguments in {
        r"observation must have shape \(3, 3\)": (observation[:, :1], context),
        r"context.goal <x> must have shape \(3, 2\)": (
            observation,
            context | {"goal <x>": np.ones((3, 1))},
        ),
        "must be given": (observation, None),
        "compiled as the constant 2.0, got 3.0": (observation, context | {"gain": 3.0}),
    }.items():
        with pytest.raises(ValueError, match=message):
            compiled.step(*arguments)
    assert_same(compiled, eager, *(stream.step(observation, context) for stream in pair))


def test_it_is_built_once_and_a_damaged_library_is_built_again(shared, monkeypatch, tmp_path):
    run, builds = toolchain._run, []

    def counted(command, progress=False):
        builds.append(progress)
        return run(command, progress)

    monkeypatch.setattr(toolchain, "_run", counted)
    stream = make(compile=True, deadline_ms=1000)
    stream.step(*inputs(2)[1])
    assert not any(builds) and not stream.report.curtailed.any()
    monkeypatch.setenv("ESM_CACHE", str(tmp_path))
    (library := toolchain.build("int one;")).write_bytes(b"cut short")
    assert toolchain.build("int one;") == library and library.stat().st_size > 1000


def test_it_never_falls_back_in_silence(monkeypatch):
    def branching(output, context):
        return output if output.sum() > 0 else -output

    with pytest.raises(CompileError, match=r"torch.where.*test_compiled.py, line \d+"):
        make(objective=Objective.from_residuals(branching), compile=True)
    with pytest.raises(ValueError, match="compile=True needs example"):
        make(compile=True, example=None)
    for compiler, message in (
        ("no-such-compiler", "needs a C.. compiler"),
        ("false", "false failed"),
    ):
        monkeypatch.setenv("CXX", compiler)
        with pytest.raises(CompileError, match=message):
            make(compile=True)


@pytest.mark.parametrize(("name", "message"), [("tanh", "frozen model"), ("sqrt", "repairs")])
def test_a_wrong_translation_is_caught_before_the_first_step(monkeypatch, name, message):
    monkeypatch.setitem(operations._FORMULAS, name, "0.1 * {0}")
    monkeypatch.setattr(toolchain, "FLAGS", ("-std=c++17",))  # quick to build
    with pytest.raises(CompileError, match=f"disagrees with PyTorch on .*{message}"):
        make(budget=1, compile=True)


def test_the_package_builds_and_runs_without_python(shared, tmp_path):
    shared[0].export(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["version"] == 1 and manifest["arrays"]["observation"]["shape"] == [SIZE, 3]
    assert manifest["state"][:2] == ["state.0", "state.1"] and manifest["vectors"]["count"] > 10
    subprocess.run(
        ["c++", "-std=c++17", "example.cpp", "esm_step.cpp", "-o", "example"],
        cwd=tmp_path,
        check=True,
    )
    subprocess.run(["cc", "-fsyntax-only", "esm_step.h"], cwd=tmp_path, check=True)

    def run():
        return subprocess.run(
            [tmp_path / "example", tmp_path], capture_output=True, text=True, env={}
        )

    assert "test vectors agree" in (result := run()).stdout and "1000 steps" in result.stdout
    shared[0].export(tmp_path)  # the same files
    for name, message in (("vectors.bin", "differs in state"), ("weights.bin", "damaged")):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-2] + b"\x11\x42")
        assert (result := run()).returncode == 1 and message in result.stderr
    with pytest.raises(ValueError, match=r"weights\.bin exists"):
        shared[0].export(tmp_path)
    shared[0].export(tmp_path, overwrite=True)
    assert run().returncode == 0
