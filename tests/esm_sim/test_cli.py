import json
import subprocess
import sys

import filelock
import pytest
from PIL import Image

from esm_sim.demo import require_no_pictures

TINY = ["--width=4", "--updates=2", "--batch-size=16", "--validation-episodes=2"]
TINY += ["--calibration-episodes=1"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "esm_sim", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "evaluate" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "gymnasium" in imported and not imported & {"torch", "numba", "matplotlib", "ray"}


def test_evaluate_prints_repeatable_json_with_intervals_and_latency(esm):
    arguments = ["evaluate", "torsion", "--seeds=1,4", "--episodes=3", "--json"]
    status, output, _ = esm(*arguments, "--latency-steps=5")
    results = json.loads(output)
    assert status == 0 and list(results) == ["frozen", "euclidean", "esm", "always-on"]
    assert results["frozen"]["mean_k"] == 0 and results["always-on"]["mean_k"] == 3
    for result in results.values():
        assert result["episodes"] == 6 and 0 < result["p50_ms"] <= result["p99_ms"]
        for key in ("success", "violations_per_1000", "shape_error", "energy_decrease"):
            low, high = result["intervals"][key]
            assert low - 1e-9 <= result[key] <= high + 1e-9
    alone = json.loads(esm(*arguments, "--methods=esm", "--latency-steps=0")[1])
    assert alone["esm"]["shape_error"] == results["esm"]["shape_error"]


def test_a_policy_that_never_succeeds_still_gets_a_table_and_valid_json(esm, old_checkpoint):
    arguments = ["evaluate", "navigation", "--checkpoint", old_checkpoint, "--methods=frozen"]
    arguments += ["--episodes=1", "--seeds=3", "--latency-steps=2"]
    assert "p50/p90/p99" in esm(*arguments)[1]
    assert json.loads(esm(*arguments, "--json")[1])["frozen"]["steps"] is None


def test_the_demo_draws_both_tasks(esm, tmp_path, monkeypatch, end_episodes_at):
    monkeypatch.chdir(tmp_path)
    end_episodes_at(10)
    status, output, _ = esm("demo", "--episodes=4")
    assert status == 0 and output.count("esm minus frozen") == 2
    for name in ("navigation", "torsion"):
        with Image.open(tmp_path / "esm-demo" / f"{name}.gif") as animation:
            assert animation.n_frames == 6
        with Image.open(tmp_path / "esm-demo" / f"{name}.png") as picture:
            assert len(picture.getcolors(2**24)) > 100
    require_no_pictures(folder := (tmp_path / "esm-demo").rename(tmp_path / "pictures"))
    (folder / "torsion.png").write_bytes(b"mine")
    assert "torsion.png exists" in esm("demo", "-o", folder)[2]


def test_train_tunes_both_methods_alike_and_repeats_what_changed(esm, tmp_path, short_episodes):
    command = ["train", "torsion", "-o", tmp_path, *TINY, "--calibration-episodes=4"]
    assert esm(*command)[0] == 0
    for method in ("esm", "euclidean"):
        record = json.loads((tmp_path / f"{method}.json").read_text())
        tried = [trial["settings"] for trial in record["trials"]]
        assert len(tried) == 12 and record["settings"] in tried[-3:]
    before = contents(tmp_path)
    assert esm(*command)[0] == 0 and contents(tmp_path) == before

    (tmp_path / "training.safetensors").unlink()
    assert esm(*command, "--mean-budget=0.1")[0] == 0
    changed = {name for name, data in contents(tmp_path).items() if data != before[name]}
    assert changed == {"esm-gate.safetensors", "euclidean-gate.safetensors"}
    assert contents(tmp_path / "replaced-1") == {name: before[name] for name in changed}
    options = "--checkpoint", tmp_path, "--episodes=2", "--latency-steps=2"
    assert esm("evaluate", "torsion", *options)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate maze", "unknown task 'maze': choose from navigation, torsion"),
        ("evaluate torsion --methods esm,best", "unknown method 'best'"),
        ("evaluate torsion --seeds 3,3", "twice"),
        ("evaluate torsion --seeds 3,x", "--seeds"),
        ("evaluate torsion --episodes 0", "--episodes"),
        ("evaluate torsion --checkpoint nowhere", "nowhere is not a folder"),
        ("evaluate torsion --checkpoint .", "trained for navigation, not torsion"),
        ("train torsion -o .", "belongs to a run with task navigation"),
        ("train navigation -o .", "belongs to a run with updates 2"),
        ("train navigation -o esm.json", "esm.json exists and is not a folder"),
        ("train navigation -o . --mean-budget nan", "--mean-budget"),
        ("evaluate torsion --methods cem", "'cem' is for navigation only"),
        ("evaluate torsion --methods transformer", "esm tune torsion"),
        ("evaluate navigation --checkpoint . --methods mppi", "mppi.json does not exist"),
        ("evaluate torsion --scenario crowded", "has rough, knot, miscalibrated"),
        ("evaluate torsion --report .", "--report"),
        ("evaluate torsion --report esm.json/page.html", "--report"),
        ("evaluate torsion --ablations .", "needs --report"),
        ("evaluate torsion --report x.html --ablations .", "torsion-ablations.json does not exist"),
        ("evaluate no_such_module:task", "No module named 'no_such_module'"),
        ("evaluate json:nothing", "no attribute 'nothing'"),
        ("bench pathlib:Path", "must return a PolicyTask"),
        ("bench a/b:task", "package.module:factory"),
        ("bench torsion --rate 0", "--rate"),
        ("train torsion-mujoco -o .", "runs the checkpoint of torsion"),
        ("tune torsion -o .", "trained for navigation"),
        ("tune navigation -o . --methods esm", "needs no tuning"),
        ("ablate -o . --checkpoint .", "one task"),
        ("ablate navigation -o . --checkpoint .", "esm tune"),
        ("evaluate torsion --device cuda:99", "cuda:99 is not available"),
        ("train torsion -o new --device meta", "meta is not available"),
        ("ablate -o new --device gpu", "expected auto, cpu, cuda"),
        ("tune torsion -o new --device cuda --ray-address local", "on the CPU only"),
        ("evaluate torsion --ray-address auto", "expected local or HOST:PORT"),
        ("evaluate torsion --ray-address=", "expected local or HOST:PORT"),
        ("ablate -o new --ray-address ray://127.0.0.1:1", "expected local or HOST:PORT"),
        ("demo -o esm.json", "esm.json"),
        ("evaluate torsion --report esm.json", "esm.json exists and is not an earlier report"),
        ("export navigation -o esm.json", "esm.json exists and is not a folder"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(esm, old_checkpoint, monkeypatch, arguments, message):
    monkeypatch.chdir(old_checkpoint)
    before = contents(old_checkpoint)
    status, output, errors = esm(*arguments.split())
    assert status != 0 and not output and message in errors.splitlines()[-1]
    assert contents(old_checkpoint) == before


def test_two_runs_cannot_share_a_folder(esm, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"):
        status, _, errors = esm("train", "navigation", "-o", tmp_path, *TINY)
    assert status == 1 and "another `esm train`" in errors


def test_bench_times_both_paths_paced_and_not(esm):
    results = json.loads(esm("bench", "navigation", "--steps=8", "--rate=100", "--json")[1])
    assert list(results) == ["frozen", "esm", "esm-deadline", "frozen-eager", "esm-eager"]
    for result in results.values():
        for times in (result, result["paced"]):
            assert 0 < times["p50_ms"] <= times["p90_ms"] <= times["p99_ms"] <= times["max_ms"]
        assert 0 <= result["paced"]["missed"] <= 8 and 12 < result["weights_mb"] < 13
    ratio = results["esm"]["mean_ms"] / results["frozen"]["mean_ms"]
    assert results["esm"]["mean_over_frozen"] == pytest.approx(ratio)
    assert "At 500 Hz" in esm("bench", "torsion", "--steps=2", "--rate=500", "--methods=mppi")[1]


def test_a_shipped_task_is_exported(esm, tuned_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("esm_sim.compiler.toolchain.FLAGS", ("-std=c++17",))  # quick to build
    assert esm("export", "navigation", "--checkpoint", tuned_checkpoint, "-o", tmp_path)[0] == 0
    arrays = json.loads((tmp_path / "manifest.json").read_text())["arrays"]
    assert arrays["output"]["shape"] == [1, 2] and "context.walls" in arrays
