"""What an earlier release wrote still opens. Never make these fixtures again: add new ones."""

import json
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ROOT, fairseq_texts, write_lines

from paec import Translator, store_history
from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.segments import identity
from paec_control.store.store import Store
from paec_control.store.termbase import pair_key, source_key
from paec_control.types import Segment, Term, Unit

ONLY_THE_KEYS = {"k": 1, "mix_weight": 1, "exact_matches": False}


@pytest.fixture
def memory(tmp_path, monkeypatch):
    """Enters a copy of the fixtures, whose models are named by relative paths."""
    folder = shutil.copytree(ROOT / "tests/fixtures/paec_v1", tmp_path / "v1")
    monkeypatch.chdir(folder)
    return dict(row.split("\t") for row in (folder / "memory.tsv").read_text("utf-8").splitlines())


@pytest.mark.parametrize("store", ["t5-store", "fairseq-store"])
def test_a_version_1_store(cli, memory, store):
    facts = json.loads(cli("info", store, "--json").out)
    assert (facts["format_version"], facts["segments"]) == (1, 3)
    assert (facts["vanilla"]["k"], facts["vanilla"]["mix_weight"]) == (8, 0.45)
    for options in ({}, ONLY_THE_KEYS):
        assert Translator(store, **options).translate(memory) == list(memory.values())


@pytest.mark.parametrize("store", ["t5-store", "fairseq-store"])
def test_a_version_1_store_is_migrated_by_its_first_change(cli, memory, store):
    first, *others = memory
    assert cli("add", store, "--pair", first, memory[others[0]]).out.startswith("Added 1")
    assert cli("compact", store).status == 0
    facts = json.loads(cli("info", store, "--json").out)
    assert (facts["format_version"], facts["segments"]) == (3, 3)
    expected = [memory[source] for source in (others[0], *others)]
    for options in ({}, ONLY_THE_KEYS):
        assert Translator(store, **options).translate(memory) == expected


def test_a_version_2_store(cli, memory):
    """It has a correction with a context and a date, a tombstone, and a segment without keys."""
    store = shutil.copytree(ROOT / "tests/fixtures/paec_v2/t5-store", "v2")
    facts = json.loads(cli("info", store, "--json").out)
    assert (facts["format_version"], facts["segments"], facts["unkeyed_segments"]) == (2, 4, 1)
    assert facts["removed_entries"] > 0
    removed, *kept = memory
    with Translator(store) as translator:
        assert translator.translate(kept[0], context="Menu") == memory[kept[1]]
        assert translator.translate(kept) == [memory[source] for source in kept]
        assert translator.add("memory.tsv")["removed_before"] == 1
    assert Translator(store, **ONLY_THE_KEYS).translate(f"{removed} {removed}") == memory[removed]


def test_a_version_3_store(cli, memory):
    """Its changes: a build, a correction, a removal, a correction and its undo, a correction and
    its purge, a sync with a conflict, and a forced correction."""
    store = shutil.copytree(ROOT / "tests/fixtures/paec_v3/t5-store", "v3")
    facts = json.loads(cli("info", store, "--json").out)
    assert (facts["format_version"], facts["segments"]) == (3, 3)
    removed, corrected, restored = memory
    with Translator(store) as translator:
        assert translator.translate([corrected, restored]) == [memory[restored]] * 2
        assert len(translator.history()) == 9 and translator.history("Secret") == []
        states = [version["state"] for version in translator.history(corrected)]
        assert states == ["not taken", "in use", "replaced"]
        assert translator.add("memory.tsv")["removed_before"] == 1
        for change in (2, 3):
            translator.undo(change)
        assert translator.history(removed)[0]["state"] == "in use"
    assert Translator(store, **ONLY_THE_KEYS).translate(memory) == list(memory.values())


@pytest.fixture(params=["paec_v1", "paec_v2"])
def old_store(request, memory):
    """With the translation of memory.tsv's last row replaced, as that version's server did it."""
    store = shutil.copytree(ROOT / "tests/fixtures" / request.param / "t5-store", Path("old"))
    segment = Segment("Delete the image", "Weg damit")
    with closing(sqlite3.connect(store / "store.sqlite")) as database, database:
        database.execute(
            "UPDATE segments SET target = ?, identity = ?, origin = 'server' WHERE source = ?",
            (segment.target, identity(segment), segment.source),
        )
    return store


def test_reading_an_old_store_writes_nothing_so_its_disk_may_be_read_only(cli, old_store):
    before = (old_store / "store.sqlite").read_bytes()
    with closing(sqlite3.connect(old_store / "store.sqlite")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        assert Translator(old_store).translate("Delete the image") == "Weg damit"
        (version,) = store_history(old_store, "Delete the image")
        assert (version["origin"], version["time"], version["state"]) == ("server", None, "in use")
        assert "correction (server): 1 added" in cli("history", old_store).out
        assert cli("remove", old_store, "--origin", "server", "--dry-run").status == 0
        cli("export", old_store, "memory.tsv").assert_refused("an input")
    assert (old_store / "store.sqlite").read_bytes() == before


def test_the_migration_keeps_what_a_reader_saw_and_the_reader_follows_it(cli, old_store):
    history = store_history(old_store)
    (old_store / "indexes").mkdir()
    (outdated := old_store / "indexes/000000.hnsw.faiss").touch()
    with Translator(old_store) as reader:
        assert cli("add", old_store, "--pair", "Open the page", "Bild löschen").status == 0
        assert reader.translate("Open the page") == "Bild löschen"
        assert reader.history()[1:] == history and not outdated.exists()
        reader.undo()
        assert reader.translate("Open the page") == "Seite öffnen"


@pytest.mark.parametrize("command", ["add", "build"])
def test_an_old_store_s_corrections_outlast_its_file_s_return(cli, memory, old_store, command):
    memory["Open the page"] = "Seite speichern"
    write_lines(Path("memory.tsv"), map("\t".join, memory.items()))
    flags = ["--model", "t5", "--from", "en", "--to", "de", "--overwrite"] * (command == "build")
    was_removed = not store_history(old_store, "Save your changes")
    assert cli(command, old_store, "memory.tsv", *flags).status == 0
    with Translator(old_store) as translator:
        assert translator.translate(list(memory)[1:]) == ["Seite speichern", "Weg damit"]
        assert (not translator.history("Save your changes")) == was_removed


def test_a_version_1_wrapping_checkpoint(cli, generate, memory, tmp_path):
    source = write_lines(tmp_path / "source", memory)
    command = shlex.split(cli("prepare", "t5-store", source, "-o", "data").out)[1:]
    output = generate(*command, "--path", "wrapped.pt", "--knn-k", 1, "--knn-lambda", 1)
    assert fairseq_texts(output) == list(memory.values())


def mix_weights(name):
    """λ at the first steps of a fuzzy match of the memory's first sentence."""
    store = Store.open(Path("t5-store"))
    controller = make_controller(store.path, name)
    pipeline = TextPipeline(store, host_of(store), controller, exact_matches=False)
    unit = Unit(store.segments.find(1).source + " now")
    (translation,) = pipeline.translate_units([unit], trace=True)
    return [step.mix_weight for step in translation.passages[0].traced.steps[:4]]


@pytest.mark.parametrize("name", ["auto", "adaptive", "paec", "paec-online"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_controller_acts_as_it_did(cli, memory, name, version, first_pass_only):
    cli("translate", "t5-store", "--controller", name).assert_refused("paec train")
    folder = ROOT / f"tests/fixtures/paec_controllers_v{version}"
    for file in folder.glob("*.safetensors"):
        shutil.copy(file, "t5-store/controllers")
    expected = json.loads((folder / "mix_weights.json").read_text())[name]
    assert any(expected) and mix_weights(name) == pytest.approx(expected, abs=1e-3)


def test_the_keys_of_terms_are_those_that_stores_have():
    term = Term("Shopping basket", "Warenkörbe")
    assert (source_key(term), pair_key(term)) == (2836535808303865180, 3387897108692601863)


def test_a_version_1_risk_model_and_its_calibration_still_decide(memory, first_pass_only):
    for file in (ROOT / "tests/fixtures/paec_risk_v1").iterdir():
        shutil.copy(file, "t5-store/controllers")
    with Translator("t5-store") as translator:
        records = translator.assess(["Save the changes", "Save the image now"])
    assert [record["status"] for record in records] == ["ok", "review"]
    assert [record["risk"] for record in records] == pytest.approx([0.2952, 0.9788], abs=0.01)
