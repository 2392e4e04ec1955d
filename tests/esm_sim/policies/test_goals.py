import json
import sys
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

from esm_sim.checkpoint import CheckpointError
from esm_sim.correction import Objective, Settings, Stream
from esm_sim.policies import (
    CalibrationError,
    CalibrationWarning,
    Deployed,
    Goal,
    Metric,
    PolicyTask,
    Recurrent,
    Repair,
    calibrate,
    goal_search,
)

TRACKING = Goal("speed", equals="command")


class Belt(gymnasium.Env):
    """Its speed follows the push, less the drag. The policy sees only the command."""

    observation_space = action_space = gymnasium.spaces.Box(-9, 9, (2,))

    def __init__(self, drag=0.0, steps=30, noise=0.02, every=1, delay=0, breaks_at=99.0):
        self.drag, self.length, self.noise = drag, steps, noise
        self.every, self.delay, self.breaks_at = every, delay, breaks_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.command, self.speeds = self.np_random.uniform(0.5, 1, 2), [np.zeros(2)]
        return np.float32(self.command), {}

    def step(self, push):
        self.speeds.append(speed := (self.speeds[-1] + push - self.drag) / 2)
        steps = len(self.speeds) - 1
        info = {"command": self.command, "miss": np.linalg.norm(speed - self.command)}
        info |= {"effort": float(push @ push), "broke": abs(push).max() > self.breaks_at}
        reading = self.speeds[max(steps - self.delay, 0)] + self.np_random.normal(0, self.noise, 2)
        info |= {"speed": reading} if steps % self.every == 0 else {}
        return np.float32(self.command), -info["miss"], info["broke"], steps == self.length, info


def policy():
    def step(command, state):
        state = {"push": (state["push"] + command) / 2, "unused": state["unused"]}
        return state["push"], state

    return Recurrent(
        step, lambda size: {"push": torch.zeros(size, 2), "unused": torch.zeros(size, 1)}
    )


def task(objective=TRACKING, model=None, options=None, **belt):
    scenarios = {"drag": partial(Belt, drag=0.3, **belt)}
    options = {"metrics": ["miss", "effort", Metric("broke", over="any")], **(options or {})}
    env = partial(Belt, **belt)
    return PolicyTask(model or policy(), objective, env=env, scenarios=scenarios, **options)


def run(stream, env, change=lambda step, readings: readings):
    """Each step's true speed, push and offset."""
    observation, info = env.reset(seed=5)
    stream.reset()
    pushes, offsets = [], []
    for step in range(env.length):
        readings = {name: info.get(name, np.full(2, np.nan))[None] for name in ("speed", "command")}
        pushes.append(stream.step(observation[None], change(step, readings))[0].numpy())
        offsets.append(float(stream.report.displacement))
        observation, _, _, _, info = env.step(pushes[-1])
    return np.array(env.speeds[1:]), np.array(pushes), np.array(offsets)


def frozen(model):
    return Stream(model, Objective(lambda y, _: y.sum(1)), Settings.paper(), 0)


@pytest.fixture
def few_trials(monkeypatch):
    monkeypatch.setattr(goal_search, "_MOST_TRIALS", 1)


@pytest.fixture(scope="module")
def repair():
    """Calibrated with no scenario, so it has never met drag."""
    return calibrate(task(), episodes=6)


def test_a_goal_removes_a_fault_that_calibration_never_saw(repair):
    env = Belt(drag=0.1, steps=80)
    misses = [
        abs(run(s, env)[0][-20:] - env.command).mean() for s in (frozen(policy()), repair.stream())
    ]
    assert misses[0] == pytest.approx(0.1, abs=1e-3) and misses[1] < 0.02
    assert min(repair.record["fit"]) > 0.95 and repair.record["site"] != "state.unused"
    scenarios = {row["scenario"] for row in repair.record["test"]}
    assert scenarios == {"no fault", "observation bias", "output bias", "all"}


@pytest.mark.parametrize("later", ["exact", "missing", "none", "infinite"])
def test_with_no_error_the_repair_fades_and_the_policy_is_the_frozen_one(repair, later):
    def change(step, readings):
        fillers = {"missing": np.full((1, 2), np.nan), "infinite": np.full((1, 2), np.inf)}
        fillers |= {"exact": readings["command"], "none": None}
        return readings if step < 20 else readings | {"speed": fillers[later]}

    env = Belt(drag=0.1, steps=250)
    _, pushes, offsets = run(repair.stream(), env, change)
    assert offsets[19] > 0 and not offsets[-30:].any()
    np.testing.assert_allclose(pushes[-1], run(frozen(policy()), env)[1][-1], atol=1e-6)


def test_a_closed_gate_is_the_frozen_policy_bit_for_bit(repair):
    env = Belt()
    pushes = run(repair.stream(), env, lambda _, read: read | {"speed": read["command"]})[1]
    assert np.array_equal(pushes, run(frozen(policy()), env)[1])


def test_the_offset_keeps_its_cap_and_the_integral_does_not_wind_up(repair):
    def jammed(step, readings):
        return readings | {"speed": np.full((1, 2), -1e9)} if step < 200 else readings

    env = Belt(steps=280)
    speeds, _, offsets = run(repair.stream(), env, jammed)
    assert (
        0.99 * repair.settings.euclidean_radius < offsets.max() <= repair.settings.euclidean_radius
    )
    assert abs(speeds[-10:] - env.command).max() < 0.05


def test_episodes_of_a_batch_are_independent_and_reset_clears_the_integral(repair):
    batch, single = repair.stream(batch_size=2), repair.stream()
    command = np.float32([[1, 1], [0.5, 0.7]])
    for step in range(8):
        if step == 4:
            batch.reset([False, True])
            single.reset()
        both = batch.step(command, {"speed": command - [[np.nan], [0.1]], "command": command})
        one = single.step(command[1:], {"speed": command[1:] - 0.1, "command": command[1:]})
        torch.testing.assert_close(both[1:], one)
    assert batch.report.budget.tolist() == [0, 1]
    for context, message in (({"sped": command}, "'speed'"), ({"speed": command[:, 0]}, "shape")):
        with pytest.raises(ValueError, match=message):
            batch.step(command, context | {"command": command})


def test_a_saved_repair_acts_alike_and_knows_its_goals(repair, tmp_path):
    repair.save(tmp_path)
    loaded, env = Repair.load(tmp_path, policy(), TRACKING), Belt(drag=0.1)
    assert np.array_equal(run(loaded.stream(), env)[1], run(repair.stream(), env)[1])
    assert loaded.record["test"] == repair.record["test"]
    for other in (Goal("speed", at_most="command"), Objective(lambda y, _: y.sum(1))):
        with pytest.raises(CheckpointError, match="calibrated for"):
            Repair.load(tmp_path, policy(), other)


def test_readings_may_be_noisy_late_and_sparse(capsys):
    sensor = {"noise": 0.1, "every": 3, "delay": 2, "steps": 60}
    own = task(options={"score": "miss"}, **sensor)
    repair = calibrate(own, episodes=6, scenarios=["drag"], sites=["state.push"])
    env = Belt(drag=0.2, **sensor)
    assert abs(run(repair.stream(), env)[0][-20:] - env.command).mean() < 0.1
    printed = capsys.readouterr().err
    assert "Frozen  Repaired" in printed and "R²" in printed and "\ndrag " in printed


def test_a_limit_binds_only_where_it_is_broken_even_with_no_recurrent_state():
    layers = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
    for layer in layers[::2]:
        layer.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    own = task(Goal("speed", at_most=[0.6, 2.0]), Deployed(layers), noise=0.0)
    repair = calibrate(own, episodes=16, scenarios=["drag"], sites=["state.layer_1"])
    speeds = run(repair.stream(), env := Belt(steps=80, noise=0.0))[0]
    assert env.command[0] > 0.8 and 0.5 < speeds[-20:, 0].mean() < 0.62
    assert speeds[-1, 1] == pytest.approx(env.command[1], abs=0.01)


def test_a_repair_that_ends_episodes_or_breaks_a_named_guard_is_refused(few_trials):
    faster = Goal("speed", equals=3.0)
    options = {"episodes": 4, "scenarios": ["drag"], "sites": ["output"]}
    with pytest.raises(CalibrationError, match=r"(?s)Frozen +Repaired.*Terminated % got worse"):
        calibrate(task(faster, breaks_at=1.0), **options)
    with pytest.raises(CalibrationError, match="Effort got worse"):
        calibrate(task(faster, options={"guards": ["effort"]}), **options)
    tolerant = {"guards": ["effort"], "metrics": [Metric("effort", tolerance=99)]}
    with pytest.warns(CalibrationWarning, match="radius, 8, is the largest"):
        calibrate(task(faster, options=tolerant), **options)


def test_a_limit_that_is_never_broken_gives_no_repair_and_says_why(few_trials):
    with pytest.raises(CalibrationError, match=r"(?s)not significantly.*never broke the limit"):
        calibrate(
            task(Goal("speed", at_most=5.0)), episodes=2, scenarios=["drag"], sites=["output"]
        )


def test_mistakes_in_a_task_are_named():
    for message, mistake in {
        "either equals": lambda: Goal("speed"),
        "at_least is above": lambda: Goal("speed", at_least=2, at_most=1),
        "must be numbers": lambda: Goal("speed", equals=np.nan),
        "two goals name": lambda: task([TRACKING, TRACKING]),
        "need an env": lambda: PolicyTask(policy(), TRACKING, episodes=[]),
        "reading 'sped'; it gave .*speed": lambda: calibrate(task(Goal("sped", equals=1))),
        "measures 2 numbers": lambda: calibrate(task(Goal("speed", equals=[1, 2, 3]))),
        "metric 'mis'": lambda: calibrate(task(options={"metrics": ["mis"]})),
        "one finite number": lambda: calibrate(task(options={"metrics": ["command"]})),
        "no figure 'falls'": lambda: calibrate(task(options={"guards": ["falls"]})),
        "guards must be a list": lambda: task(options={"guards": "miss"}),
        "unknown scenario 'ice'": lambda: calibrate(task(), scenarios=["ice"]),
        "sites must list .*state.push": lambda: calibrate(task(), sites=["h"]),
        "No site": lambda: calibrate(task(), scenarios=["drag"], sites=["state.unused"]),
    }.items():
        with pytest.raises(ValueError, match=message):
            mistake()


def test_the_command_line_compares_tuned_rivals_under_a_scenario(
    esm, tmp_path, monkeypatch, few_trials
):
    own = replace(task(steps=16), command=slice(0, 2), score="miss")
    monkeypatch.setitem(sys.modules, "belts", type(sys)("belts"))
    sys.modules["belts"].task = lambda: own
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my belt.py").write_text("from belts import task")
    name, folder = f"{tmp_path}/my belt.py:task", tmp_path / "kept"
    train = "train", name, "-o", folder, "--calibration-episodes=4", "--scenarios=drag"
    assert esm(*train)[0] == 0
    monkeypatch.setattr(goal_search.GoalSearch, "__init__", None)  # nothing is searched again
    assert esm(*train)[0] == 0
    command = "evaluate", name, "--checkpoint", folder, "--episodes=2", "--latency-steps=0"
    page = tmp_path / "page.html"
    results = json.loads(esm(*command, "--scenario=drag", "--json", "--report", page)[1])
    rivals = {"output-correction": "output", "observation-correction": "observation"}
    assert {m: results[m]["site"] for m in list(results)[2:]} == rivals | {"command-pi": "command"}
    for method in list(results)[1:]:
        assert results[method]["minus"]["frozen"]["miss"]["interval"][1] < 0
    assert results["esm"]["broke"] == 0 and "scenario:drag" in results["esm"]["signature"]
    assert "Miss" in page.read_text() and "command-pi" in page.read_text()
    assert "Miss, esm minus command-pi: " in esm(*command)[1]
    status, _, errors = esm(*command, "--scenario=ice")
    assert status == 1 and "has drag" in errors
