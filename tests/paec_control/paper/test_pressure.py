import math
from types import SimpleNamespace

import pytest
from helpers import new_sentences

from paec import Controller, Translator
from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.decoding import gauges
from paec_control.decoding.gauges import MeasuredGauge, SimulatedGauge
from paec_control.decoding.pressure import Load, pressure_of
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store
from paec_control.types import Unit


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def test_published_pressure_follows_definition_a6():
    load = Load(latency=0.5, jitter=0.2, memory=0.4, memory_growth=0.1, throughput=0.75)
    assert pressure_of(load, True) == pytest.approx([sigmoid(1.3), sigmoid(1.4), sigmoid(-0.5)])
    assert pressure_of(Load(throughput=3), True).throughput == pytest.approx(sigmoid(-1.2))
    assert pressure_of(Load(latency=1e9), True).latency == 1 - 1e-6


def test_default_pressure_reaches_the_valve_at_the_budget():
    assert pressure_of(Load())[:2] == pytest.approx([0.1, 0.1])
    assert pressure_of(Load(latency=1, memory=1))[:2] == pytest.approx([0.9, 0.9])


def test_measured_latency_shuts_the_valve_and_opens_it_again(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(gauges, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    gauge = MeasuredGauge(latency_budget=10, memory_budget=None)

    def after(steps, milliseconds):
        for _ in range(steps):
            clock.now += milliseconds / 1000
            gauge.advance(1)
        return gauge.overloaded

    assert not after(20, 9.5)
    gauge.start_batch()
    assert not after(1, 5000)  # waiting for input is no step
    assert after(20, 12)
    assert after(20, 9.5)  # not yet enough room
    assert not after(20, 5)


def test_memory_over_its_budget_releases_the_indexes_once(caplog):
    released = []
    gauge = MeasuredGauge(None, 0.001, lambda: released.append(True))
    for _ in range(3):
        gauge.advance(1)
    assert gauge.overloaded and released == [True]
    assert caplog.text.count("over --memory-budget") == 1
    roomy = MeasuredGauge(None, 1000)
    roomy.advance(1)
    assert not roomy.overloaded


def test_the_simulation_repeats_and_feels_retrieval():
    def latencies(seed, searched):
        gauge = SimulatedGauge(seed)
        return [gauge.advance(searched) or gauge.pressure.latency for _ in range(120)]

    assert latencies(1, 0) == latencies(1, 0) != latencies(2, 0)
    assert sum(latencies(1, 1)) > sum(latencies(1, 0))


class Stubborn(Controller):
    """Pays no heed to pressure."""


@pytest.mark.parametrize("name", ["vanilla", "auto", Stubborn])
def test_the_valve_overrides_every_controller_and_recovers(t5_store, name, first_pass_only):
    store = Store.open(t5_store)
    gauge = SimulatedGauge(level=0.15, overload=range(20, 50), surge=12)
    controller = make_controller(t5_store, name)
    pipeline = TextPipeline(store, host_of(store), controller, 1, 1, gauge=gauge)
    sentences, searched = iter(new_sentences(20)), []
    while gauge.steps < 110:
        (translation,) = pipeline.translate_units([Unit(next(sentences)[0])], trace=True)
        decoded = [part for part in translation.passages if part.how == "model"]
        searched += [step.k > 0 for part in decoded for step in part.traced.steps]
    assert all(searched[:20]) and not any(searched[30:50]) and all(searched[90:])
    assert pipeline.statistics.as_dict()["overload_rate"] > 0.15


def test_budgets_reach_the_gauge_from_the_command_and_from_python(cli, tiny_store, tmp_path):
    (tmp_path / "in").write_text("Open the page now\n")
    outcome = cli("translate", tiny_store, tmp_path / "in", "--latency-budget", "0.001")
    assert outcome.status == 0 and "slower than --latency-budget" in outcome.err
    for budget, rate in ((0.001, 0), (1000, 1)):
        translator = Translator(tiny_store, controller="vanilla", memory_budget=budget)
        translator.translate("Open the page now")
        assert translator.stats["retrieval_rate"] == rate
    for value in ("0", "nan", "-1"):
        cli("translate", tiny_store, f"--memory-budget={value}").assert_refused("memory budget")
