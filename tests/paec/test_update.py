"""`paec update` in a repository. Capital letters stand in for a translation."""

import json
import re
import shutil
import sys

import pytest
from helpers import ROOT, run
from translating import shouted

import paec
from paec import _updating
from paec._engine import Engine
from paec.cli import main

CONFIG = """\
[stores]
de = "../de"
pt-BR = "../pt"

[[files]]
source = "po/app.pot"
target = "po/{locale}.po"

[[files]]
source = "docs/**/*.md"
target = "docs/{lang}/**/*.md"
exclude = ["docs/drafts/**"]

[[files]]
source = "res/values/strings.xml"
target = "res/values-{android}/strings.xml"
"""
SOURCES = {
    "po/app.pot": 'msgid "Save the file"\nmsgstr ""\n\nmsgid "Close it"\nmsgstr ""\n',
    "docs/guide/start.md": "# Getting started\n\nOpen the\nmain window.\n\n- Pick a folder\n",
    "docs/drafts/later.md": "Not yet.\n",
    "res/values/strings.xml": '<resources>\n  <string name="a">Send a message</string>\n'
    '  <string name="b">Delete the folder</string>\n</resources>\n',
}
XML = "res/values-de/strings.xml"


@pytest.fixture(scope="session")
def stores(made_once, tiny_model):
    def make(folder):
        for code in ("de", "pt"):
            paec.build_store(
                folder / code,
                [("Open", "Auf"), ("Shut the door", "Tür zu")],
                model=tiny_model,
                source_language="en",
                target_language=code,
                prefix="translate: ",
                lazy=True,
            )

    return made_once("two-languages", make)


@pytest.fixture
def asked(monkeypatch):
    texts = []

    def translate(self, units, advance=None):
        texts.extend(unit.text for unit in units)
        return [shouted(unit) for unit in units]

    monkeypatch.setattr(Engine, "translate", translate)
    return texts


@pytest.fixture
def repository(tmp_path, stores, tiny_model, monkeypatch):
    for code in ("de", "pt"):
        shutil.copytree(stores / code, tmp_path / code)
    for name, text in {"paec.toml": CONFIG, **SOURCES}.items():
        (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repo" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"


def snapshot(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def stored(repository, source):
    versions = paec.store_history(repository / "../de", source)
    return [each["target"] for each in versions if each["state"] == "in use"]


def changes(before, after):
    return {
        name: [
            line for line in after[name].decode().split("\n") if line not in before[name].decode()
        ]
        for name in after
        if after[name] != before[name] and name != "paec.lock"
    }


def test_a_run_changes_what_changed_and_learns_what_was_edited(cli, repository, asked):
    everything = snapshot(repository.parent)
    check = cli("update", "--check")
    assert check.status == 1 and "de: 7 segments due in 3 files" in check.out
    assert snapshot(repository.parent) == everything and not asked

    first = cli("update")
    assert first.status == 0 and first.out.splitlines()[:2] == [
        "de: translated 7 segments and changed 3 files: 0 ok, 7 to review, 0 failed; "
        "7 awaiting review",
        "  risk 0.21  docs/de/guide/start.md:3  'Open the main window.' → 'OPEN THE MAIN WINDOW.'",
    ]
    before = snapshot(repository)
    assert before.keys() - SOURCES.keys() == {
        *(
            "paec.toml",
            "paec.lock",
            "po/de.po",
            "po/pt_BR.po",
            XML,
            "res/values-pt-rBR/strings.xml",
        ),
        *("docs/de/guide/start.md", "docs/pt-BR/guide/start.md"),
    }
    everything, asked[:] = snapshot(repository.parent), []
    assert cli("update").status == cli("update", "--check").status == 0
    assert snapshot(repository.parent) == everything and not asked

    edit(repository / "docs/guide/start.md", "Pick a folder", "Pick two folders")
    edit(repository / XML, "SEND A MESSAGE", "Nachricht senden")
    edit(repository / "docs/de/guide/start.md", "GETTING STARTED", "Erste Schritte")
    edit(
        repository / "po/de.po",
        '#, fuzzy\nmsgid "Close it"\nmsgstr "CLOSE IT"',
        'msgid "Close it"\nmsgstr "Zu"',
    )
    edit(repository / "po/de.po", "SAVE THE FILE", "Noch unsicher")
    before = snapshot(repository)
    assert "3 reviewed translations to learn" in cli("update", "--check").out
    assert "learned 3 reviewed translations" in cli("update").out
    assert asked == ["Pick two folders"] * 2
    assert changes(before, snapshot(repository)) == {
        f"docs/{code}/guide/start.md": ["- PICK TWO FOLDERS"] for code in ("de", "pt-BR")
    }
    sources = "Send a message", "Getting started", "Close it", "Save the file", "Delete the folder"
    assert [stored(repository, s) for s in sources] == [
        ["Nachricht senden"],
        ["Erste Schritte"],
        ["Zu"],
        [],
        [],
    ]

    everything = snapshot(repository.parent)
    idle = (
        "import sys, paec.cli; assert paec.cli.main(['update']) == 0 and 'torch' not in sys.modules"
    )
    assert "de: up to date" in run(sys.executable, "-c", idle, env={"PYTHONPATH": str(ROOT)}).stdout
    assert snapshot(repository.parent) == everything


def test_a_store_that_is_built_again_learns_people_s_work_but_no_draft(
    cli, repository, asked, stores
):
    cli("update")
    edit(repository / XML, "SEND A MESSAGE", "Nachricht senden")
    cli("update")
    shutil.rmtree(repository / "../de")
    shutil.copytree(stores / "de", repository / "../de")
    assert (
        "Would add 1 segment" in cli("add", "../de", "res/values/strings.xml", XML, "--dry-run").out
    )
    assert "learned 1 reviewed" in cli("update").out
    assert "learned 1 reviewed" in cli("update", "--accept", XML).out
    assert stored(repository, "Delete the folder") == ["DELETE THE FOLDER"]
    cli("update", "--accept", "po/de.po").assert_refused("its own flag")
    cli("update", "--accept", "po/app.pot").assert_refused("no translated file")


def test_drafts_and_failures_are_refilled_only_once_the_memory_has_changed(cli, repository, asked):
    for name, old in zip(
        SOURCES, ("Close it", "Pick a folder", "yet", "Delete the folder"), strict=True
    ):
        edit(repository / name, old, "It will fail")
    assert "3 failed" in cli("update").out
    before, asked[:] = snapshot(repository), []
    assert cli("update", "--check", "--refill", "drafts").status == 0
    cli("update", "--strict").assert_refused("failed or outdated")
    assert snapshot(repository) == before and not asked
    edit(repository / XML, "SEND A MESSAGE", "Nachricht senden")
    result = json.loads(cli("update", "--refill", "drafts", "--json").out)
    assert (result["de"]["due"], result["de"]["learned"], result["pt-BR"]["due"]) == (6, 1, 0)
    assert [each["status"] for each in result["de"]["segments"]] == ["failed"] * 3 + ["review"] * 3
    assert "Send a message" not in asked
    assert cli("update", "--check", "--refill", "drafts").status == 0


@pytest.mark.skipif(not shutil.which("msgmerge"), reason="needs gettext")
@pytest.mark.parametrize("flags", [[], ["--previous"]])
def test_msgmerge_s_stale_entries_are_refilled_and_a_person_s_are_not(
    cli, repository, asked, flags
):
    (repository / "paec.toml").write_text(
        '[stores]\nde = "../de"\n[[files]]\ntarget = "po/{lang}.po"\n'
    )
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nLanguage: de\\n"\n'
    entries = {
        "Save the file": "Datei sichern",
        "Print this page": "Seite drucken",
        "Quit the game": "",
    }
    catalog, template = repository / "po/de.po", repository / "po/app.pot"
    catalog.write_text(
        header + "".join(f'\nmsgid "{s}"\nmsgstr "{t}"\n' for s, t in entries.items())
    )
    cli("update")
    template.write_text(header + "".join(f'\nmsgid "{s}s"\nmsgstr ""\n' for s in entries))
    run("msgmerge", "-q", "--update", "--backup=none", *flags, catalog, template)
    edit(catalog, "Seite drucken", "Seiten drucken")
    asked.clear()
    cli("update")
    assert asked == ["Quit the games"]
    cli("update", "--refill", "fuzzy")
    assert asked[1:] == ["Save the files"] and "Seiten drucken" in catalog.read_text()
    assert catalog.read_text().count("#|") == len(flags)
    run("msgfmt", "--check", "-o", "-", catalog, errors="replace")
    assert cli("update", "--check", "--refill", "fuzzy").status == 0


def test_xliff_and_a_catalog_of_all_languages(cli, repository, asked):
    rules = (
        '[[files]]\nsource = "a.xlf"\ntarget = "a.{lang}.xlf"\n[[files]]\nsource = "A.xcstrings"\n'
    )
    (repository / "paec.toml").write_text(CONFIG.split("[[")[0] + rules)
    units = "".join(
        f'<trans-unit id="{n}"><source>{text}</source></trans-unit>\n'
        for n, text in enumerate(["One", "Two", "To fail"])
    )
    xliff = (
        f'<xliff version="1.2"><file source-language="en"><body>\n{units}</body></file></xliff>\n'
    )
    (repository / "a.xlf").write_text(xliff)
    (repository / "A.xcstrings").write_text('{"sourceLanguage": "en", "strings": {"Hi": {}}}')
    assert cli("update").status == 0
    catalog = json.loads((repository / "A.xcstrings").read_text())
    assert list(catalog["strings"]["Hi"]["localizations"]) == ["de", "pt-BR"]
    before, asked[:] = snapshot(repository), []
    assert cli("update").status == 0 and snapshot(repository) == before and not asked
    edit(repository / "a.xlf", "One", "First")
    edit(
        repository / "a.de.xlf",
        '"needs-review-translation" state-qualifier="mt-suggestion">TWO',
        '"translated">Zwei',
    )
    assert "learned 1" in cli("update", "--language", "de").out and asked == ["First"]
    assert cli("update", "--language", "de", "--check", "--refill", "drafts").status == 1
    cli("update", "--language", "de", "--refill", "drafts")
    assert (
        asked[1:] == ["First", "To fail", "Hi"] and "Zwei" in (repository / "a.de.xlf").read_text()
    )
    assert cli("update", "--language", "de", "--check", "--refill", "drafts").status == 0


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_stopped_run_takes_no_draft_for_a_person_s(cli, repository, asked, monkeypatch, writes):
    cli("update")
    for name, old in (("docs/guide/start.md", "Pick a"), ("res/values/strings.xml", "Send a")):
        edit(repository / name, old, "Find the")
    replacing, left = _updating.replacing, iter(range(writes))

    def stopping(path):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replacing(path)

    with monkeypatch.context() as patch:
        patch.setattr(_updating, "replacing", stopping)
        assert main(["update", "-q"]) == 130
    assert "learned" not in (output := cli("update").out) and "outdated" not in output
    assert "FIND THE" in (repository / XML).read_text()
    assert "before" not in (repository / "paec.lock").read_text()


def test_an_edit_made_during_a_run_stays(cli, repository, asked, monkeypatch):
    cli("update")
    edit(repository / "res/values/strings.xml", "Send a", "Find the")

    def translate(self, units, advance=None):
        (repository / XML).write_text(
            (repository / XML).read_text().replace("DELETE THE FOLDER", "Weg")
        )
        return [shouted(unit) for unit in units]

    monkeypatch.setattr(Engine, "translate", translate)
    cli("update")
    assert (
        ">Weg<" in (repository / XML).read_text() and "FIND THE" in (repository / XML).read_text()
    )
    assert "learned 1" in cli("update").out


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        ("[stores]", "[store]", "did you mean stores?"),
        ('de = "../de"', "de = ../de", "line 2"),
        ('"../pt"', '"../de"', "translates into de, not into pt-BR"),
        ('"../pt"', '"../none"', "there is no store"),
        ("{locale}", "{language}", "unknown 'language'"),
        ("{locale}", "all", "the target of two translations"),
        ("po/{locale}", "../{locale}", "must lie inside"),
        ("app.pot", "other.pot", "no file matches po/other.pot"),
        ("{lang}/**/*.md", "{lang}/*.md", "the same * and **/"),
        ('source = "res/values/strings.xml"', "", "it needs a source"),
        ("{locale}.po", "{locale}.json", "another kind"),
        ("[stores]", 'refill = ["all"]\n[stores]', "it takes drafts, fuzzy, outdated"),
    ],
)
def test_a_faulty_config_stops_the_run_before_anything_is_written(
    cli, repository, asked, old, new, mention
):
    edit(repository / "paec.toml", old, new)
    before = snapshot(repository)
    cli("update").assert_refused(mention)
    assert snapshot(repository) == before


def test_faulty_files_stop_the_run_too(cli, repository, asked, monkeypatch):
    (repository / "docs/secret.md").symlink_to(repository / "../de/store.sqlite")
    cli("update").assert_refused("secret.md", "leads out of")
    (repository / "docs/secret.md").unlink()
    cli("update")
    monkeypatch.chdir(repository / "docs")
    edit(repository / "paec.lock", '  "de": {', '<<<<<<< HEAD\n  "de": {')
    cli("update").assert_refused("paec.lock, line 4", "finish merging")


def test_a_lock_of_version_1_opens(cli, repository, asked):
    shutil.copytree(ROOT / "tests/fixtures/paec_lock_v1", repository, dirs_exist_ok=True)
    result = json.loads(cli("update", "--check", "--json", "--language", "de").out)["de"]
    assert (result["due"], result["learned"], result["waiting"]) == (0, 1, 5)
    assert result["outdated"] == [{"file": "docs/de/guide/start.md", "line": 1}]


def test_every_kind_with_t5(cli, t5_store, tmp_path):
    files = {
        "a.md": "Read the [setup guide](a.md) before you\nopen the **main window**.\n",
        "b.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nWelcome to\n\n"
        "00:02.000 --> 00:03.000\nthe tour.\n",
        "en.json": '{"a": "Changes have been saved.", "b": "Hello, {{name}}!"}',
        "package.json": '{"name": "window"}',
        "c.rst": "Title\n=====\n",
    }
    (tmp_path / "site").mkdir()
    for name, text in files.items():
        (tmp_path / "site" / name).write_text(text)
    assert cli("translate", t5_store, tmp_path / "site", "-o", tmp_path / "out").status == 0
    found = {name: data.decode() for name, data in snapshot(tmp_path / "out").items()}
    assert found.keys() == {"a.md", "b.vtt", "en.json"}
    assert "](a.md)" in found["a.md"] and "**Hauptfenster**" in found["a.md"]
    assert re.fullmatch(
        r"WEBVTT\n\n00:01.* 00:02.000\n.*illkommen\n\n00:02.*\n.*Tour.\n", found["b.vtt"]
    )
    assert json.loads(found["en.json"])["a"] == "Änderungen wurden gespeichert."
    cli("translate", t5_store, tmp_path / "site/c.rst").assert_refused(".rst is marked-up text")
