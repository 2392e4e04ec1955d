"""Everything that `--device` moves, on a second device."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from second_device import DEVICE, Device
from torch.testing import assert_close
from torch.utils._python_dispatch import _disable_current_modes

from esm_sim import storage
from esm_sim.checkpoint import Checkpoint
from esm_sim.correction import Escalation, Gate, Objective, Rule, Statistics
from esm_sim.devices import choose_device
from esm_sim.methods.source import CheckpointSource
from esm_sim.policies import PolicyTask, Recurrent, calibrate
from esm_sim.tasks import get_task
from esm_sim.training import imitation
from esm_sim.training.imitation import Plan, train_backbone
from esm_sim.training.optimizer import Optimizer

THERE = f"--device={DEVICE.type}"


@pytest.fixture
def device(monkeypatch, end_episodes_at):
    end_episodes_at(2)
    load = storage.load_tensors

    def load_plainly(*arguments):
        with _disable_current_modes():  # safetensors fails under any mode
            return load(*arguments)

    monkeypatch.setattr(storage, "load_tensors", load_plainly)
    with Device() as mode:
        yield mode


def test_the_device_refuses_what_cuda_does(device):
    there, here = torch.ones(2).to(DEVICE), torch.ones(2)
    for mistake in (lambda: there + here, lambda: here[there > 0], lambda: np.asarray(there)):
        with pytest.raises((AssertionError, RuntimeError, TypeError), match="device"):
            mistake()
    assert there[here > 0].tolist() == [1, 1]


def test_auto_takes_cuda_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert choose_device("auto").type == "cuda"


def test_every_method_evaluates_as_on_the_cpu(esm, tuned_checkpoint, device):
    command = "evaluate", "navigation", "--checkpoint", tuned_checkpoint, "--methods=all", "--json"
    command += "--seeds=3", "--episodes=2", "--latency-steps=0", "--eager"
    with _disable_current_modes():
        expected = json.loads(esm(*command, "--device=cpu")[1])
    assert len(expected) == 18
    assert json.loads(esm(*command, THERE)[1]) == expected and device.operations


def test_latency_is_measured_on_the_cpu(esm, tuned_checkpoint, device):
    command = "evaluate", "navigation", "--checkpoint", tuned_checkpoint, THERE
    command += "--methods=frozen", "--seeds=3", "--episodes=2"
    assert esm(*command, "--latency-steps=0")[0] == 0
    untimed = device.operations
    assert "Mean ms" in esm(*command, "--latency-steps=2")[1] and device.operations == 2 * untimed


def test_training_resumes_on_another_device_with_the_same_result(tmp_path, device, monkeypatch):
    plan, step = Plan(2, 2, width=4, validation_episodes=1, validate_every=1), Optimizer.step
    monkeypatch.setattr(imitation, "_LEARNERS", 1)
    stops = iter([True, False] * 2)

    def interrupted(optimizer, rate, update):
        step(optimizer, rate, 10)  # the update that rotates the basis
        if update == 2 and next(stops):
            raise KeyboardInterrupt

    monkeypatch.setattr(Optimizer, "step", interrupted)
    for name, second in (("moved", DEVICE), ("stayed", torch.device("cpu"))):
        with _disable_current_modes(), pytest.raises(KeyboardInterrupt):
            train_backbone(get_task("torsion"), tmp_path / name, plan)
        with _disable_current_modes() if name == "stayed" else nullcontext():
            train_backbone(get_task("torsion"), tmp_path / name, plan, second)
    states = (
        storage.load_tensors(path, "training state")[0] for path in tmp_path.glob("*/training.*")
    )
    moved, stayed = ({k: v for k, v in state.items() if "covariance" in k} for state in states)
    assert_close(moved, stayed, rtol=1e-3, atol=1e-6)  # of the gradients of both updates
    assert device.operations


def test_what_the_device_tunes_opens_on_the_cpu(
    esm, tuned_checkpoint, device, brief_search, monkeypatch
):
    monkeypatch.setattr(CheckpointSource, "gate", lambda *_: Gate(quantile=1.0))  # always open
    for pattern in ("static*", "repair-head*", "esm-escalating*"):
        for path in tuned_checkpoint.glob(pattern):
            path.unlink()
    methods = "--methods=static,repair-head,esm-escalating"
    status, _, errors = esm(
        "tune", "navigation", "-o", tuned_checkpoint, THERE, methods, "--episodes=2"
    )
    assert status == 0 and (used := device.operations), errors
    options = "--episodes=1", "--seeds=2", "--latency-steps=0", methods, "--device=cpu"
    assert esm("evaluate", "navigation", "--checkpoint", tuned_checkpoint, *options)[0] == 0
    assert device.operations == used


def test_a_stream_follows_its_model(toy, device):
    outputs, rules = [], {"hard": Rule.hard(1)}
    for place in ("cpu", DEVICE):
        model, statistics = toy(), Statistics()
        stream = model.to(place).stream(
            2, 3, Objective.from_loss(lambda y, t: (y - t).cosh().sum(1))
        )
        guarded = Escalation(stream, lambda observation, context, usual: 2 * usual, rules)
        assert stream.report.budget.device == torch.device(place)
        (observation, target), *_ = model.data(1, 3)
        guarded.step(observation, target.numpy())
        guarded.reset(torch.tensor([True, False, False]).to(place), [4, 5, 6])
        guarded.keep(torch.tensor([True, True, False]).to(place))
        outputs.append(guarded.step(observation[:2], target[:2]))
        statistics.add(stream.report)
        assert outputs[-1].device == torch.device(place) and statistics.summary().condition > 1
    assert_close(outputs[0], outputs[1].cpu())


def test_a_checkpoints_streams_follow_its_model(old_checkpoint, device):
    checkpoint = Checkpoint("navigation", old_checkpoint)
    checkpoint.model.to(DEVICE)
    assert checkpoint.stream("frozen").step(np.zeros((1, 24))).device == DEVICE


def test_a_policy_of_ones_own_is_calibrated_where_it_is(device, brief_search):
    torch.manual_seed(0)
    cell = torch.nn.Linear(4, 4).to(DEVICE)
    model = Recurrent(lambda x, h: (cell(x + h),) * 2, lambda size: torch.zeros(size, 4))
    offset = torch.ones(4).to(DEVICE)
    logs = [(torch.randn(4, 4), torch.randn(4, 4)) for _ in range(24)]
    objective = Objective.from_residuals(lambda output, target: output - target - offset)
    repair = calibrate(PolicyTask(model, objective, episodes=logs))
    assert repair.stream().step(logs[0][0][:1], logs[0][1][:1]).device == DEVICE
