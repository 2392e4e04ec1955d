"""A saved repair knows its model and objective, and never costs the user another."""

import json
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from esm_sim.checkpoint import CheckpointError
from esm_sim.correction import Gate, Objective, Settings
from esm_sim.policies import Goal, Recurrent, Repair

FIXTURES = Path(__file__).parents[1] / "fixtures"
SETTINGS = Settings(damping=1e-3, step_radius=9, total_radius=9, euclidean_radius=9)
EXAMPLE = np.linspace(-1, 1, 8).reshape(4, 2), {"limit": np.full((4, 1), 0.5), 7: None}
TRACKING = Goal("speed", equals="command")


def policy(gain=0.5, readout=True, **options):
    """Its weights lie behind an object, where no checksum finds them."""
    own = SimpleNamespace(weight=gain * torch.eye(2))

    def step(command, state):
        state = {"push": state["push"] / 2 + command @ own.weight, "unused": state["unused"]}
        return state["push"], state

    def start(size):
        return {"push": torch.zeros(size, 2), "unused": torch.zeros(size, 1)}

    return Recurrent(step, start, readout=(lambda s: s["push"]) if readout else None, **options)


def hinge(share=1.0, **options):
    return Objective.from_residuals(lambda y, c: (y.abs() - share * c["limit"]).relu(), **options)


def repair_of(model, **changes):
    torch.manual_seed(0)
    usual = Repair(
        model, hinge(), SETTINGS, Gate(quantile=1.0), example=EXAMPLE, bounds=(-0.4, np.inf)
    )
    return replace(usual, **changes)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_it_comes_back_with_its_example_and_its_bounds(tmp_path):
    repair_of(policy()).save(tmp_path)
    stream = Repair.load(tmp_path, policy(), hinge()).stream(batch_size=5)
    output = stream.step(np.tile([4.0, -4.0], (5, 1)), {"limit": np.full((5, 1), 0.5)})
    assert_close(output, torch.tensor([[0.5, -0.4]] * 5), rtol=0, atol=0.01)
    with pytest.raises(ValueError, match="as in the example"):
        stream.step(np.ones((5, 2)), {"limit": np.ones((5, 2))})


@pytest.mark.parametrize(
    ("model", "objective", "message"),
    [
        (policy(0.505), hinge(), "another model: .* its output differs"),
        (policy(readout=False), hinge(), "its readout"),
        (policy(repair=lambda state: state["push"]), hinge(), "part of its state"),
        (policy(), hinge(0.98), "the loss differs"),
        (policy(), hinge(output_prior=0.1), "a prior differs"),
        (policy(), Objective(hinge().loss), "weight differs"),
        (policy(), Objective.from_residuals(lambda y, c: y - c["goal"]), "KeyError"),
    ],
)
def test_another_model_or_objective_is_refused(tmp_path, model, objective, message):
    repair_of(policy()).save(tmp_path)
    with pytest.raises(CheckpointError, match=message):
        Repair.load(tmp_path, model, objective)


def test_files_of_two_repairs_cannot_be_mixed(tmp_path):
    repair_of(policy()).save(tmp_path / "one")
    repair_of(policy(0.4), gate=Gate(2)).save(tmp_path / "other")
    for name in ("esm-behaviour.safetensors", "esm-gate.safetensors"):
        (tmp_path / "other" / name).replace(tmp_path / "one" / name)
        with pytest.raises(CheckpointError, match=f"{name} belongs to another repair"):
            Repair.load(tmp_path / "one", policy(), hinge())


def test_saving_never_replaces_other_work(tmp_path, old_checkpoint):
    repair_of(policy(0.4)).save(tmp_path / "other")
    repair_of(policy(0.4), example=None).save(tmp_path / "unbound")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "esm.json").write_text("{}")
    for folder in (tmp_path / "other", tmp_path / "unbound", tmp_path / "notes", old_checkpoint):
        before = files_of(folder)
        with pytest.raises(CheckpointError, match="holds other work"):
            repair_of(policy()).save(folder)
        assert files_of(folder) == before


def test_an_earlier_repair_of_the_same_model_is_kept(tmp_path):
    for objective in (hinge(), hinge(), hinge(0.5)):
        repair_of(policy(), objective=objective).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["replaced-1"]
    Repair.load(tmp_path, policy(), hinge(0.5))
    Repair.load(tmp_path / "replaced-1", policy(), hinge())


def test_a_repair_of_format_2_opens_and_acts_as_it_did(caplog):
    stream = Repair.load(FIXTURES / "v2" / "repair", policy(), hinge()).stream()
    output = stream.step(np.array([[4.0, -0.2]]), {"limit": np.array([[0.5]])})
    assert output[0].tolist() == pytest.approx([0.5, -0.1], abs=1e-4)
    assert "no saved inputs" in caplog.text


@pytest.mark.parametrize("compiled", [False, True])
def test_a_goal_of_format_3_opens_and_acts_as_it_did(compiled):
    stream = Repair.load(FIXTURES / "v3", policy(readout=False), TRACKING).stream(compile=compiled)
    command, speed = np.array([[0.6, 0.8]]), np.zeros((1, 2))
    for step in range(40):  # before and after the observation, with some readings missing
        readings = {"speed": speed if step % 4 else None, "command": command}
        if step < 20:
            push = stream.step(command, readings)
        else:
            stream.observe(readings)
            push = stream.predict(command)
        speed = (speed + push.numpy() - 0.1) / 2
    assert push[0].tolist() == pytest.approx([0.69592, 0.89579], abs=1e-4)
    assert stream.step(command).isfinite().all() and stream.report.missing.all()


def test_the_command_line_exports_and_times_a_task(esm, own_module, tmp_path):
    task = runpy.run_path(f"{own_module}.py")["task"]()
    example = np.ones((1, 3)), np.ones((1, 3))
    Repair(
        task.model,
        task.objective,
        replace(SETTINGS, metric="gauss-newton"),
        Gate(1, 1.0),
        example=example,
    ).save("mine")
    arguments = f"{own_module}:task", "--checkpoint=mine"
    assert esm("export", *arguments, "-o", "package")[0] == 0
    manifest = json.loads((tmp_path / "package" / "manifest.json").read_text())
    assert manifest["arrays"]["state"]["shape"] == [1, 8]
    (tmp_path / "package" / "example.cpp").write_text("mine")
    assert "--overwrite" in esm("export", *arguments, "-o", "package")[2]
    results = json.loads(esm("bench", *arguments, "--steps=4", "--rate=10", "--json")[1])
    assert list(results)[2:] == ["original", "frozen-compiled", "esm-compiled", "esm-deadline"]
    ratio = results["esm-compiled"]["mean_ms"] / results["original"]["mean_ms"]
    assert results["esm-compiled"]["mean_over_original"] == pytest.approx(ratio)
    assert results["esm-compiled"]["repaired"] == results["esm"]["repaired"] > 0
