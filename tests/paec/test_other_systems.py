"""What Windows and macOS need, as far as Linux can imitate them."""

import sys

import pytest
from helpers import demo_pairs, run
from windows import follow_windows_rules

from paec import PaecError, Translator, build_store, compact_store
from paec_control import files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def build(tiny_model, tmp_path, monkeypatch):
    follow_windows_rules(monkeypatch)
    (store := tmp_path / "store").mkdir()

    def make(count=12, **options):
        languages = {"source_language": "en", "target_language": "de"}
        build_store(store, demo_pairs()[:count], model=tiny_model, **languages, **options)
        return store

    return make


def key_files(store):
    return sorted(file.name for file in store.glob("shards/*.keys.npy"))


def test_a_store_is_changed_and_purged_by_its_own_reader(build):
    with Translator(store := build(), controller="vanilla") as translator:
        translator.translate(["Some new text"])
        translator.add([("A secret", "Ein Geheimnis")])
        assert translator.translate(["A secret"]) == ["Ein Geheimnis"]
        translator.remove(source="A secret", purge=True)
        assert key_files(store) == ["000001.keys.npy"]


def test_compaction_leaves_mapped_files_for_the_next_one(build, cli):
    with Translator(store := build(), controller="vanilla") as translator:
        translator.remove(source=demo_pairs()[0][0])
        outcome = cli("compact", store)
        assert outcome.status == 0 and "another program has the store open" in outcome.err
        with pytest.raises(PaecError, match="run paec compact"):
            compact_store(store, purge=True)
        assert translator.translate([demo_pairs()[1][0]]) == [demo_pairs()[1][1]]
    del translator
    compact_store(store, purge=True)
    assert key_files(store) == ["000001.keys.npy"]


def test_a_store_is_replaced_once_no_program_has_it_open(build, tmp_path, caplog):
    source, target = demo_pairs()[12]
    with (build() / "store.sqlite").open("rb"), pytest.raises(PaecError, match="has it open"):
        build(13, overwrite=True)
    caplog.set_level("INFO", "paec")
    with Translator(build(13, overwrite=True), controller="vanilla") as translator:
        assert translator.translate([source]) == [target]
    assert "Going on with the build" in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_segments_are_held_out_without_symbolic_links(build, cli):
    assert cli("evaluate", build(20), "--controllers", "vanilla").status == 0


def test_an_open_file_is_kept_and_named(tmp_path, monkeypatch):
    follow_windows_rules(monkeypatch)
    monkeypatch.setattr(files, "_WAITS", (0,))
    files.write_text(path := tmp_path / "out.csv", "old")
    with path.open(), pytest.raises(PaecError, match=r"out\.csv.*has it open"):
        files.write_text(path, "new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_faiss_can_be_kept_to_one_thread_in_every_thread():
    """Its runtime is its own here too, so the way that macOS needs can be tried."""
    program = """if True:
        import concurrent.futures, os, pathlib
        pathlib.Path.exists = lambda path: path.name == "libomp.dylib"
        from paec_control.store.faiss_library import faiss
        threads = concurrent.futures.ThreadPoolExecutor().submit(faiss.omp_get_max_threads)
        print(threads.result(), os.environ["OMP_NUM_THREADS"])"""
    assert run(sys.executable, "-c", program, env={"OMP_NUM_THREADS": "3"}).stdout == "1 3\n"
