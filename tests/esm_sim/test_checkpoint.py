import json
from functools import partial
from pathlib import Path

import pytest
import safetensors
import torch

from esm_sim import storage
from esm_sim.checkpoint import Checkpoint, CheckpointError
from esm_sim.methods.source import SHIPPED
from esm_sim.rollout import roll_out
from esm_sim.seeds import starts_of
from esm_sim.tasks import TASK_NAMES, get_task

FIXTURES = Path(__file__).parent / "fixtures"
both = pytest.mark.parametrize("name", TASK_NAMES)


@both
def test_the_shipped_repair_beats_the_frozen_policy_on_a_small_budget(name):
    # The frozen policy seldom fails in the maze, so a margin shows only on many episodes.
    checkpoint, task = Checkpoint(name), get_task(name)
    seeds = starts_of(task.test_seeds, 60 if name == "navigation" else 12)
    frozen, repaired = (
        roll_out(task, partial(checkpoint.stream, method), seeds) for method in ("frozen", "esm")
    )
    assert frozen["is_success"].mean() > 0.5
    assert repaired["is_success"].mean() >= frozen["is_success"].mean() + 0.05
    assert repaired["violations"].sum() < 0.5 * frozen["violations"].sum()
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
    for path in FIXTURES.rglob("*.[js]*"):
        if path.suffix == ".json":
            record = storage.load_record(path, json.loads(path.read_text())["format"])
        else:
            with safetensors.safe_open(path, "pt") as file:
                kind = json.loads(file.metadata()["esm_sim"])["format"]
            record = storage.load_tensors(path, kind)[1]
        found.add((record["format"], record["version"]))
    newest = storage.VERSIONS
    assert found == {(kind, n + 1) for kind in newest for n in range(newest[kind])}


# Each method's mean action on a careless drive through eight mazes, from the release that wrote
# the folder.
ACTIONS = {
    "v1": {
        "frozen": [-0.09199, 0.19999],
        "euclidean": [-0.0492, 0.16976],
        "esm": [-0.05504, 0.16655],
        "always-on": [-0.02922, 0.1477],
        "euclidean-always-on": [-0.02831, 0.14623],
        "paper": [-0.08912, 0.19756],
    },
    "v2": {
        "frozen": [-0.09437, 0.18439],
        "euclidean": [-0.05169, 0.12681],
        "esm": [-0.05494, 0.14952],
        "always-on": [-0.05025, 0.14036],
        "euclidean-always-on": [-0.04291, 0.1149],
        "paper": [-0.09227, 0.18127],
        "sketch": [-0.03659, 0.13162],
        "static": [-0.07603, 0.13706],
        "diagonal-filter": [-0.04725, 0.1408],
        "repair-head": [-0.09128, 0.17883],
        "output-correction": [-0.06957, 0.17],
        "no-policy": [0.00823, -0.01848],
        "barrier-filter": [-0.05543, 0.08975],
        "mppi": [0.01621, 0.10145],
        "cem": [0.03257, 0.08063],
        "esm-escalating": [-0.04519, 0.1086],
        "transformer": [-0.08976, 0.1892],
        "ssm-attention": [-0.09437, 0.18438],
    },
}


@pytest.mark.parametrize("version", ACTIONS)
def test_every_method_of_an_old_checkpoint_acts_as_it_did(version):
    checkpoint = Checkpoint("navigation", FIXTURES / version)
    for method, expected in ACTIONS[version].items():
        envs, controller = (
            get_task("navigation").make_envs(8),
            checkpoint.controller(method, batch_size=8),
        )
        observation, actions = envs.reset(seed=0)[0], []
        for _ in range(40):
            actions.append(controller.step(observation, envs.context()).clamp(-1, 1))
            observation = envs.step(envs.context()["heading"])[0]
        # The samplers rank near ties, which another processor may round the other way.
        tolerance = 2e-2 if method in ("mppi", "cem", "esm-escalating") else 1e-4
        assert torch.cat(actions).mean(0).tolist() == pytest.approx(expected, abs=tolerance), method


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
        ("esm.json", edited(version=4), "upgrade"),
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
