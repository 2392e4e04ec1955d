"""Adding, removing, compacting, exporting and re-keying."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import demo_pairs, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import make_model

from paec import PaecError, Translator, build_store, compact_store, export_store, rekey_store
from paec_control.store.additions import Options, add_segments
from paec_control.store.intake import Delivery, Intake
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store
from paec_control.types import Segment

ONLY_THE_KEYS = {"k": 1, "mix_weight": 1, "exact_matches": False}
SECRET = "Quorblitz needs a zanthic valve", "Quorblitz braucht ein Zanthikventil aus 東京"


@pytest.fixture
def store(tiny_store, tmp_path):
    return shutil.copytree(tiny_store, tmp_path / "store")


def contents(store):
    with closing(SegmentDatabase.open(store)) as database:
        return [(s.source, s.target, *s[-3:]) for _, s in database.select("1 ORDER BY id")]


def files_of(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_a_correction_shapes_a_near_match_at_once(t5_store, tmp_path):
    store = shutil.copytree(t5_store, tmp_path / "store")
    near = "The blue widget is hidden behind the big panel."
    taught = "The blue widget is hidden behind the panel."
    with Translator(store) as reader, Translator(store) as writer:
        before = reader.translate(near)
        assert writer.add([(taught, "Das blaue Dingsbums steckt hinter der Tafel.")])["added"] == 1
        assert "Dingsbums" in reader.translate(near) and "Dingsbums" not in before
        writer.add([(taught, "Das blaue Steuerelement steckt hinter der Tafel.")])
        assert "Steuerelement" in reader.translate(near)
        assert writer.remove(taught) == 1
        assert reader.translate(near) == before
        assert compact_store(store) > 0
        assert reader.translate(near) == before


def test_keys_of_the_tail_are_searched_and_those_of_tombstones_are_not(store):
    with Translator(store, **ONLY_THE_KEYS) as translator:
        translator.add([SECRET])
        assert translator.translate(SECRET[0]) == SECRET[1]
        translator.add([(SECRET[0], "Quorblitz fehlt ein Ventil")])
        assert translator.translate(SECRET[0]) == "Quorblitz fehlt ein Ventil"
        translator.remove(target="Quorblitz fehlt ein Ventil")
        assert translator.translate(SECRET[0]) not in (SECRET[1], "Quorblitz fehlt ein Ventil")


def test_a_long_tail_is_folded_into_the_index(cli, store, tmp_path):
    pairs = demo_pairs()[500:1100]
    with Translator(store, **ONLY_THE_KEYS) as reader:
        before = Store.open(store).index()
        assert cli("add", store, write_lines(tmp_path / "m.tsv", map("\t".join, pairs))).status == 0
        after = Store.open(store)
        assert before.rows + 4096 < after.index().rows == len(after.shard)
        assert after.index().trained_on == before.rows
        last = np.arange(len(after.shard) - 50, len(after.shard))
        assert (after.search(after.shard.keys(last), 1).distances == 0).float().mean() > 0.8
        sources = [source for source, _ in pairs[-10:]]
        assert reader.translate(sources) == Translator(store, **ONLY_THE_KEYS).translate(sources)


def test_a_file_added_twice_changes_nothing_even_after_a_correction(cli, store, tmp_path):
    file = write_lines(tmp_path / "m.tsv", ["Upward\tHoch", "Upward\tOben", "Downward\tRunter"])
    assert cli("add", store, file).out == "Added 3 segments\n"
    assert "2 older, replaced" in cli("add", store, "--pair", "Upward", "Hinauf").out
    assert json.loads(cli("remove", store, "--source", "Downward").out)["target"] == "Runter"
    before = files_of(store)
    counts = json.loads(cli("add", store, file, "--json").out)
    assert (counts["added"], counts["outdated"], counts["removed_before"]) == (0, 2, 1)
    assert files_of(store) == before
    assert cli("add", store, file, "--restore").out.startswith("Added 3 segments; 1 older")


def test_a_faulty_file_adds_nothing_of_any(cli, store, tmp_path):
    good, bad = write_lines(tmp_path / "a.tsv", ["x y\tz"]), tmp_path / "b.tsv"
    bad.write_bytes(b"a\tb\n\xff\xfe\xfd\tc\n")
    before = files_of(store)
    cli("add", store, good, bad).assert_refused("b.tsv")
    cli("add", store).assert_refused("--pair")
    cli("remove", store).assert_refused("which segments")
    cli("remove", store, "--source", "not there").assert_refused("no such segment")
    assert len(cli("remove", store, "--id", 3, "--id", 4, "--dry-run").out.splitlines()) == 2
    assert files_of(store) == before


def test_a_purge_erases_every_trace_and_nothing_comes_back(cli, store, tmp_path):
    file = write_lines(tmp_path / "secret.tsv", ["\t".join(SECRET)])
    cli("add", store, file)
    opened = Store.open(store)
    key, kept = opened.shard.key_bits[-2].tobytes(), contents(store)[:-1]
    traces = [key, *(word.encode() for word in ("Quorblitz", "Zanthik", "東京"))]
    assert all(any(trace in data for data in files_of(store).values()) for trace in traces)
    assert cli("remove", store, file).status == 0
    assert "that paec compact would erase" in cli("info", store).out
    assert cli("compact", store).out.startswith("Erased")
    assert SECRET[1] in cli("history", store, SECRET[0]).out
    assert cli("compact", store, "--purge").status == 0
    assert not any(trace in data for data in files_of(store).values() for trace in traces)
    other = write_lines(tmp_path / "other.tsv", ["\t".join(SECRET), "\t".join(kept[0][:2])])
    assert "1 left out as removed" in cli("add", store, other).out
    assert contents(store) == kept
    assert json.loads(cli("info", store, "--json").out)["removed_entries"] == 0


def test_a_store_can_be_emptied_and_filled_again(cli, store):
    origin = Store.open(store).segments.find(1).origin
    with Translator(store) as translator, Translator(store, **ONLY_THE_KEYS) as by_keys:
        assert translator.remove(origin=origin) == 500
        alone = translator.translate("Save the page")
        compact_store(store)
        assert translator.translate("Save the page") == by_keys.translate("Save the page") == alone
        assert "segments     0\n" in cli("info", store).out
        translator.add([SECRET])
        assert by_keys.translate(SECRET[0]) == SECRET[1]


segments = st.builds(
    Segment,
    line=st.just(1),
    source=st.sampled_from(["Up", "up", "Down"]),
    target=st.sampled_from(["Hoch", "Oben", "Auf"]),
    context=st.sampled_from([None, "Network"]),
    plural=st.sampled_from([None, 1]),
    date=st.sampled_from([None, "2020-01-01T00:00:00Z", "2024-01-01T00:00:00Z"]),
)


@settings(max_examples=60)
@given(st.lists(st.lists(segments, min_size=1, max_size=5), min_size=1, max_size=4))
def test_the_newer_delivery_wins_each_source_context_and_form(tmp_path_factory, deliveries):
    expected = {}
    for delivery in deliveries:
        slots = {}
        for s in delivery:
            slots.setdefault((s.source, s.context, s.plural), {})[s.target] = s.date or ""
        for slot, new in slots.items():
            old = expected.get(slot, {"": ""})
            if not max(new.values()) or max(new.values()) >= max(old.values()):
                expected[slot] = {t: max(date, old.get(t, "")) for t, date in new.items()}
    with closing(SegmentDatabase.create(tmp_path_factory.mktemp("merge"))) as database:
        intake = Intake(database, [Delivery(each, is_file=False) for each in deliveries], "")
        counts = add_segments(intake, Options()).counts
        found = {}
        for _, s in database.select("1"):
            found.setdefault((s.source, s.context, s.plural), {})[s.target] = s.date or ""
        assert found == expected
        assert counts["added"] - counts["replaced"] == database.size()


def test_an_exact_match_minds_context_form_and_date(tmp_path):
    stored = [
        Segment("Up", "Hoch", date="2024-01-01T00:00:00Z"),
        Segment("Up", "Rauf", date="2020-01-01T00:00:00Z"),
        Segment("Up", "Ausgehend", context="Network"),
        Segment("files", "pliki", plural=1),
        Segment("files", "plików", plural=2),
    ]
    database = SegmentDatabase.create(tmp_path)
    intake = Intake(database, [Delivery(stored)], "")
    add_segments(intake, Options())
    asked = [("Up",), ("Up", "Network"), ("Up", "Other"), ("files",), ("files", None, 2)]
    found = [database.match(*each)[1].target for each in asked]
    assert found == ["Hoch", "Ausgehend", "Hoch", "pliki", "plików"]
    assert database.match("files", None, 3) is None


@pytest.mark.parametrize("suffix", ["tmx", "tsv.gz"])
def test_an_export_builds_the_same_store(cli, tiny_model, tmp_path, suffix):
    options = {"model": tiny_model, "source_language": "en", "target_language": "de"}
    build_store(tmp_path / "a", [*demo_pairs()[:20], ("Up", "Hoch"), ("Up", "Oben")], **options)
    with Translator(tmp_path / "a") as translator:
        translator.add([("Up", "=Aus\tgehend\n<b>")], context="Network", force=True)
        translator.remove(ids=[2])
    assert cli("export", tmp_path / "a", tmp_path / f"m.{suffix}").out.startswith("Wrote 22")
    build_store(tmp_path / "b", tmp_path / f"m.{suffix}", **options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    entries = [json.loads(cli("info", tmp_path / n, "--json").out)["entries"] for n in "ab"]
    assert entries[0] == entries[1]
    with pytest.raises(PaecError, match="inside the store"):
        export_store(tmp_path / "a", tmp_path / "a/m.tmx")


def test_rekeying_keeps_the_memory_and_its_history(cli, tiny_model, tmp_path):
    store, other = tmp_path / "store", make_model("marian", tmp_path / "marian")
    options = {"source_language": "en", "target_language": "de"}
    build_store(store, [*demo_pairs()[:20], SECRET], model=tiny_model, **options)
    with Translator(store) as stale:
        stale.remove(SECRET[0])
        before = contents(store)
        rekey_store(store, model=other, output=tmp_path / "copy")
        assert stale.translate(before[0][0]) == before[0][1]
        assert str(other) in cli("rekey", store, "--model", other).out
        with pytest.raises(PaecError, match="another model"):
            stale.add([("a", "b")])
    assert contents(store) == contents(tmp_path / "copy") == before
    with Translator(store, **ONLY_THE_KEYS) as translator:
        assert translator.translate(before[0][0]) == before[0][1]
        assert translator.add([SECRET])["removed_before"] == 1


def test_holding_out_hides_the_test_set_and_changes_nothing(cli, t5_store, tmp_path):
    before = files_of(t5_store)
    flags = ["--controllers", "none,auto", "--stats", tmp_path / "stats.json", "--json"]
    result = cli("evaluate", t5_store, "--hold-out", 6, *flags)
    assert 20 < json.loads(result.out)["auto"]["chrf"] < 95
    stats = json.loads((tmp_path / "stats.json").read_text())["auto"]
    assert (stats["sentences"], stats["exact_matches"]) == (6, 0)
    assert files_of(t5_store) == before
    cli("evaluate", t5_store, "--hold-out", 100).assert_refused("too few")


def test_a_writer_that_waits_too_long_is_told(store, monkeypatch):
    monkeypatch.setattr("paec._engine.PATIENCE_SECONDS", 0)
    with Translator(store) as translator, closing(sqlite3.connect(store / "store.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert translator.translate(demo_pairs()[0][0]) == demo_pairs()[0][1]
        with pytest.raises(PaecError, match="another process is changing"):
            translator.add([SECRET])


def test_a_plural_form_is_corrected_and_reviewed_work_is_not_overwritten(
    cli, store, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    entry = ['msgid "%d box"', 'msgid_plural "%d boxes"', 'msgstr[0] "{}"', 'msgstr[1] "{}"']
    write_lines(tmp_path / "a.pot", ["\n".join(entry).format("", "")])
    reviewed = write_lines(tmp_path / "de.po", ["\n".join(entry).format("%d Kiste", "%d Kiste")])
    cli("add", store, "de.po")
    cli("add", store, "--pair", "%d boxes", "%d Kisten", "--plural", 1)
    with Translator(store) as translator:
        with pytest.raises(PaecError, match=r"de\.po is an input of the store"):
            translator.translate_file("a.pot", "de.po")
        assert "Kisten" not in reviewed.read_text()
        for _ in range(2):  # its own output may be replaced
            translator.translate_file("a.pot", "new.po")
        assert 'msgstr[1] "%d Kisten"' in (tmp_path / "new.po").read_text()
        assert translator.remove(origin=reviewed) == 1
        for wrong in ({"ids": 3}, {"source": ["a", "b"]}):
            with pytest.raises(PaecError, match="must"):
                translator.remove(**wrong)


def test_what_is_for_programs_is_not_translated(store, tmp_path):
    (site := tmp_path / "site").mkdir()
    write_lines(site / "robots.txt", ["Disallow: /private"])
    write_lines(site / "a.html", ["---", "layout: default", "---", "<p>Good day</p>"])
    with Translator(store) as translator:
        translator.add({"Good day": "Guten Tag"})
        assert translator.translate_file(site, tmp_path / "de")["files"] == 1
        with pytest.raises(PaecError, match=r"\.ini is a resource file"):
            translator.translate_file(write_lines(site / "en.ini", ["a: b"]), tmp_path / "de.ini")
    assert (tmp_path / "de/a.html").read_text() == "---\nlayout: default\n---\n<p>Guten Tag</p>\n"
