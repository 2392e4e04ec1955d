import json
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from esm_sim.evaluation import tuning
from esm_sim.methods import search_spaces
from esm_sim.methods.planners import barriers
from esm_sim.methods.registry import ATTENTION, TUNED_METHODS
from esm_sim.methods.source import CheckpointSource
from esm_sim.models import BackboneConfig
from esm_sim.models.attention import WINDOW, WindowedTransformer
from esm_sim.rollout import roll_out
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks import TASK_NAMES, get_task

SEEDS = episode_seeds(Split.VALIDATION, 99, range(24))


@pytest.mark.parametrize("name", TASK_NAMES)
def test_every_shipped_baseline_has_fewer_violations_than_the_frozen_policy(name, end_episodes_at):
    if name == "torsion":  # in the maze, most contacts come later
        end_episodes_at(40)
    source = CheckpointSource(get_task(name))
    frozen = roll_out(source.task, partial(source.controller, "frozen"), SEEDS)
    worst = np.argsort(-frozen["violations"])[:3]
    methods = [method for method in source.available() if method in TUNED_METHODS]
    assert len(methods) == 10
    for method in methods:
        run = roll_out(source.task, partial(source.controller, method), [SEEDS[n] for n in worst])
        assert run["violations"].sum() < frozen["violations"][worst].sum(), method


@pytest.mark.parametrize(("name", "method"), [("navigation", "mppi"), ("torsion", "ilqr")])
def test_a_planners_episode_does_not_depend_on_its_batch(name, method):
    source = CheckpointSource(get_task(name))
    whole, last = (
        roll_out(source.task, partial(source.controller, method), s)
        for s in (SEEDS[:3], SEEDS[2:3])
    )
    assert whole["return"][2] == pytest.approx(last["return"][0], abs=1e-9)


def test_every_baseline_gets_twelve_trials_and_the_best_is_kept():
    spaces = [entry.space for own in search_spaces.PLANNERS.values() for entry in own.values()]
    for space in (*spaces, search_spaces.FILTER_SPACE, search_spaces.HEAD_SPACE):
        best, trials = tuning.search(space, lambda p: {"score": sum(p.values()), "mean_k": 0})
        assert len(trials) == 12 and best == {name: max(tried) for name, tried in space.items()}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_safety_filter_projects_onto_its_constraints(seed):
    random = np.random.default_rng(seed)
    root, start, normal = random.normal(size=(5, 5)), random.normal(size=5), random.normal(size=5)
    x, weight = start.copy(), root @ root.T
    barriers.project(
        x, weight, np.array([normal, -normal]), np.array([1.0, -50]), np.full(2, 1e-12)
    )
    direction = np.linalg.solve(weight + np.eye(5), normal)
    expected = start + max(0, 1 - normal @ start) / (normal @ direction) * direction
    np.testing.assert_allclose(x, expected, atol=1e-6)


def test_one_layer_of_attention_sees_exactly_its_window():
    torch.manual_seed(0)
    model = WindowedTransformer(BackboneConfig(3, 2, width=8, blocks=1)).double()
    torch.nn.init.normal_(model.blocks[0].merge.weight)
    torch.nn.init.zeros_(model.blocks[0].by_age)
    observations = torch.randn(WINDOW + 1, 1, 3).double().repeat(1, 2, 1)
    observations[0, 1] += 1
    state, same = model.initial_state(2), []
    for observation in observations:
        latent, rest = model.propose(state, observation)
        state = model.commit(latent, rest)
        same.append(torch.allclose(*latent, rtol=0, atol=1e-12))
    assert same == [False] * WINDOW + [True]


def test_tune_adds_every_method_to_an_old_checkpoint_and_resumes(
    esm, old_checkpoint, short_episodes
):
    before = {path.name: path.read_bytes() for path in old_checkpoint.iterdir()}
    (old_checkpoint / "esm-gate.safetensors").unlink()
    train = "--width=4 --updates=2 --batch-size=16 --validation-episodes=2 --calibration-episodes=1"
    assert esm("train", "navigation", "-o", old_checkpoint, *train.split())[0] == 0
    assert (old_checkpoint / "esm.json").read_bytes() == before["esm.json"]
    command = "tune", "navigation", "-o", old_checkpoint, "--methods=all", "--episodes=3"
    assert esm(*command)[0] == 0
    times = {path: path.stat().st_mtime_ns for path in old_checkpoint.rglob("*.[js]*")}
    assert esm(*command)[0] == 0 and all(path.stat().st_mtime_ns == t for path, t in times.items())
    options = ["--methods=all", "--episodes=1", "--seeds=3", "--latency-steps=1", "--json"]
    results = json.loads(esm("evaluate", "navigation", "--checkpoint", old_checkpoint, *options)[1])
    assert {*ATTENTION, "cem", "static", "esm-escalating"} <= results.keys()
