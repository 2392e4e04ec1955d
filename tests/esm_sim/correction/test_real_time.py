from dataclasses import replace

import pytest
import torch

from esm_sim.correction import DeadlineError, Objective, Settings, Stream
from esm_sim.correction import stream as stream_module
from esm_sim.correction.deadline import NO_TIME, Deadline

SETTINGS = Settings(damping=0.1, step_radius=0.05, total_radius=30, euclidean_radius=3)


class Clock:
    """Time passes only when the loss is evaluated: once for the gate, and once a microstep."""

    def __init__(self, model, monkeypatch):
        self.now, self.cost = 0.0, 0.001
        monkeypatch.setattr(stream_module, "perf_counter", lambda: self.now)
        plain = Objective.from_residuals(model.residuals)
        self.objective = replace(plain, loss=self.loss, gradient=self.gradient)
        self.plain = plain.loss

    def loss(self, *point):
        self.now += self.cost
        return self.plain(*point)

    def gradient(self, output, target):
        return torch.func.grad(lambda y: self.plain(y, target).sum())(output)


@pytest.mark.parametrize(("deadline_ms", "budget"), [(2.1, 1), (2.6, 1), (4, 2), (9, 3)])
def test_only_work_that_fits_is_started(toy, monkeypatch, deadline_ms, budget):
    model = toy()
    clock, (example, step) = Clock(model, monkeypatch), model.data(2, 1)
    stream = Stream(model, clock.objective, SETTINGS, example=example, deadline_ms=deadline_ms)
    assert stream.state["age"] == 0  # the warm-up left no trace
    started = clock.now
    stream.step(*step)
    assert stream.report.microsteps == budget and stream.report.curtailed == (budget < 3)
    assert clock.now - started <= deadline_ms / 1000 and stream.overruns == 0


def test_a_deadline_with_no_room_for_a_repair_is_an_error_with_the_times(toy, monkeypatch):
    model = toy()
    clock, (step,) = Clock(model, monkeypatch), model.data(1, 1)
    with pytest.raises(DeadlineError, match=r"deadline_ms=1\.5 .* took 0 ms.* 2 ms more"):
        Stream(model, clock.objective, SETTINGS, example=step, deadline_ms=1.5)
    model.embed.register_forward_hook(lambda *_: setattr(clock, "now", clock.now + 0.002))
    stream = Stream(model, clock.objective, SETTINGS, example=step, deadline_ms=3)
    stream.predict(step[0])  # each of the two calls has its own deadline
    stream.observe(step[1])
    assert stream.report.microsteps == 1
    with pytest.raises(DeadlineError, match="took 2 ms"):
        stream.step(*step)


def test_a_stream_that_stops_repairing_says_so(toy, monkeypatch):
    model = toy()
    clock, (step,) = Clock(model, monkeypatch), model.data(1, 1)
    stream = Stream(model, clock.objective, SETTINGS, example=step, deadline_ms=3)
    slow = model.embed.register_forward_hook(lambda *_: setattr(clock, "now", clock.now + 0.002))
    with pytest.warns(RuntimeWarning, match="no time to repair for 20 steps") as warned:
        for _ in range(30):
            stream.step(*step)
    assert len(warned) == 1 and stream.starved == 30 and stream.report.curtailed
    slow.remove()
    stream.step(*step)
    assert stream.starved == 0 and stream.report.microsteps == 1


def test_a_slow_spell_is_reported_learned_and_forgotten(toy, monkeypatch):
    model = toy()
    clock, (step,) = Clock(model, monkeypatch), model.data(1, 1)
    stream = Stream(model, clock.objective, SETTINGS, example=step, deadline_ms=5.2)
    clock.cost, seen = 0.0015, []
    for _ in range(3):
        stream.step(*step)
        seen.append((int(stream.report.microsteps), bool(stream.report.late)))
    assert seen == [(3, True), (2, False), (2, False)] and stream.overruns == 1
    clock.cost = 0.001
    for _ in range(30):
        stream.step(*step)
    assert stream.report.budget == 3


def test_levels_that_the_warm_up_never_reached_are_extrapolated():
    deadline = Deadline(10)
    deadline.start([0.0], {0: [0.001], 1: [0.003, 0.003, 0.9]}, 3)
    assert [deadline.allowance(ms / 1000) for ms in (0, 3, 6, 8, 9)] == [3, 2, 1, 0, NO_TIME]


def test_observing_only_changes_nothing(toy):
    model = toy()
    objective, data = Objective.from_residuals(model.residuals), model.data(4, 2)
    watching = Stream(model, objective, SETTINGS, batch_size=2, observe_only=True)
    frozen, repaired = (Stream(model, objective, SETTINGS, k, batch_size=2) for k in (0, 3))
    for index, step in enumerate(data):
        assert torch.equal(watching.step(*step), frozen.step(*step))
        assert (watching.report.decrease > 0).all()
        assert torch.equal(watching.suggestion, repaired.step(*step)) == (index == 0)


def test_an_infinite_observation_is_held_although_tanh_would_hide_it(toy):
    model = toy()
    first, (observation, target) = model.data(2, 1)
    stream = model.stream()
    output = stream.step(*first)
    observation[0, 0] = torch.inf
    assert torch.equal(stream.step(observation, target), output) and stream.state["age"] == 1


def test_mistakes_are_named(toy):
    model = toy()
    parts = model, Objective.from_residuals(model.residuals), SETTINGS
    for message, options in {
        "deadline_ms needs example": {"deadline_ms": 1},
        "deadline_ms must be positive": {"deadline_ms": float("nan")},
        "example must be a pair": {"example": torch.zeros(1, 3)},
    }.items():
        with pytest.raises(ValueError, match=message):
            Stream(*parts, **options)
