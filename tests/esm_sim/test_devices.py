"""No GPU is needed: a second device is simulated, which refuses what CUDA refuses."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch._lazy import ts_backend
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from esm_sim import storage
from esm_sim.checkpoint import Checkpoint
from esm_sim.correction import Escalation, Gate, Objective, Rule, Statistics
from esm_sim.devices import choose_device
from esm_sim.policies import PolicyTask, Recurrent, calibrate
from esm_sim.repertoire import Repertoire
from esm_sim.tasks import get_task
from esm_sim.training import imitation
from esm_sim.training.imitation import Plan, train_backbone
from esm_sim.training.optimizer import Optimizer

aten = torch.ops.aten
# PyTorch's lazy backend lends its name only: by itself it returns some results on the CPU.
DEVICE = torch.device("lazy", 0)
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *call):
        raise AssertionError("a tensor outlived its device")

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a tensor on the device to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()


def each(function, value):
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(each(function, x) for x in value)
    return function(value) if isinstance(value, torch.Tensor) else value


class Device(TorchDispatchMode):
    """Computes on the CPU. As on CUDA, only copies, scalars and indices may cross over."""

    operations = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, places = kwargs or {}, []
        each(lambda tensor: places.append((tensor.is_cpu, tensor.ndim)), args)
        there, target = not all(is_cpu for is_cpu, _ in places), kwargs.get("device")
        if not (there or (target and target.type == DEVICE.type)):
            return operation(*args, **kwargs)
        if operation in INDEXING:
            places = [(tensor.is_cpu, tensor.ndim) for tensor in (args[0], *args[2:3])]
        if there and operation != aten.copy_.default:
            assert not any(is_cpu and ndim for is_cpu, ndim in places), f"{operation} mixes devices"
        self.operations += 1
        held = each(lambda x: x.held if isinstance(x, OnDevice) else x.cpu(), args)
        result = operation(*held, **kwargs | ({"device": torch.device("cpu")} if target else {}))
        if operation._schema.is_mutable:
            return args[0]
        if target and target.type == "cpu":
            return result
        return each(OnDevice, result)


@pytest.fixture(scope="module", autouse=True)
def backend():
    ts_backend.init()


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
        with pytest.raises((AssertionError, TypeError), match="device"):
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
    assert json.loads(esm(*command, "--device=lazy")[1]) == expected and device.operations


def test_latency_is_measured_on_the_cpu(esm, tuned_checkpoint, device):
    command = "evaluate", "navigation", "--checkpoint", tuned_checkpoint, "--device=lazy"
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
    monkeypatch.setattr(Repertoire, "gate", lambda *_: Gate(quantile=1.0))  # always open
    for pattern in ("static*", "repair-head*", "esm-escalating*"):
        for path in tuned_checkpoint.glob(pattern):
            path.unlink()
    methods = "--methods=static,repair-head,esm-escalating"
    status, _, errors = esm(
        "tune", "navigation", "-o", tuned_checkpoint, "--device=lazy", methods, "--episodes=2"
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
    offset, logs = torch.ones(4).to(DEVICE), [(torch.randn(2, 4), torch.randn(2, 4))] * 2
    objective = Objective.from_residuals(lambda output, target: output - target - offset)
    repair = calibrate(PolicyTask(model, objective, episodes=logs), episodes=1)
    assert repair.stream().step(logs[0][0][:1], logs[0][1][:1]).device == DEVICE
