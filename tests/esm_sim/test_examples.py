import json
import os
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest

from esm_sim.correction import Gate, Settings
from esm_sim.policies import Repair

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch, capsys):
    def run(path, *arguments):
        monkeypatch.setattr(sys, "argv", [path, *arguments])
        runpy.run_path(str(ROOT / path), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_pipeline_finishes_a_checkpoint_and_evaluates_it(esm, old_checkpoint, tmp_path):
    """Its `esm` commands are noted, and then run here: each process would import PyTorch anew."""
    (tmp_path / "esm").write_text(f'#!/bin/sh\necho "$@" | tee -a {tmp_path}/calls\n')
    (tmp_path / "esm").chmod(0o755)
    (gate := old_checkpoint / "euclidean-gate.safetensors").unlink()
    sizes = {
        "WIDTH": "4",
        "UPDATES": "2",
        "BATCH_SIZE": "16",
        "EPISODES": "2",
        "TRIAL_EPISODES": "1",
    }
    path = os.pathsep.join([str(tmp_path), os.environ["PATH"]])
    command = [ROOT / "examples" / "esm_pipeline.sh", old_checkpoint]
    subprocess.run(command, env=os.environ | sizes | {"PATH": path}, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    outcomes = [esm(*call.split()) for call in calls]
    assert [status for status, _, _ in outcomes] == [0, 0, 0] and gate.exists()
    assert (old_checkpoint / "results.json").read_text().strip() == calls[-1]
    assert list(json.loads(outcomes[-1][1])) == ["frozen", "esm"]


def test_the_control_loop(script):
    assert re.fullmatch(
        r"frozen: .* 0 repairs\nesm: .* [1-9]\d* repairs\n",
        script("examples/esm_control_loop.py", "2"),
    )


def test_the_forecaster_gains_from_repair(script):
    output = script("examples/esm_forecaster.py", "40")
    frozen, repaired = map(float, re.findall(r"error (\S+)", output))
    assert repaired < 0.8 * frozen


def test_the_co2_forecaster_gains_significantly(script, brief_search, monkeypatch):
    from statsmodels.datasets import co2

    readings = co2.load()
    readings.data = readings.data[:"1989"]
    monkeypatch.setattr(co2, "load", lambda: readings)
    output = script("examples/esm_co2_forecaster.py", "60", "1")
    assert float(re.search(r"frozen minus repaired: \S+ \((\S+) to", output)[1]) > 0


def test_recurrent_ppo_is_trained_repaired_and_kept(script, tmp_path, monkeypatch, brief_search):
    monkeypatch.setattr(gymnasium.spec("CartPole-v1"), "max_episode_steps", 40)
    arguments = "examples/esm_recurrent_ppo.py", "512", "1", str(tmp_path)
    output = script(*arguments)
    frozen, repaired = map(
        float, re.findall(r"^(?:frozen|esm)(?: +\S+ ±\S+){2} +(\S+)", output, re.M)
    )
    assert repaired > frozen  # the return: so little training leaves the pole to the repair
    assert (tmp_path / "policy.safetensors").exists() and (tmp_path / "esm.json").exists()


def test_the_endurance_benchmark_runs():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "esm_endurance.py"))
    assert len(benchmark["endure"]("navigation", 40)) == 10


@pytest.mark.filterwarnings("ignore:torch.ao.quantization", "ignore:torch.quantize_per_tensor")
def test_the_fast_paths_benchmark_runs():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "esm_fast_path.py"))
    assert benchmark["measure"]("navigation", False, 1)["Numba"][1] < 1e-4


def test_the_benchmark_measures_both_simulators():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "esm_simulators.py"))
    for env_id in benchmark["TARGETS"]:
        assert benchmark["steps_per_second"](env_id, 2, 1)[0] > 0


def test_the_compiled_streams_benchmark_runs(own_module, capsys):
    task = runpy.run_path(f"{own_module}.py")["task"]()
    settings = replace(Settings.paper(), metric="gauss-newton")
    example = np.ones((1, 3)), np.ones((1, 3))
    Repair(task.model, task.objective, settings, Gate(1, 1.0), example=example).save("mine")
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "esm_compiled.py"))
    options = "--checkpoint=mine", "--episodes=1", "--steps=20"
    with mock.patch("esm_sim.compiler.toolchain.FLAGS", ("-std=c++17",)):  # quick to build
        assert benchmark["main"]([f"{own_module}:task", *options]) == 0
    eager, compiled = re.findall(r"no fault, \w+: (.*)", capsys.readouterr().out)
    assert eager == compiled
