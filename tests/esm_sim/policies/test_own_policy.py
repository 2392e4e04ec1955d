import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from esm_sim.checkpoint import CheckpointError
from esm_sim.correction import Objective, Settings, Stream
from esm_sim.policies import CalibrationWarning, PolicyTask, Recurrent, Repair, calibrate

SETTINGS = Settings(damping=1e-3, step_radius=9, total_radius=9, euclidean_radius=9)
TRACK = Objective.from_residuals(lambda output, target: output - target)


def wrapped(kind, readout=False, **options):
    """A stock layer, with its state as a tensor, a tuple or a dict."""
    torch.manual_seed(0)
    layer = {"gru": nn.GRU(3, 8, 2), "lstm": nn.LSTM(3, 8, 2), "dict": nn.LSTMCell(3, 8)}[
        kind
    ].eval()
    head = nn.Linear(8, 2)

    def initial(size):
        zeros = torch.zeros(2, size, 8)
        cell = {"h": zeros[0], "c": zeros[1], "age": torch.zeros(size, dtype=torch.int64)}
        return {"gru": zeros, "lstm": (zeros, zeros), "dict": cell}[kind]

    def read(state):
        return head(state["h"] if kind == "dict" else (state[0] if kind == "lstm" else state)[-1])

    def step(observation, state):
        if kind == "dict":
            h, c = layer(observation, (state["h"], state["c"]))
            state = {"age": state["age"] + 1, "c": c, "h": h}
        else:
            state = layer(observation[None], state)[1]
        return read(state), state

    return Recurrent(step, initial, readout=read if readout else None, **options), step, initial


@pytest.mark.parametrize("metric", ["gauss-newton", "sketch"])
@pytest.mark.parametrize("readout", [False, True])
@pytest.mark.parametrize("kind", ["gru", "lstm", "dict"])
@torch.no_grad()
def test_stock_layers_run_frozen_bit_for_bit_and_are_repaired(kind, readout, metric):
    model, step, initial = wrapped(kind, readout)
    frozen, repaired = (
        Stream(model, TRACK, replace(SETTINGS, metric=metric), k, batch_size=2) for k in (0, 3)
    )
    state, target = initial(2), torch.full((2, 2), 0.1)
    for observation in torch.randn(3, 2, 3):
        output, state = step(observation, state)
        assert torch.equal(frozen.step(observation), output)
        assert (repaired.step(observation, target) - target).norm() < 0.3 * (output - target).norm()
    assert not torch.allclose(repaired.predict(observation), frozen.predict(observation))
    assert torch.backends.mkldnn.enabled


def test_only_the_chosen_part_of_the_state_is_repaired():
    model = wrapped("lstm", True, repair=lambda state: state[0])[0]
    assert model.propose(model.initial_state(5), torch.zeros(5, 3))[0].shape == (5, 16)


def test_a_vector_environment_resets_each_finished_episode():
    model = wrapped("lstm")[0]
    envs = gymnasium.vector.SyncVectorEnv(
        [
            lambda steps=steps: gymnasium.make("Pendulum-v1", max_episode_steps=steps)
            for steps in (2, 9)
        ]
    )
    batch, single = (Stream(model, TRACK, SETTINGS, 2, batch_size=size) for size in (2, 1))
    observation, ended = envs.reset(seed=0)[0], np.zeros(2, bool)
    for step in range(7):
        output = batch.step(observation, observation[:, :2] / 9)
        if step % 3 == 0:  # the first copy has just started again
            single.reset()
            assert_close(
                output[:1], single.step(observation[:1], observation[:1, :2] / 9), atol=1e-3, rtol=0
            )
        observation, _, terminated, truncated, _ = envs.step(output[:, :1].numpy())
        batch.reset(ended)  # that step only reset them
        ended = terminated | truncated


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, t: t.square().sum(1), "the loss does not depend on the output"),
        (lambda y, t: (y.detach() - t).square().sum(1), "the loss is not differentiable"),
        (lambda y, t: (y > t).sum(1).float(), "the loss is not differentiable"),
        (lambda y, t: y.argmax(1), "the loss is not differentiable"),
        (lambda y, t: torch.tensor(np.square(y.numpy()).sum(1)), "the loss is not differentiable"),
        (lambda y, t: (y - t).square().sum(), "must be a tensor of shape"),
        (lambda y, t: y.sum(1) * torch.nan, "not finite"),
    ],
)
def test_a_useless_loss_is_refused_at_set_up(loss, message):
    with pytest.raises(ValueError, match=message):
        Stream(
            wrapped("gru")[0],
            Objective(loss),
            SETTINGS,
            example=(torch.ones(1, 3), torch.ones(1, 2)),
        )


def test_a_hinge_that_is_flat_at_the_example_passes_and_any_smooth_loss_has_a_weight():
    model, example = wrapped("gru", True)[0], (torch.ones(1, 3), torch.ones(1, 2))
    Stream(model, Objective(lambda y, _: (y - 30).relu().sum(1)), SETTINGS, example=example)
    smooth = Objective.from_loss(lambda y, t: 100 * (y - t).cosh().sum(1) - 200)
    stream = Stream(
        model, smooth, replace(SETTINGS, step_radius=99, total_radius=99), example=example
    )
    assert_close(stream.step(*example), example[1], atol=0.01, rtol=0)


def test_mistakes_in_wrapping_are_named():
    def zeros(size):
        return torch.zeros(size, 2)

    def run(step):
        Stream(Recurrent(step, zeros), TRACK, SETTINGS, example=(zeros(1), zeros(1)))

    model = wrapped("gru")[0]
    for message, mistake in {
        "does not depend on the state": lambda: run(lambda x, h: (x, h)),
        "output is not differentiable": lambda: run(lambda x, h: (h.detach(), h)),
        "is random": lambda: run(lambda x, h: (h + torch.rand(2), h)),
        "step must return": lambda: run(lambda x, h: h),
        "one axis of that size": lambda: Recurrent(print, lambda size: zeros(1)),
        "repair must pick": lambda: Recurrent(print, zeros, repair=lambda state: state[0]),
        "wrap the GRU in Recurrent": lambda: PolicyTask(nn.GRU(1, 1), TRACK, env="Pendulum-v1"),
        "either env or episodes": lambda: PolicyTask(model, TRACK),
        "cannot make env": lambda: calibrate(PolicyTask(model, TRACK, env="Nowhere-v0")),
        r"episodes\[0\]": lambda: calibrate(
            PolicyTask(model, TRACK, episodes=[(zeros(3), zeros(4))])
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            mistake()


def test_a_repair_from_logs_saves_loads_and_knows_its_policy(tmp_path):
    model = wrapped("gru", True)[0]
    logs = [(torch.randn(steps, 3), torch.rand(1, 2).repeat(steps, 1)) for steps in (4, 6, 5, 6)]
    with pytest.warns(CalibrationWarning, match="closed-loop safety is untested"):
        task = PolicyTask(model, TRACK, episodes=logs, post_observation=True)
        repair = calibrate(task, mean_budget=2)
    repair.save(tmp_path)
    errors = []
    for stream in (
        repair.stream(),
        Repair.load(tmp_path, model, TRACK).stream(),
        Stream(model, TRACK, SETTINGS, 0),
    ):
        errors.append(0.0)
        for observation, target in zip(*logs[1], strict=True):
            errors[-1] += float(TRACK.loss(stream.predict(observation[None]), target[None]))
            stream.observe(target[None])
    assert errors[0] == errors[1] < 0.8 * errors[2]
    with pytest.raises(CheckpointError, match="another backbone"):
        Repair.load(tmp_path, wrapped("lstm", True)[0], TRACK)


def test_the_command_line_takes_a_factory(esm, tmp_path, own_module, brief_search):
    sizes = "--calibration-episodes=2", "--mean-budget=3"
    assert esm("train", "my_pendulum:task", "-o", "mine", *sizes)[0] == 0
    task = "my_pendulum:task", "--checkpoint=mine", "--json"
    options = "--episodes=2", "--latency-steps=2", "--report=page.html"
    results = json.loads(esm("evaluate", *task, *options)[1])
    assert results["always-on"]["return"] != results["frozen"]["return"] < 0
    assert "Checklist" in (tmp_path / "page.html").read_text()
    assert json.loads(esm("bench", *task, "--steps=3")[1])["esm"]["p99_ms"] > 0
    assert "has the methods" in esm("evaluate", *task, "--methods=cem")[2]
    (tmp_path / "my_mistake.py").write_text(
        (tmp_path / f"{own_module}.py").read_text().replace("GRUCell(3", "GRUCell(4")
    )
    status, _, errors = esm("bench", "my_mistake:task")
    assert status == 1 and "RuntimeError" in errors and "my_mistake.py, line 9" in errors
