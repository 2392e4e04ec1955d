import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch, capsys):
    def run(path, *arguments):
        monkeypatch.setattr(sys, "argv", [path, *arguments])
        runpy.run_path(str(ROOT / path), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_pipeline_finishes_a_checkpoint_and_evaluates_it(old_checkpoint):
    (gate := old_checkpoint / "euclidean-gate.safetensors").unlink()
    sizes = {
        "WIDTH": "4",
        "UPDATES": "2",
        "BATCH_SIZE": "16",
        "EPISODES": "2",
        "TRIAL_EPISODES": "1",
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [ROOT / "examples" / "esm_pipeline.sh", old_checkpoint]
    subprocess.run(command, env=os.environ | sizes | {"PATH": path}, check=True)
    assert gate.exists()
    assert list(json.loads((old_checkpoint / "results.json").read_text())) == ["frozen", "esm"]


def test_the_control_loop(script):
    assert re.fullmatch(
        r"frozen: .* 0 repairs\nesm: .* [1-9]\d* repairs\n",
        script("examples/esm_control_loop.py", "2"),
    )


def test_the_forecaster_gains_from_repair(script):
    output = script("examples/esm_forecaster.py", "40")
    frozen, repaired = map(float, re.findall(r"error (\S+)", output))
    assert repaired < 0.8 * frozen


def test_the_benchmark_measures_both_simulators():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "esm_simulators.py"))
    for env_id in benchmark["TARGETS"]:
        assert benchmark["steps_per_second"](env_id, 2, 1)[0] > 0


@pytest.mark.parametrize("page", ["esm.md", "esm-correction.md", "esm-environments.md"])
def test_the_python_in_the_docs_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    assert blocks
    for block in blocks:
        exec(block, dict.fromkeys(["loss", "weight", "gradient"], print))
