"""Lazy stores: ready at once, and keyed by their jobs."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import demo_pairs, new_sentences, write_lines, write_pair

import paec
from paec._engine import Engine
from paec._hosts import host_of
from paec_control.pipeline.cover import cover
from paec_control.pipeline.word_index import WordIndex
from paec_control.store import backfill, indexes, job_store, precision
from paec_control.store.job_store import JobStore
from paec_control.store.keys import key_chunk
from paec_control.store.shard import floats_of
from paec_control.store.store import Store

PAIRS = [
    ("The otter swims in the lake.", "Der Otter schwimmt ≥ im See."),
    ("An otter sleeps.", "Ein Otter schläft ☂ ≥."),
    *demo_pairs()[:240],
]
JOB = ["The otter sleeps in the page.", "Save the new user"]
OTHER_JOB = [source for source, _ in new_sentences(3)]


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("lazy")
    memory = write_pair(folder / "memory", PAIRS)
    languages = {"source_language": "en", "target_language": "de"}
    paec.build_store(folder / "store", memory, model=tiny_model, lazy=True, k=4, **languages)
    return folder


@pytest.fixture
def store(built, tmp_path, tiny_model):
    """With its memory's files beside it."""
    return shutil.copytree(built, tmp_path / "work") / "store"


@pytest.fixture
def info(cli):
    return lambda store: json.loads(cli("info", store, "--json").out)


def explained(store, **options):
    with paec.Translator(store, **options) as translator:
        return [translator.explain(text) for text in JOB], translator.stats


def test_it_starts_with_no_keys_and_finds_matches(store, info, cli):
    facts = info(store)
    assert (facts["lazy"], facts["entries"], facts["indexes"]) == (True, 0, {})
    assert facts["unkeyed_segments"] == facts["segments"] == len(PAIRS)
    assert facts["vanilla"]["k"] == 4 and f"paec build {store}" in cli("info", store).out
    with paec.Translator(store) as translator:
        assert translator.translate(PAIRS[0][0]) == PAIRS[0][1]
        assert info(store)["entries"] == 0
        assert translator.assess("The otter swims in the sea.")["match"]["percent"] == 86


def test_a_job_keys_only_what_it_chose_and_only_once(store, info):
    first, counts = explained(store, controller="vanilla")
    voters = {each["source"] for each in first[0]["passages"][0]["segments"]}
    keyed = len(PAIRS) - info(store)["unkeyed_segments"]
    assert voters and 0 < counts["keyed_segments"] == keyed < len(PAIRS) / 2
    again, counts = explained(store, controller="vanilla")
    assert again == first and counts["keyed_segments"] == 0 < counts["chosen_segments"]


@pytest.mark.parametrize("controller", ["auto", "vanilla"])
def test_the_output_does_not_depend_on_what_was_keyed_before(store, tmp_path, info, controller):
    def output(path):
        with paec.Translator(path, controller=controller) as translator:
            return translator.assess(JOB)

    used = shutil.copytree(store, tmp_path / "used")
    expected = output(store)
    with paec.Translator(used, precision="int8") as translator:
        translator.translate(OTHER_JOB)
    assert info(used)["entries"] > 0 and output(used) == expected
    with closing(Engine(used)) as engine:
        while engine.key_ahead():
            pass
    assert (info(used)["lazy"], info(used)["unkeyed_segments"]) == (True, 0)
    assert output(used) == expected


def test_a_job_sees_the_same_rows_and_spellings_however_they_were_keyed(store, monkeypatch):
    monkeypatch.setattr(indexes, "_SCANNED_JOB", 1000)
    with closing(Store.open(store)) as whole:
        host, segments = host_of(whole), whole.segments.select("id <= 150")
        fresh, later = (JobStore(whole, host, lambda: host) for _ in range(2))
        monkeypatch.setattr(fresh, "_keep", lambda keyed: False)
        fresh.choose(segments)
        for part in (whole.segments.select("id > 100"), segments[1:2], segments):
            later.choose(part)

        def rows(job):
            pieces = host.tokenizer.target_vocabulary.printable(job.extra_pieces)
            return [(pieces[token], *rest) for token, *rest in job.shard.entries.tolist()]

        assert rows(later) == rows(fresh) and "≥" in {row[0] for row in rows(later)}
        assert later.segments.spellings().counts == fresh.segments.spellings().counts
        assert [n for chunk in later.segments.chunks(7) for n, _ in chunk] == list(range(1, 151))
        every = np.arange(len(fresh.shard))
        np.testing.assert_allclose(
            later.shard.vectors(every), fresh.shard.vectors(every), 1e-2, 1e-4
        )
        queries = fresh.shard.keys(every[::20]) + 0.05
        assert "IVF" in later.index().layout and later.index().recall >= 0.95
        assert later.search(queries, 1).segments.equal(fresh.search(queries, 1).segments)


def test_the_choice_covers_the_job_within_its_budget(store):
    with paec.Translator(store) as translator:
        translator.add([("Stop the otter now.", "Stopp den Otter.")], learn=False)
        translator.remove("An otter sleeps.")
    with closing(Store.open(store)) as whole:
        index = WordIndex(whole)
        chosen = [segment.source for _, segment in cover(JOB, index, whole.segments)]
        assert chosen == [s.source for _, s in cover(JOB[::-1] * 2, index, whole.segments)]
        assert {PAIRS[0][0], "Stop the otter now."} <= set(chosen[:3])
        assert "An otter sleeps." not in chosen and len(set(chosen)) == len(chosen)
        assert sum(len(source.split()) for source in chosen) < 500
        assert all(word in " ".join(chosen).lower() for word in ("save", "new", "user", "page"))
        assert cover(["Zzz qqq"], index, whole.segments) == cover([], index, whole.segments) == []


def test_a_store_that_cannot_be_written_translates(store, tmp_path, info, monkeypatch, caplog):
    monkeypatch.setattr(job_store, "_PATIENCE_SECONDS", 0)
    expected, _ = explained(shutil.copytree(store, tmp_path / "free"), controller="vanilla")
    with closing(sqlite3.connect(store / "store.sqlite", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert explained(store, controller="vanilla")[0] == expected
        with closing(Engine(store)) as engine:
            assert not engine.key_ahead()
    assert caplog.text.count("keys are not kept") == 1 and info(store)["entries"] == 0


def test_changes_key_nothing_and_the_next_job_sees_them(store, cli, info, tmp_path):
    def chosen():
        with closing(Engine(store, controller="vanilla")) as engine:
            engine.pipeline.translate(JOB[:1])
            return {s.source for c in engine.pipeline.searched.segments.chunks(99) for _, s in c}

    new = write_pair(
        tmp_path / "new", [("The otter eats.", "Der Otter frisst."), *new_sentences(9)]
    )
    assert cli("add", store, *new, "--no-learn").status == 0 and info(store)["entries"] == 0
    assert "The otter eats." in chosen()
    assert cli("undo", store).status == 0 and "The otter eats." not in chosen()
    assert cli("add", store, "--pair", "The otter runs.", "Der Otter rennt.").status == 0
    assert cli("remove", store, "--containing", "otter s", "--purge").status == 0
    assert not any(b"otter s" in f.read_bytes() for f in store.rglob("*") if f.is_file())
    assert {source for source in chosen() if "otter" in source} == {"The otter runs."}
    assert cli("compact", store).status == 0 and not info(store)["indexes"]
    assert cli("rekey", store, "--model", info(store)["model"]).status == 0
    assert (info(store)["lazy"], info(store)["entries"]) == (True, 0)


def test_evaluation_leaves_the_store_alone(store, cli):
    before = {file: file.read_bytes() for file in store.rglob("*") if file.is_file()}
    result = cli("evaluate", store, "--hold-out", 3, "--controllers", "vanilla", "--json")
    assert json.loads(result.out)["vanilla"]["retrieval_rate"] > 0
    assert {file: file.read_bytes() for file in before} == before


def test_what_needs_all_the_keys_says_what_to_run(store, cli, tmp_path):
    text = write_lines(tmp_path / "text", JOB)
    for command in (
        ["train", store, "--controller", "adaptive"],
        ["prepare", store, text, "-o", tmp_path / "data"],
        ["evaluate", store, "--report", tmp_path / "page.html"],
        ["translate", store, text, "--ray-address", "local"],
    ):
        cli(*command).assert_refused("is lazy", f"paec build {store}")


def test_a_build_keys_the_rest_beside_a_translator(store, cli, info, tiny_model, monkeypatch):
    monkeypatch.setattr("paec_control.building.train_auto", lambda *arguments: None)  # it is slow
    flags = ["--model", tiny_model, "--from", "en", "--to", "de"]
    other = write_pair(store.parent / "other", PAIRS[:3])
    cli("build", store, *other, *flags).assert_refused("--overwrite", "no INPUT finishes it")
    cli("build", store, "--lazy").assert_refused("memory's files")
    cli("build", store, "--key-layer", 0).assert_refused("paec rekey")
    with paec.Translator(store) as translator:
        translator.translate(JOB)
        kept = np.array(Store.open(store).shard.key_bits)
        edited = write_pair(store.parent / "memory", PAIRS[1:])
        assert cli("build", store, *edited, *flags).status == 0
        facts = info(store)
        assert (facts["lazy"], facts["unkeyed_segments"]) == (False, 0)
        assert facts["segments"] == len(PAIRS) - 1 and list(facts["indexes"]) == ["ivfpq"]
        shard = Store.open(store).shard
        assert (shard.key_bits[: len(kept)] == kept).all()
        assert len(np.unique(shard.entries[["segment", "position"]])) == len(shard)
        translator.translate(JOB)
        assert translator.stats["sentences"] == 4 and "chosen_segments" not in translator.stats
    assert cli("build", store).status == 0 and info(store)["entries"] == facts["entries"]


def test_a_stopped_build_leaves_the_keys_that_a_job_would_compute(store, tmp_path, monkeypatch):
    def stop(database, host, keyer, fixed):
        backfill.fill_keys(database, host, keyer)
        raise KeyboardInterrupt

    def keys_of_job(path):
        with paec.Translator(path) as translator:
            translator.translate(JOB)
            return floats_of(translator._engine.pipeline.job_store.shard.key_bits)

    expected = keys_of_job(shutil.copytree(store, tmp_path / "untouched"))
    monkeypatch.setattr("paec._building.quickest_host", lambda database, host, load: load("int8"))
    monkeypatch.setattr("paec._building.finish_store", stop)
    with pytest.raises(KeyboardInterrupt):
        paec.build_store(store)
    found = keys_of_job(store)
    np.testing.assert_allclose(found, expected, rtol=2**-7, atol=1e-4)
    assert np.mean(found != expected) < 0.01


def test_a_long_build_names_the_flag(cli, tmp_path, tiny_model, monkeypatch):
    memory = write_pair(tmp_path / "m", PAIRS[:4])
    flags = [*memory, "--model", tiny_model, "--from", "en", "--to", "de"]
    assert "--lazy" not in cli("build", tmp_path / "short", *flags).err
    monkeypatch.setattr(backfill, "_LONG_SECONDS", 0)
    assert "--lazy" in cli("build", tmp_path / "long", *flags).err
    cli("build", tmp_path / "s", *flags, "--lazy", "--precision", "int8").assert_refused("lazy")
    assert cli("build", tmp_path / "s", *memory).status == cli("build", tmp_path / "s").status == 2


def test_segments_that_read_alike_are_run_once(store, monkeypatch):
    with closing(Store.open(store)) as whole:
        host, (first, second) = host_of(whole), whole.segments.select("id <= 2")
    force, sizes = host.teacher_force, []
    monkeypatch.setattr(host, "teacher_force", lambda s, t: sizes.append(len(s)) or force(s, t))
    keyed = key_chunk(host, [first, second, (9, first[1]._replace(context="zoo"))])
    bits, entries = np.concatenate(keyed.key_bits), np.concatenate(keyed.entries)
    ours, copy = (entries["segment"] == number for number in (1, 9))
    assert sizes == [2] and (bits[ours] == bits[copy]).all() and keyed.spellings.keys() >= {1, 9}
    assert entries["token"][ours].tolist() == entries["token"][copy].tolist()


def test_a_lower_precision_is_used_only_if_recall_holds(store, monkeypatch):
    monkeypatch.setattr(precision, "quick_precision", lambda: "int8")
    with closing(Store.open(store)) as whole:
        exact, quick, wrong = (host_of(whole, precision=p) for p in ("float32", "int8", "int8"))
        wrong.key_layer = 0
        assert precision.quickest_host(whole.segments, exact, lambda name: quick) is exact  # small
        monkeypatch.setattr(precision, "_FEWEST_CHARACTERS", 0)
        assert precision.quickest_host(whole.segments, exact, lambda name: quick) is quick
        assert precision.quickest_host(whole.segments, exact, lambda name: wrong) is exact
