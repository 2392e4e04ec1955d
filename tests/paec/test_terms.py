"""Terms that corrections teach, and the store's glossary, with t5-small."""

import json
import shutil

import pytest
from helpers import write_lines

from paec import PaecError, Terms, Translator, build_store, compact_store

FIRST = "The dashboard is hidden.", "Die Startseite ist versteckt."
SECOND = "Close the dashboard now.", "Schließen Sie jetzt die Startseite."
CONTRARY = "The dashboard is broken.", "Die Schaltzentrale ist kaputt."
NEW = "Nobody may print the dashboard."


@pytest.fixture(scope="module")
def loaded(t5_store, tmp_path_factory):
    store = shutil.copytree(t5_store, tmp_path_factory.mktemp("terms") / "store")
    with Translator(store) as translator:
        yield store, translator


@pytest.fixture
def store(loaded):
    """What a test changes is undone after it."""
    store, translator = loaded
    last = translator.history()[0]["id"]
    yield store
    for change in translator.history(limit=100):
        is_ours = change["id"] > last and change["kind"] not in ("undo", "purge")
        if is_ours and not change["undone_by"]:
            translator.undo(change["id"])
    assert Terms(store).list() == []


@pytest.fixture
def translator(loaded, store):
    return loaded[1]


def listed(store, **options):
    return {(t["source"], t["target"]): t["status"] for t in Terms(store).list(**options)}


def test_a_term_is_learned_strengthened_withdrawn_and_forgotten(translator, store):
    before = translator.translate(NEW)
    plain = translator.add([FIRST], learn=False)
    assert plain["terms"] == [] and "Startseite" not in translator.translate(NEW)
    translator.undo()

    first = translator.add([FIRST])
    (term,) = first["terms"]
    assert (term["source"], term["target"], term["status"]) == (
        "dashboard",
        "Startseite",
        "learned",
    )
    assert "Startseite" in translator.translate(NEW)
    assert "Startseiten" in translator.translate("All dashboards are new.")
    assert translator.translate("The dashboard is empty.") == "Die Schaltzentrale ist leer."

    second = translator.add([SECOND])
    assert second["terms"][0]["confidence"] > term["confidence"]
    contrary = translator.add([CONTRARY])
    assert listed(store, all=True)["dashboard", "Startseite"] == "withdrawn"
    assert "Startseite" not in translator.translate(NEW)

    translator.undo(contrary["change"])
    assert "Startseite" in translator.translate(NEW)
    for made in (first, second):
        translator.undo(made["change"])
    assert listed(store, all=True) == {} and translator.translate(NEW) == before


def test_mending_another_word_of_the_correction_keeps_its_term(translator, store):
    translator.add([FIRST])
    translator.add([(FIRST[0], "Die Startseite ist versteckt!")])
    assert listed(store) == {("dashboard", "Startseite"): "learned"}
    translator.add([(FIRST[0], "Die Konsole ist versteckt.")])
    assert listed(store) == {("dashboard", "Konsole"): "learned"}
    translator.remove(FIRST[0])
    assert listed(store, all=True) == {}


def test_what_is_no_change_of_a_term_teaches_none(translator, store):
    corrections = [
        ("Changes have been saved.", "Die Änderungen sind gespeichert worden."),
        ("Discard your changes", "Verwerfe deine Änderung"),
        ("The dose must be ≥ 5 mg.", "Die Dosis muss ≥ 6 mg betragen."),
        ("Recent changes to this page", "Was hier neulich alles so geschah, liest du unten"),
    ]
    translator.add(corrections)
    assert listed(store) == {}


def test_a_glossary_outranks_a_learned_term(translator, store):
    translator.add([FIRST])
    with Translator(store, glossary={"dashboard": "Tafel"}) as given:
        assert "Tafel" in given.translate(NEW)
        stored = Terms(store).add({"dashboard": "Konsole"})
        assert "Tafel" in given.translate(NEW) and "Konsole" in translator.translate(NEW)
    assert listed(store, all=True)["dashboard", "Startseite"] == "outranked"
    translator.undo(stored["change"])
    assert "Startseite" in translator.translate(NEW)


def test_the_commands_learn_explain_accept_and_reject(cli, translator, store, tmp_path):
    reviewed = write_lines(tmp_path / "reviewed.tsv", ["en\tde", "\t".join(FIRST)])
    assert "Learned dashboard → Startseite" in cli("add", store, reviewed).out
    explained = cli("explain", store, NEW, "--html", tmp_path / "why.html").out
    for shown in (explained, (tmp_path / "why.html").read_text("utf-8")):
        assert "learned from 1 correction" in shown and FIRST[0] in shown and "reviewed" in shown
    (term,) = translator.explain(NEW)["passages"][0]["terms"]
    assert (term["written"], term["corrections"][0]["target"]) == ("Startseite", FIRST[1])
    assert "Schaltzentrale" in cli("terms", store).out

    assert "Rejected 1 term" in cli("terms", store, "reject", "dashboard").out
    assert translator.add([SECOND])["terms"] == []
    assert listed(store, all=True) == {("dashboard", "Startseite"): "rejected"}
    assert cli("terms", store, "accept", "dashboard").status == 0
    translator.add([CONTRARY])
    assert listed(store)["dashboard", "Startseite"] == "glossary"
    assert "Startseite" in translator.translate(NEW)
    assert "terms (paec terms accept)" in cli("history", store).out


def test_a_purge_leaves_no_term_of_the_text_in_any_file(translator, store):
    def files_with(word):
        return [f for f in store.rglob("*") if f.is_file() and word.encode() in f.read_bytes()]

    translator.add([("The dashboard is old.", "Die Quorbelzentrale ist alt.")])
    Terms(store).add({"Zanthic": "Zanthik", "valve": "Hahn"})
    assert len(listed(store)) == 3
    translator.remove("The dashboard is old.", purge=True)
    translator.remove(containing="zanthi", purge=True)
    assert list(listed(store, all=True)) == [("valve", "Hahn")]
    Terms(store).add({"valve": "Ventil"})
    compact_store(store, purge=True)
    assert not any(map(files_with, ("Quorbel", "anthi", "Hahn")))
    assert list(listed(store)) == [("valve", "Ventil")]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "tbx"])
def test_an_export_reads_back_and_stays_text(cli, store, tmp_path, suffix):
    glossary = {"=SUM(A1)": "+1", 'a "b", <c> & d': "Ä;ö", "Wagtail": "", "page": "Seite"}
    added = Terms(store).add(glossary)
    before, file = listed(store), tmp_path / f"terms.{suffix}"
    assert "4 terms" in cli("terms", store, "export", file).out
    assert suffix == "tbx" or "\n=SUM" not in file.read_text("utf-8")
    for term in added["terms"]:
        Terms(store).remove(term["source"])
    assert listed(store) == {} and cli("terms", store, "import", file).status == 0
    assert listed(store) == before and ("Wagtail", "Wagtail") in before


def test_mining_finds_terms_and_inconsistencies(cli, tiny_store, tmp_path):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    mined = {t["source"]: t["target"] for t in Terms(store).mine()}
    assert {"page": "Seite", "password": "Passwort", "image": "Bild"}.items() <= mined.items()
    Terms(store).reject("page", "Seite")
    Terms(store).add({"password": "Kennwort"})
    assert cli("terms", store, "mine", "-o", tmp_path / "mined.csv").status == 0
    rows = (tmp_path / "mined.csv").read_text("utf-8")
    assert "\nimage,Bild," in rows and "\npage," not in rows and "\npassword," not in rows
    first, *others = json.loads(cli("terms", store, "check", "--json").out)
    assert (first["source"], first["required"]) == ("password", "Kennwort")
    assert all("asswor" in segment["target"] for segment in first["wordings"][1]["segments"])
    assert others and all(len(other["wordings"]) > 1 for other in others)
    assert "memory.en:" in cli("terms", store, "check", "password").out


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["accept", "nothing"], "no learned term for 'nothing'"),
        (["accept"], "name a term"),
        (["remove", "nothing"], "no term in its glossary"),
        (["add", "a", "b", "c"], "quote a term"),
        (["add", " ", "b"], "term"),
        (["add", "a\x1b[0m", "b"], "not text"),
        (["export", "terms.txt"], ".csv, .tsv or .tbx"),
        (["import", "missing.csv"], "missing.csv"),
        (["mine", "--all"], "--all does not apply"),
    ],
)
def test_a_wrong_command_is_refused(cli, store, arguments, mention):
    cli("terms", store, *arguments).assert_refused(mention)


def test_an_export_may_not_go_into_the_store(store):
    with pytest.raises(PaecError, match="store"):
        Terms(store).export(store / "terms.csv")


def test_terms_carry_over_a_rebuild_with_another_model(translator, store, tiny_model, tmp_path):
    correction = translator.add([FIRST])["change"]
    Terms(store).add({"page": "Blatt"})
    before, copy = Terms(store).list(), shutil.copytree(store, tmp_path / "copy")
    languages = {"source_language": "en", "target_language": "de"}
    build_store(copy, [("Yes", "Ja")], model=tiny_model, overwrite=True, **languages)
    assert Terms(copy).list() == before and len(before) == 2
    with Translator(copy) as rebuilt:
        rebuilt.undo(correction)
    assert listed(copy) == {("page", "Blatt"): "glossary"}
