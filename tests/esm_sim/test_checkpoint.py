import json
from functools import partial
from pathlib import Path

import pytest
import safetensors
import torch

from esm_sim import storage
from esm_sim.checkpoint import Checkpoint, CheckpointError
from esm_sim.methods.registry import METHODS
from esm_sim.methods.source import SHIPPED
from esm_sim.rollout import roll_out
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks import TASK_NAMES, get_task

both = pytest.mark.parametrize("name", TASK_NAMES)


@both
def test_the_shipped_repair_beats_the_frozen_policy_on_a_small_budget(name):
    checkpoint, seeds = Checkpoint(name), episode_seeds(Split.VALIDATION, 99, range(100))
    frozen, repaired = (
        roll_out(get_task(name), partial(checkpoint.stream, method), seeds)
        for method in ("frozen", "esm")
    )
    assert frozen["is_success"].mean() > 0.5
    assert repaired["is_success"].sum() >= frozen["is_success"].sum()
    # Runs with any fault are common enough to compare in so few episodes; failures are not.
    faulty = [(~run["reached"] | (run["violations"] > 0)).sum() for run in (frozen, repaired)]
    assert faulty[1] < 0.7 * faulty[0]
    assert repaired["violations"].sum() < frozen["violations"].sum()
    assert repaired["budget"].sum() < 0.9 * repaired["steps"].sum()


@both
def test_the_shipped_backbone_is_as_documented_and_carries_a_repair_forward(name):
    checkpoint, envs = Checkpoint(name), get_task(name).make_envs(32)
    assert sum(w.numel() for w in checkpoint.model.parameters()) == pytest.approx(3.1e6, rel=0.05)
    frozen, repaired = (checkpoint.stream(m, batch_size=32) for m in ("frozen", "always-on"))
    observation, _ = envs.reset(seed=0)
    frozen.step(observation)
    assert frozen.state[0].square().mean(1).tolist() == pytest.approx([1] * 32, abs=1e-3)
    repaired.step(observation, envs.context())
    moved = repaired.report.displacement > 0
    assert torch.equal(repaired.state[1], frozen.state[1])  # only the latent is repaired
    difference = (repaired.predict(observation) - frozen.predict(observation)).abs().amax(1)
    assert moved.any() and (difference[moved] > 0).all() and (difference[~moved] == 0).all()


def test_the_shipped_files_are_small():
    files = [path for path in SHIPPED.rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) < 30e6


def test_every_version_of_every_format_has_a_fixture_that_opens():
    found = set()
    for path in (Path(__file__).parent / "fixtures").rglob("*.[js]*"):
        if path.suffix == ".json":
            record = storage.load_record(path, json.loads(path.read_text())["format"])
        else:
            with safetensors.safe_open(path, "pt") as file:
                kind = json.loads(file.metadata()["esm_sim"])["format"]
            record = storage.load_tensors(path, kind)[1]
        found.add((record["format"], record["version"]))
    newest = storage.VERSIONS
    assert found == {(kind, n + 1) for kind in newest for n in range(newest[kind])}


def test_format_version_1_opens_and_acts_as_it_did(old_checkpoint):
    checkpoint, envs = Checkpoint("navigation", old_checkpoint), get_task("navigation").make_envs(1)
    observation, _ = envs.reset(seed=0)
    actions = {m: checkpoint.stream(m).step(observation, envs.context()) for m in list(METHODS)[:6]}
    assert actions["frozen"][0].tolist() == pytest.approx([-0.15675, 0.31034], abs=1e-4)
    assert all(action.isfinite().all() for action in actions.values())


def test_the_second_formats_and_every_baseline_open_and_act(tuned_checkpoint):
    checkpoint, envs = (
        Checkpoint("navigation", tuned_checkpoint),
        get_task("navigation").make_envs(1),
    )
    observation, _ = envs.reset(seed=0)
    assert checkpoint.settings().metric == "gauss-newton"
    for method in set(METHODS) - {"ilqr"}:
        action = checkpoint.controller(method).step(observation, envs.context())
        assert action.shape == (1, 2) and action.isfinite().all() and action.any(), method


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("cem", {}, "it has no 'progress'"),
        ("cem", {"progress": "many"}, "is damaged"),
        ("cem", {"progress": -1}, "progress is out of range"),
        ("esm-escalating", {"loss": float("nan")}, "loss is nan"),
        ("esm-escalating", {"hard": 0}, "patience"),
    ],
)
def test_damaged_parameters_are_named(tuned_checkpoint, method, parameters, message):
    path = tuned_checkpoint / f"{method}.json"
    path.write_bytes(edited(parameters=parameters)(path.read_bytes()))
    with pytest.raises(CheckpointError, match=f"{method}.json.*{message}"):
        Checkpoint("navigation", tuned_checkpoint).controller(method)


def test_an_error_of_several_lines_is_printed_as_one(esm, tuned_checkpoint):
    (tuned_checkpoint / "static.safetensors").replace(tuned_checkpoint / "repair-head.safetensors")
    options = "--checkpoint", tuned_checkpoint, "--methods=repair-head"
    (line,) = esm("evaluate", "navigation", *options)[2].splitlines()
    assert "repair-head.safetensors is damaged" in line


def flip_last_byte(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def edited(**changes):
    return lambda data: json.dumps(json.loads(data) | changes).encode()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("backbone.safetensors", lambda data: data[: len(data) // 2], "is damaged"),
        ("backbone.safetensors", lambda data: b"", "is damaged"),
        ("backbone.safetensors", flip_last_byte, "checksum"),
        ("backbone.safetensors", None, "does not exist"),
        ("esm-gate.safetensors", flip_last_byte, "checksum"),
        ("esm-gate.safetensors", None, "esm train"),
        ("esm.json", lambda data: data[:40], "is damaged"),
        ("esm.json", lambda data: b"[]", "is damaged"),
        ("esm.json", edited(settings={"damping": 1}), "is damaged"),
        ("esm.json", edited(settings=3), "is damaged"),
        ("esm.json", edited(version=3), "upgrade"),
        ("esm.json", edited(format="gate"), "not a calibration"),
        ("esm.json", edited(backbone="0"), "another backbone"),
    ],
)
def test_a_damaged_file_is_named(old_checkpoint, file, damage, message):
    path = old_checkpoint / file
    if damage is None:
        path.unlink()
    else:
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CheckpointError, match=f"{file}.*{message}"):
        Checkpoint("navigation", old_checkpoint).stream()
