"""History, undo and purge; adding a file again; checks; and what a rebuild keeps."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import demo_pairs, write_lines, write_pair
from tiny_models import make_model

from paec import PaecError, Translator, build_store, compact_store, export_store, store_history
from paec_control.store import backfill
from paec_control.store.segments import SegmentDatabase

ONLY_THE_KEYS = {"k": 1, "mix_weight": 1, "exact_matches": False}
LANGUAGES = {"source_language": "en", "target_language": "de"}
ROWS = {"Upward": "Hoch", "Downward": "Runter", "Leftward": "Links", "Hi %(name)s": "Hi, %(name)s"}


def table(path, rows):
    pairs = rows.items() if isinstance(rows, dict) else rows
    return write_lines(path, map("\t".join, pairs))


def exact(store, source):
    with closing(SegmentDatabase.open(store)) as database:
        found = database.match(source)
    return found and found[1].target


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def store(made_once, tiny_model, tmp_path):
    """Built from `ROWS`, in the file m.tsv beside it. Both have moved since."""

    def make(folder):
        build_store(folder / "store", table(folder / "m.tsv", ROWS), model=tiny_model, **LANGUAGES)

    return shutil.copytree(made_once("four-rows", make), tmp_path, dirs_exist_ok=True) / "store"


@pytest.fixture
def memory(store):
    return store.with_name("m.tsv")


@pytest.fixture
def translator(store):
    with Translator(store) as opened:
        yield opened


@pytest.fixture
def rebuild(cli, store, tiny_model):
    def call(*arguments, model=tiny_model, to="de"):
        flags = "--model", model, "--from", "en", "--to", to, "--overwrite"
        return cli("build", store, *arguments, *flags)

    return call


def test_a_source_s_versions_have_their_origins_and_times(cli, store, translator):
    translator.add([("Upward", "Hinauf")])
    translator.remove("Upward")
    compact_store(store)
    new, old = json.loads(cli("history", store, " Upward", "--json").out)
    assert (new["target"], new["origin"], new["state"]) == ("Hinauf", "Translator.add", "removed")
    assert (old["target"], old["line"], old["state"], old["ended_by"]) == ("Hoch", 1, "replaced", 2)
    assert old["origin"].endswith("m.tsv") and "2025" < old["time"] <= new["time"]
    kinds = [(c["kind"], c["added"], c["replaced"], c["removed"]) for c in store_history(store)]
    assert kinds == [("removal", 0, 0, 1), ("correction", 1, 1, 0), ("build", 4, 0, 0)]
    assert [change["id"] for change in translator.history(limit=1, before=3)] == [2]
    assert "correction (Translator.add): 1 added, 1 replaced" in cli("history", store).out
    cli("history", store, "Never").assert_refused("no translation of 'Never'")


def test_undo_brings_back_what_was_replaced_with_its_keys(cli, store):
    cli("add", store, "--pair", "Upward", "Falsch")
    cli("compact", store)
    hint = cli("remove", store, "--source", "Upward").err
    assert "It had replaced 'Hoch'" in hint and exact(store, "Upward") is None
    assert cli("undo", store, re.search(r"(\d+)\n\Z", hint)[1]).status == 0
    assert (
        exact(store, "Upward") == Translator(store, **ONLY_THE_KEYS).translate("Upward") == "Hoch"
    )
    cli("undo", store, 2).assert_refused("undone already, by change 4")
    cli("undo", store, 10**30).assert_refused("there is no change")


def test_undo_walks_back_stops_at_the_build_and_can_be_undone(store, translator):
    for target in ("Eins", "Zwei"):
        translator.add([("Upward", target)])
    for expected in ("Eins", "Hoch"):
        last = translator.undo()
        assert exact(store, "Upward") == expected
    with pytest.raises(PaecError, match="a build; to undo it, give its number, 1"):
        translator.undo()
    assert translator.undo(last["id"])["undoes"] == last["id"]
    assert exact(store, "Upward") == "Eins"


def test_an_undone_removal_keeps_its_rank_among_alternatives(store, translator):
    translator.add([("Upward", "Eins"), ("Upward", "Zwei")])
    translator.remove(target="Eins")
    translator.undo()
    assert exact(store, "Upward") == "Zwei" and len(translator.search("upward")) == 2


def test_a_whole_import_is_undone_but_not_what_was_corrected_since(store, translator, tmp_path):
    file = table(tmp_path / "new.tsv", {"Upward": "A", "Downward": "B", "Sideways": "C"})
    change = translator.add(file)["change"]
    translator.add([("Downward", "Abwärts")])
    translator.undo(change)
    assert [exact(store, s) for s in ("Upward", "Downward", "Sideways")] == [
        "Hoch",
        "Abwärts",
        None,
    ]
    assert translator.add(file)["added"] == 2


def test_one_row_of_a_sync_is_undone_for_good(store, memory, translator):
    translator.add(table(memory, ROWS | {"Upward": "A", "Downward": "B", "Sideways": "C"}))
    for source in ("Upward", "Sideways"):
        translator.undo(source=source)
    translator.add(memory)
    assert [exact(store, s) for s in ("Upward", "Downward", "Sideways")] == ["Hoch", "B", None]


def test_a_purge_erases_earlier_versions_from_every_file(cli, store, memory, translator):
    translator.add(table(memory, ROWS | {"Quorblitz valve": "Zanthikventil 東京"}))
    translator.add([("Quorblitz valve", "Zanthikhahn")], context="Xyzzy")
    translator.add([("Quorblitz valve", "Zanthikklappe")])
    stopped_rebuild = shutil.copytree(store, store.with_name(".store.partial") / "new").parent
    assert len(cli("remove", store, "--containing", "ZANTHIK", "--purge").out.splitlines()) == 3
    assert translator.add(memory)["removed_before"] == 1
    traces = [word.encode() for word in ("Quorblitz", "Zanthik", "東京", "Xyzzy")]
    assert not any(trace in data for data in files_of(store).values() for trace in traces)
    assert not stopped_rebuild.exists()
    cli("undo", store, 5).assert_refused("purge")
    translator.undo(4)
    assert exact(store, "Quorblitz valve") is None


def test_a_sync_takes_what_changed_and_leaves_people_s_work(cli, store, memory, translator):
    translator.add([("Upward", "Hinauf"), ("Leftward", "Nach links")])
    translator.remove("Downward")
    rows = {"Sideways": "Seitwärts", **ROWS, "Leftward": "Linkerhand"}
    del rows["Hi %(name)s"]
    table(memory, rows)
    before = files_of(store)
    shown = cli("add", store, memory, "--dry-run").out
    assert files_of(store) == before
    assert "line 1: 'Sideways' → 'Seitwärts': new" in shown
    assert "line 4: 'Leftward' → 'Linkerhand': conflict; the store keeps 'Nach links'" in shown
    assert "'Hi %(name)s' → 'Hi, %(name)s': no longer in the file" in shown

    report = json.loads(cli("add", store, memory, "--json").out)
    counts = [report[n] for n in ("added", "outdated", "removed_before", "conflicts", "left")]
    assert counts == [1] * 5
    assert [exact(store, s) for s in rows] == ["Seitwärts", "Hinauf", None, "Nach links"]
    assert exact(store, "Hi %(name)s")
    report = translator.add(memory, prune=True)
    assert (report["conflicts"], report["pruned"], exact(store, "Hi %(name)s")) == (0, 1, None)
    translator.add(memory, restore=True)
    assert [exact(store, source) for source in rows] == list(rows.values())


def test_a_sync_keys_only_the_changed_rows_and_follows_moved_ones(translator, memory, monkeypatch):
    keyed, commit = [], backfill.commit_keys
    monkeypatch.setattr(
        backfill, "commit_keys", lambda d, k: (keyed.extend(k.segments), commit(d, k))
    )
    translator.add(table(memory, reversed([*(ROWS | {"Downward": "Abwärts"}).items()])))
    assert len(keyed) == 1
    assert translator.search("Upward")[0]["line"] == 4


@pytest.mark.parametrize("keeps_original", [False, True])
def test_a_file_is_known_under_a_new_name(store, memory, translator, keeps_original):
    first = table(memory.with_name("a.tsv"), demo_pairs()[:9])
    translator.add(first)
    (source, _), (other, _) = demo_pairs()[:2]
    translator.add(table(memory.with_name("reviewed.tsv"), {source: "Geprüft"}))
    if not keeps_original:
        first.unlink()
    translator.add(table(memory.with_name("b.tsv"), dict(demo_pairs()[:9]) | {other: "Neu"}))
    assert (exact(store, source), exact(store, other)) == ("Geprüft", "Neu")
    if keeps_original:
        assert translator.add(first)["change"] is None


def test_a_reviewer_s_copy_does_not_take_the_place_of_a_missing_original(store, memory, translator):
    translator.add(memory)
    memory.unlink()
    translator.add(table(memory.with_name("reviewed.tsv"), ROWS | {"Upward": "Hinauf"}))
    translator.add(table(memory, ROWS))
    assert exact(store, "Upward") == "Hinauf"


def test_a_reviewed_file_counts_as_a_correction_of_the_file_before(store, memory, translator):
    translator.add(table(memory.with_name("reviewed.tsv"), {"Upward": "Hinauf"}))
    assert translator.add(table(memory, ROWS | {"Upward": "Rauf"}))["conflicts"] == 1
    assert exact(store, "Upward") == "Hinauf"


def test_pruning_spares_what_another_file_or_a_person_vouches_for(store, memory, translator):
    translator.add(table(memory.with_name("other.tsv"), {"Upward": "Hoch"}))
    assert translator.add([("Downward", "Runter")])["unchanged"] == 1
    assert translator.add(table(memory, {"New": "Neu"}), prune=True)["pruned"] == 2
    assert [exact(store, source) for source in ROWS] == ["Hoch", "Runter", None, None]


def test_a_faulty_correction_is_refused_with_its_reason(cli, store, translator):
    pair = "--pair", "Hi %(name)s", "Hallo %(nmae)s"
    cli("add", store, *pair).assert_refused("lacks %(name)s", "has %(nmae)s", "--force")
    with pytest.raises(PaecError, match="no visible text") as refusal:
        translator.add([("Upward", "Hinauf"), ("Downward", "\u200b")])
    assert refusal.value.index == 1 and len(store_history(store)) == 1
    assert cli("add", store, *pair, "--force").status == 0
    assert exact(store, "Hi %(name)s") == "Hallo %(nmae)s"


def test_a_file_s_faulty_rows_are_reported_by_line_and_replace_nothing(cli, store, memory):
    table(memory, ROWS | {"Upward": "Hinauf", "Leftward": "<b>Links", "Hi %(name)s": "Hallo"})
    result = cli("add", store, memory, "--prune")
    assert re.findall(r"m\.tsv, line (\d): .* refused", result.err) == ["3", "4"]
    assert [exact(store, s) for s in ROWS] == ["Hinauf", "Runter", "Links", "Hi, %(name)s"]
    cli("add", store, table(store.with_name("x.tsv"), {"a %s": "b"})).assert_refused("every row")
    assert cli("add", store, memory, "--force").out.startswith("Added 2")


def test_a_build_keeps_a_faulty_row_only_if_it_has_words_and_no_rival(rebuild, store, memory):
    rows = [("a %s", "b"), ("c %s", "d %s"), ("c %s", "e"), ("Nothing", "\u2060")]
    reported = re.findall(r"line (\d): .*: (\w+),", rebuild(table(memory, rows), "--fresh").err)
    assert sorted(reported) == [("1", "taken"), ("3", "refused"), ("4", "refused")]
    assert [exact(store, s) for s in ("a %s", "c %s", "Nothing")] == ["b", "d %s", None]
    assert len(store_history(store)) == 1


def test_a_rebuild_with_another_model_keeps_all_that_was_put_in(rebuild, store, memory, tmp_path):
    with Translator(store) as translator:
        correction = translator.add([("Upward", "Hinauf")])["change"]
        translator.remove("Downward")
        translator.add(table(tmp_path / "reviewed.tsv", {"Leftward": "Nach links"}))
    with closing(sqlite3.connect(store / "store.sqlite")) as database, database:
        database.executescript("CREATE TABLE later (x); INSERT INTO later VALUES (7)")
    for name in ("calibration", "risk"):
        (store / f"controllers/{name}.json").write_text('{"old": true}')
    rows = {"Upward": "Rauf", "Downward": "Runter", "Leftward": "Links", "Sideways": "Seitwärts"}
    other = make_model("marian", tmp_path / "marian")
    result = rebuild(table(tmp_path / "next.tsv", rows), model=other)
    assert "conflict; the store keeps 'Hinauf'" in result.err
    expected = ["Hinauf", None, "Nach links", "Seitwärts", None]
    assert [exact(store, source) for source in [*rows, "Hi %(name)s"]] == expected
    kept = [file.name for file in store.glob("controllers/*.json") if '"old"' in file.read_text()]
    assert kept == ["calibration.json"]
    (store / "controllers/calibration.json").unlink()
    with closing(SegmentDatabase.open(store)) as database:
        assert database.value("SELECT x FROM later") == 7
    with Translator(store, **ONLY_THE_KEYS) as translator:
        assert translator.translate("Upward") == "Hinauf"
        translator.undo(correction)
        translator.undo(5)
        assert [exact(store, s) for s in ROWS] == ["Hoch", None, "Nach links", "Hi, %(name)s"]


def test_a_rebuild_follows_the_order_of_its_files(rebuild, store, memory):
    other = table(memory.with_name("other.tsv"), {"Upward": "Rauf"})
    for files, expected in (
        ((memory, other), "Rauf"),
        ((other, memory), "Hoch"),
        ([other], "Rauf"),
    ):
        assert rebuild(*files).status == 0
        assert exact(store, "Upward") == expected
    assert exact(store, "Downward") is None


def test_work_is_not_carried_into_another_language_nor_dropped_unasked(rebuild, store, memory, cli):
    french = "--prefix", "to French: "
    cli("add", store, "--pair", "Upward", "Hinauf")
    rebuild(memory, *french, to="fr").assert_refused("en to de", "--fresh")
    assert rebuild(memory, *french, "--fresh", to="fr").status == 0
    assert exact(store, "Upward") == "Hoch"
    assert rebuild(memory).status == 0  # it holds no work now


def test_a_rebuild_mends_a_damaged_store_and_keeps_what_it_can(rebuild, store, memory, cli):
    cli("add", store, "--pair", "Upward", "Hinauf")
    shutil.rmtree(store / "shards")
    assert rebuild(memory).status == 0 and exact(store, "Upward") == "Hinauf"
    damaged = b"\xfe" * 20 + (store / "store.sqlite").read_bytes()[20:]
    (store / "store.sqlite").write_bytes(damaged)
    assert "cannot be carried over" in rebuild(memory).err
    assert [file.read_bytes() for file in store.parent.glob("store.damaged-*")] == [damaged]


def test_no_command_writes_over_an_input_or_inside_a_store(cli, store, memory, tiny_model):
    folder = store.parent
    english, german = write_pair(folder / "more", [("Sideways", "Seitwärts")])
    (folder / "out").mkdir()
    (folder / "in").mkdir()
    cli("add", store, english, german, table(folder / "out/a.txt.tsv", {"a": "b"}))
    (link := folder / "link.tsv").symlink_to(memory)
    (folder / "out/a.txt").symlink_to(memory)
    text, before = write_lines(folder / "in/a.txt", ["Upward"]), files_of(folder)
    for output in (memory, link, german, tiny_model / "config.json", store / "new/a.tsv"):
        for command in (
            ("translate", store, text, "-o"),
            ("translate", store, text, "--stats"),
            ("explain", store, "Upward", "--html"),
            ("evaluate", store, text, text, "--report"),
            ("evaluate", store, text, text, "-o"),
            ("export", store),
            ("rekey", store, "--model", tiny_model, "-o"),
        ):
            cli(*command, output).assert_refused("the store")
    cli("translate", store, text.parent, "-o", folder / "out").assert_refused("an input")
    with pytest.raises(PaecError, match="an input"):
        export_store(store, memory)
    with pytest.raises(PaecError, match="inside the store"):
        build_store(store / "inner", memory, model=tiny_model, **LANGUAGES)
    write_lines(folder / "in/held-out.de", ["mine"])
    cli("demo", "-o", folder / "in").assert_refused("held-out.de was not made by the demo")
    assert files_of(folder) == before | {folder / "in/held-out.de": b"mine\n"}
    assert not (store / "new").exists()
