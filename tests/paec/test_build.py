import json
import shutil
import sqlite3
import tracemalloc

import pytest
from filelock import FileLock
from helpers import T5, demo_pairs, short_sentences, write_lines, write_pair
from tiny_models import make_model

from paec import PaecError, Translator, build_store
from paec._hosts import host_of
from paec_control.store import keys
from paec_control.store.additions import Options, add_segments
from paec_control.store.backfill import fill_keys, local_keyer
from paec_control.store.intake import Delivery, Intake
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store
from paec_control.types import Segment

KEYS, ENTRIES = "shards/000000.keys.npy", "shards/000000.entries.npy"


@pytest.fixture
def build(cli, tmp_path, tiny_model):
    def call(*arguments, model=tiny_model, to="de"):
        return cli(
            "build", tmp_path / "store", *arguments, "--model", model, "--from", "en", "--to", to
        )

    return call


@pytest.fixture
def memory(tmp_path):
    return write_pair(tmp_path / "memory", short_sentences()[:4])


def test_one_sentence_is_enough(build, cli, tmp_path):
    result = build(write_lines(tmp_path / "m.tsv", ["Save\tSichern"]))
    assert result.status == 0
    assert result.err.index("Estimate for 1 segment") < result.err.index("Keys: 100%")
    facts = json.loads(cli("info", tmp_path / "store", "--json").out)
    pieces = host_of(Store.open(tmp_path / "store")).tokenizer.split_target("Sichern")
    assert (facts["segments"], facts["entries"], facts["format_version"]) == (1, len(pieces) + 1, 3)
    for index in ("exact", "hnsw", "ivfpq"):
        saved, other = Translator(tmp_path / "store", index=index).translate(["Save", "Save it"])
        assert saved == "Sichern"
        assert other


def test_what_is_left_out_is_counted_and_the_newest_translation_wins(build, tmp_path):
    rows = ["Up\tHoch", "Up\tOben", "Up\tHoch", "Down\t", "", "word " * 600 + "\tlang"]
    result = build(write_lines(tmp_path / "m.tsv", rows))
    for message in ("1 line with text on one side", "1 repeated segment", "m.tsv, line 6"):
        assert message in result.err
    assert Translator(tmp_path / "store").translate(["Up", "word " * 599 + "word"]) == [
        "Hoch",
        "lang",
    ]


def test_other_indexes_come_when_first_needed(cli, tiny_store, tmp_path):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    assert list(json.loads(cli("info", store, "--json").out)["indexes"]) == ["ivfpq"]
    Translator(store, index="hnsw")
    assert "hnsw (recall at 8: " in cli("info", store).out


def test_unk_is_never_a_value(tiny_store):
    store = Store.open(tiny_store)
    assert "Ä" in store.extra_pieces
    assert store.manifest.unk not in store.shard.entries["token"]


def test_keys_are_streamed_not_held(tmp_path, tiny_store, monkeypatch):
    monkeypatch.setattr(keys, "CHUNK_SEGMENTS", 50)
    host, peaks = host_of(Store.open(tiny_store)), []
    for copies in (1, 12):
        database = SegmentDatabase.open(shutil.copytree(tiny_store, tmp_path / str(copies)))
        new = (Segment(f"{s} {n}", t) for n in range(copies) for s, t in demo_pairs()[:100])
        add_segments(Intake(database, [Delivery(new)], ""), Options())
        tracemalloc.start()
        fill_keys(database, host, local_keyer(host))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    added = (database.folder / KEYS).stat().st_size - (tiny_store / KEYS).stat().st_size
    assert peaks[1] - peaks[0] < added / 4


@pytest.mark.parametrize(
    ("english", "german", "mentions"),
    [
        (b"a\nb\nc\n", b"x\ny\n", ["m.en has 3 lines", "m.de has 2"]),
        (b"", b"", ["m.en is empty"]),
        (b"a\n", b"", ["m.de is empty"]),
        (b"\n \n", b"\nx\n", ["m.en", "no line has both"]),
        (b"a\nb\n", "x\nGröße\n".encode("latin-1"), ["m.de, line 2", "UTF-8", "--encoding"]),
    ],
)
def test_faulty_files_get_one_line_and_leave_nothing(build, tmp_path, english, german, mentions):
    (tmp_path / "m.en").write_bytes(english)
    (tmp_path / "m.de").write_bytes(german)
    result = build(tmp_path / "m.en", tmp_path / "m.de")
    result.assert_refused(*mentions)
    assert result.err.count("\n") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"m.en", "m.de"}


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--key-layer", 2], "between -2 and 1"),
        (["--lambda", 1.5], "between 0 and 1"),
        (["--temperature", "nan"], "temperature"),
        (["--k", 0], "--k"),
        (["--bpe-codes", "x"], "--bpe-codes does not apply"),
        (["--split", "train"], "--split"),
    ],
)
def test_faulty_flags_are_named(build, memory, flags, mention):
    build(*memory, *flags).assert_refused(mention)


def test_a_language_or_model_that_is_not_there(build, memory, tmp_path):
    build(*memory, model=T5, to="es").assert_refused(T5, "en to es", "en to de")
    build(*memory, model=tmp_path / "gone").assert_refused(tmp_path / "gone")
    build(*memory, model=tmp_path).assert_refused("cannot load the model")
    build(tmp_path / "gone.tsv").assert_refused("gone.tsv")


def test_nothing_is_replaced_unasked_or_by_a_failed_build(build, cli, memory, tmp_path):
    assert build(*memory).status == 0
    build(*memory).assert_refused("--overwrite")
    build(*memory, "--overwrite", to="kl").assert_refused("kl")
    assert "segments     4\n" in cli("info", tmp_path / "store").out

    notes = write_lines(tmp_path / "store/controllers/notes.txt", ["mine"])
    build(*memory, "--overwrite").assert_refused("notes.txt")
    notes.unlink()
    result = build(write_lines(tmp_path / "m.tsv", ["a\tb"]), "--overwrite", "--key-layer", 0)
    assert "segments     1\n" in result.out
    assert "decoder layer 0" in result.out


def test_two_builds_do_not_share_a_folder(build, memory, tmp_path):
    (tmp_path / ".store.partial").mkdir()
    with FileLock(tmp_path / ".store.partial/lock"):
        build(*memory).assert_refused("another build")


def test_a_stopped_build_goes_on_and_ends_the_same(build, cli, tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(keys, "CHUNK_SEGMENTS", 10)
    memory, keyed = write_pair(tmp_path / "m", demo_pairs()[:50]), []

    def key_chunk(host, chunk, advance):
        keyed.append(chunk[0][0])
        if len(keyed) == 3:
            raise KeyboardInterrupt
        return keys.key_chunk(host, chunk, advance)

    monkeypatch.setattr(
        "paec._building.local_keyer",
        lambda host: lambda chunks, advance: (key_chunk(host, c, advance) for c in chunks),
    )
    assert "the same command goes on" in build(*memory).err
    cli("info", tmp_path / "store").assert_refused("there is no store")
    cli("info", tmp_path / ".store.partial/new").assert_refused("did not finish")
    assert build(write_lines(tmp_path / "bad.tsv", ["no tab"])).status == 1
    assert "Going on" in build(*memory).err
    assert keyed == [1, 11, 21, 21, 31, 41]
    assert not (tmp_path / ".store.partial").exists()
    build_store(
        tmp_path / "whole", memory, model=tiny_model, source_language="en", target_language="de"
    )
    for name in (KEYS, ENTRIES):
        assert (tmp_path / "store" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_replacement_killed_between_its_renames_is_undone(build, memory, tmp_path):
    build(*memory)
    (tmp_path / ".store.partial").mkdir()
    (tmp_path / "store").rename(tmp_path / ".store.partial/old")
    build(*memory).assert_refused("already holds a store")
    assert Store.open(tmp_path / "store").manifest.segments == 4


def test_a_store_refuses_another_model_and_names_both(
    cli, tiny_store, tiny_model, memory, tmp_path
):
    other = make_model("t5", tmp_path / "other", seed=1)
    cli("translate", tiny_store, memory[0], "--model", other).assert_refused(tiny_model, other)
    moved = shutil.copytree(tiny_model, tmp_path / "moved")
    assert cli("translate", tiny_store, memory[0], "--model", moved).status == 0


@pytest.mark.parametrize("name", ["store.sqlite", KEYS, ENTRIES, "controllers/vanilla.json"])
@pytest.mark.parametrize("harm", ["delete", "empty", "halve", "garble"])
def test_a_damaged_store_gets_one_line(cli, tiny_store, memory, tmp_path, name, harm):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    data = (store / name).read_bytes()
    if harm == "delete":
        (store / name).unlink()
    else:
        spoilt = {"empty": b"", "halve": data[: len(data) // 2], "garble": b"\xfe" * 20 + data[20:]}
        (store / name).write_bytes(spoilt[harm])
    cli("info", store).assert_refused(store, name)
    cli("translate", store, memory[0]).assert_refused(store, name)


def test_info_finds_a_flipped_bit_among_the_keys(cli, tiny_store, tmp_path):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    data = bytearray((store / KEYS).read_bytes())
    data[9000] ^= 1
    (store / KEYS).write_bytes(data)
    cli("info", store).assert_refused(KEYS, "checksum")


def test_a_newer_format_asks_for_an_upgrade(cli, tiny_store, tmp_path):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    with sqlite3.connect(store / "store.sqlite") as database:
        database.execute("UPDATE manifest SET json = json_set(json, '$.format_version', 99)")
    cli("info", store).assert_refused("version 99", "upgrade")


def test_python_callers_get_paec_errors(tmp_path, tiny_model):
    options = {"model": tiny_model, "source_language": "en", "target_language": "de"}
    with pytest.raises(PaecError, match="item 2 of the memory"):
        build_store(tmp_path / "s", [("a", "b"), ("c", None)], **options)
    with pytest.raises(PaecError, match="as a flat list"):
        build_store(tmp_path / "s", [(__file__, __file__)], **options)
    with pytest.raises(PaecError, match="surrogate"):
        build_store(tmp_path / "s", [("a", "\udc80")], **options)
    with pytest.raises(PaecError, match="no line has both"):
        build_store(tmp_path / "s", [], **options)
