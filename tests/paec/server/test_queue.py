import re
import threading
import time
from contextlib import closing

import pytest
from helpers import demo_pairs, new_sentences, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

from paec import Translator, build_store
from paec._engine import Engine
from paec._upkeep import reading
from paec.server import chunks, runner, worker
from paec.server.batches import Job, next_batch
from paec_control.decoding.gauges import Gauge, MeasuredGauge
from paec_control.formats.html import HtmlDocument
from paec_control.models.huggingface import TransformersBatch
from paec_control.store.removal import Removal
from paec_control.types import Translation, Unit


@pytest.fixture
def batches(engine, monkeypatch):
    """The texts of each batch. The model is replaced by one that writes them in capitals."""

    def translate(units, trace):
        seen.append(texts := [unit.text for unit in units])
        if "poison" in texts:
            raise RuntimeError("an inner detail")
        return [Translation(text.upper()) for text in texts]

    seen = []
    monkeypatch.setattr(engine, "translate", translate)
    return seen


def queued(server, texts):
    connections = []
    for text in texts:
        connections.append(server.begin(text))
        server.wait_for_queue(len(connections))
    return connections


def test_eight_clients_share_batches_and_get_what_the_command_writes(
    server, cli, tmp_path, monkeypatch
):
    def spy(batch):
        sizes.append(len(batch.search))
        return advance(batch)

    sources, sizes, advance = [pair[0] for pair in new_sentences(8)], [], TransformersBatch.advance
    monkeypatch.setattr(TransformersBatch, "advance", spy)
    with server.held():
        connections = queued(server, sources)
    answers = [server.read(connection).json["translatedText"] for connection in connections]
    assert max(sizes) >= 4
    written = cli("translate", server.engine.store.path, write_lines(tmp_path / "in", sources))
    assert answers == written.out.splitlines()


@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_request_joins_the_batch_unless_the_store_has_changed(server, monkeypatch, is_corrected):
    def advance_with_a_newcomer(batch):
        if not late:
            if is_corrected:
                with Translator(server.engine.store.path) as other:
                    other.add([(short, "Pforte zu")], learn=False)
            late.append(server.begin(short))
            server.wait_for_queue(2)
        waiting.append(server.server.worker.waiting)
        return advance(batch)

    late, waiting, advance = [], [], TransformersBatch.advance
    short = f"Close the {'gate' if is_corrected else 'door'}"
    monkeypatch.setattr(TransformersBatch, "advance", advance_with_a_newcomer)
    long = "The farmers met the president on Tuesday and asked him for a new road to the coast."
    assert server.translate(long).status == 200
    assert (server.read(late[0]).json["translatedText"] == "Pforte zu") == is_corrected
    assert (1 in waiting) != is_corrected  # it was answered while the long one went on


def test_a_full_queue_answers_429_and_makes_auto_search_less(engine, serve):
    def searches(server):
        before = engine.pipeline.statistics.searches.searched
        with server.held():
            connections = queued(server, [pair[0] for pair in new_sentences(1)] * 4)
            if server.server.worker.capacity == 4:
                refused = server.translate("One too many")
                assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
                assert server.ask("GET", "/health").status == 200
        assert {server.read(connection).status for connection in connections} == {200}
        return engine.pipeline.statistics.searches.searched - before

    small = serve(engine, queue_size=4)
    assert searches(small) < searches(serve(engine, queue_size=8))
    assert small.translate("Changes have been saved.").status == 200
    assert engine.gauge.pressure == Gauge().pressure


def test_the_queue_raises_pressure_only_past_half_and_never_shuts_the_valve():
    for gauge in (Gauge(), Gauge(published=True), MeasuredGauge(1e6, None)):
        idle, pressures = gauge.pressure, []
        for fill in (0.125, 0.5, 0.7, 0.8, 0.9, 1, 0):
            gauge.hear_queue(fill)
            pressures.append(max(gauge.pressure))
            assert (gauge.pressure == idle) == (fill <= 0.5)
        assert pressures[2] < 0.6 < pressures[3] < 0.72 < pressures[4] < 0.82 < pressures[5]
        gauge.hear_queue(1)
        gauge.advance(1)
        assert max(gauge.pressure) == pressures[5] and not gauge.overloaded


def test_a_long_document_lets_a_short_request_pass(server, batches):
    document = "".join(f"This is sentence number {n} of a long document. " for n in range(1000))
    with server.held():
        long, short = queued(server, [document, "Short"])
    assert server.read(long).json["translatedText"] == document.upper()
    assert server.read(short).status == 200
    assert len(batches) > 10 and "Short" in batches[0] + batches[1] + batches[2]


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_change_goes_first_unless_it_is_stuck(server, batches, monkeypatch, is_stuck):
    def remove(*ids, **conditions):
        begun.set()
        server.wait_until(lambda: batches if is_stuck else server.server.worker.waiting)
        time.sleep(0.05)  # for a batch that would not wait
        return Removal(None, list(batches))

    begun = threading.Event()
    monkeypatch.setattr(server.engine, "remove", remove)
    monkeypatch.setattr(worker, "_YIELD_SECONDS", 0.01 if is_stuck else 60)
    removal = server.send("DELETE", "/segments", {"id": 1})
    assert begun.wait(60)
    assert server.translate("Next").status == 200
    assert server.read(removal).json["removed"] == int(is_stuck)


@pytest.mark.parametrize("is_continuous", [False, True])
def test_one_failure_spares_the_rest_of_its_batch(server, batches, monkeypatch, is_continuous):
    monkeypatch.setattr(server.engine.pipeline.decoder, "is_continuous", is_continuous)
    with server.held():
        connections = queued(server, ["before", "poison", "behind"])
    before, poison, behind = map(server.read, connections)
    assert len(batches[0]) == (1 if is_continuous else 3)
    assert [answer.json["translatedText"] for answer in (before, behind)] == ["BEFORE", "BEHIND"]
    assert poison.status == 500 and "inner detail" not in poison.text


def test_the_request_of_a_client_that_has_gone_is_dropped(server, batches):
    with server.held():
        gone, staying = queued(server, ["gone", "staying"])
        gone.close()
        server.wait_for_queue(1)
    assert server.read(staying).status == 200
    assert batches == [["staying"]]


@pytest.mark.parametrize(("grace", "status"), [(60, 200), (0.1, 503)])
def test_stopping_answers_those_that_wait(engine, serve, batches, monkeypatch, grace, status):
    monkeypatch.setattr(runner, "_GRACE_SECONDS", grace)
    server = serve(engine)
    with server.held():
        (connection,) = queued(server, ["waiting"])
        server.server.should_exit = True
        server.wait_until(lambda: not server.server.servers[0].is_serving())
        server.wait_for_queue(status == 200)
    assert server.read(connection).status == status


@settings(max_examples=60)
@given(st.lists(st.lists(st.integers(0, 900), min_size=1, max_size=9), min_size=1, max_size=7))
def test_no_job_waits_long_behind_a_stream_of_short_ones(lengths):
    jobs = [Job([Unit("a" * length) for length in own]) for own in lengths]
    served = {job: [] for job in jobs}
    for _ in range(3 * sum(map(len, lengths))):
        waiting = [job for job in jobs if job.left]
        for job, places in next_batch([*waiting, *(Job([Unit("a")]) for _ in range(7))], 32):
            served.get(job, []).extend(places)
            del job.left[-len(places) :]
    assert all(sorted(served[job]) == list(range(len(job.units))) for job in jobs)


def test_a_straggler_waits_for_its_like():
    jobs = [Job([Unit("a" * length)]) for length in (50, 380, 60, 55, 70)]
    assert [jobs[1] in dict(next_batch(jobs, 32)) for _ in range(3)] == [False, False, True]


PARTS = ["Word ", "It ends. ", "\n", "\r\n", "<b>bold, <i>very. So</i> bold</b>", "<br>", "文。"]


@settings(max_examples=80)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=60).map("".join))
def test_cutting_loses_nothing_and_parts_no_pair_of_tags(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "_WHOLE", 25)
        patch.setattr(chunks, "_CHUNK", 10)
        for unit in [Unit(text), *HtmlDocument.from_text(text).units]:
            parts = chunks.cut(unit, "en")
            whole = chunks.joined(
                [Translation(p.text, codes=tuple(code[:2] for code in p.codes)) for p in parts]
            )
            assert (whole.text, whole.codes) == (unit.text, tuple(c[:2] for c in unit.codes))
            for part in parts:
                names = [re.sub(r"\W", "", part.text[code.start : code.end]) for code in part.codes]
                for name, code in zip(names, part.codes, strict=True):
                    assert code.opener is None or (code.opener >= 0 and names[code.opener] == name)


def test_a_lazy_store_is_keyed_while_idle_and_keeps_requests_apart(
    serve, tiny_model, tmp_path, monkeypatch
):
    def unkeyed():
        with reading(tmp_path / "s") as database:
            return database.value("SELECT count(*) FROM unkeyed")

    def translate(units, trace):
        sizes.append(len(units))
        return [Translation("")] * len(units)

    languages, sizes = {"source_language": "en", "target_language": "de"}, []
    build_store(tmp_path / "s", demo_pairs()[:40], model=tiny_model, lazy=True, **languages)
    assert unkeyed()
    for pause in ("_IDLE_SECONDS", "_NOTHING_TO_DO_SECONDS"):
        monkeypatch.setattr(worker, pause, 0.05)
    with closing(Engine(tmp_path / "s")) as engine:
        server = serve(engine)
        server.wait_until(lambda: not unkeyed())
        monkeypatch.setattr(engine, "translate", translate)
        with server.held():
            connections = queued(server, ["one", ["two", "three"]])
        assert [server.read(each).status for each in connections] == [200, 200]
    assert sizes == [1, 2]
