"""The commands and the code of the README and of PAEC's pages."""

import re
import shlex

import pytest
from documents import doc_blocks, run_document
from helpers import ROOT, write_lines

import paec
from paec.cli import _parse

DOCS = ROOT / "docs"
PAGES = {path.name: path.read_text("utf-8") for path in sorted(DOCS.glob("paec*.md"))}


def python_in(page):
    (code,) = (code for language, code in doc_blocks(DOCS / page) if language == "python")
    return code


def test_the_readme_runs(t5_store, tmp_path):
    paec.export_store(t5_store, tmp_path / "memory.tmx")
    output = run_document(ROOT / "README.md", tmp_path)
    assert "Änderungen wurden" in output and "esm minus frozen" in output
    assert "Der Papierkorb ist voll." in output


def test_the_tutorial_prints_what_it_shows(tmp_path):
    output = run_document(DOCS / "paec-tutorial.md", tmp_path)
    shown = re.findall(r"^```text\n(.*?)^```", PAGES["paec-tutorial.md"], re.M | re.S)
    assert len(shown) == 2 and all(text in output for text in shown)
    assert "memory.csv:3" in output
    assert re.search(r'msgstr ".*Warenkorb.*%\(name\)s', (tmp_path / "de.po").read_text("utf-8"))
    exported = (tmp_path / "memory.tmx").read_text("utf-8")
    assert "Die Bahn" in exported and "ist leer" in exported
    assert '"status": "review"' in output and "removal" in output


def test_the_python_of_the_other_pages_runs(cli, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_in("paec.md"), {})
    assert "Änderungen wurden nicht gespeichert." in capfd.readouterr().out

    write_lines(tmp_path / "near.py", [python_in("paec-controllers.md")])
    source = write_lines(tmp_path / "source", ["Changes have been lost."])
    assert (
        "Änderungen" in cli("translate", "my-store", source, "--controller", "near.py:NearOnly").out
    )


def test_every_command_shown_parses():
    blocks = re.findall(r"^```sh\n(.*?)^```", "".join(PAGES.values()), re.M | re.S)
    commands = re.findall(r"^paec ([^#>\n]*)", "".join(blocks).replace("\\\n", ""), re.M)
    assert len(commands) > 20
    for command in commands:
        _parse(shlex.split(command))


def test_every_flag_and_public_name_is_documented(cli):
    manual = "".join(PAGES.values())
    commands = re.findall(r"^    (\w+)", cli("--help").out, re.M)
    assert len(commands) > 10
    for command in commands:
        assert f"`{command}`" in PAGES["paec.md"]
        for names in re.findall(r"^  (-.*?)(?:  |$)", cli(command, "--help").out, re.M):
            flags = set(re.findall(r"--[\w-]+", names)) - {"--help"}
            assert not flags or any(flag in manual for flag in flags), (command, flags)
    methods = (name for name in vars(paec.Translator) if not name.startswith("_"))
    assert not [name for name in (*paec.__all__, *methods) if f"`{name}" not in PAGES["paec.md"]]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    prose = re.sub(r"(`+).*?\1", "code", prose)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, (file, anchor)
