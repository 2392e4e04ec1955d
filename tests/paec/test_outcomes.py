"""How `paec translate` shows statuses. The pipeline is made to fail every text with "Bad"."""

import json

import polib
import pytest
from helpers import demo_pairs, write_lines

from paec_control.pipeline import checks
from paec_control.types import Finding

KNOWN, STORED = next(pair for pair in demo_pairs()[:500] if "".join(pair).isalpha())


@pytest.fixture
def translate(cli, tiny_store, tmp_path, monkeypatch):
    def bad(hypothesis, job):
        return [Finding("bad", "it is bad", fatal=True)] if "Bad" in hypothesis.source else []

    monkeypatch.setattr(checks, "CHECKS", (bad,))
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cli("translate", tiny_store, "--controller", "vanilla", *arguments)


def test_a_failed_line_keeps_its_source_and_is_named(translate, tmp_path):
    write_lines(tmp_path / "a.txt", [KNOWN, "Bad line"])
    result = translate("a.txt")
    assert (result.status, result.out) == (0, f"{STORED}\nBad line\n")
    assert "a.txt, line 2: not translated: it is bad" in result.err
    assert result.err.endswith("1 by an exact match: 1 ok, 0 to review, 1 failed\n")

    translate("a.txt", "--json", "--strict", "-o", "a.jsonl").assert_refused("1 segment failed")
    good, bad = map(json.loads, (tmp_path / "a.jsonl").read_text("utf-8").splitlines())
    assert (good["status"], good["line"]) == ("ok", 1)
    assert good["match"] == {"source": KNOWN, "target": STORED, "percent": 100}
    assert [bad[key] for key in ("translation", "status", "risk", "reasons")] == [
        "Bad line", "failed", 1, ["it is bad"],
    ]  # fmt: skip


def test_a_folder_is_written_while_its_records_are_printed(translate, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "a.html").write_text(f"---\nx: y\n---\n<p>{KNOWN}\n<p>Bad &#38; <b>bold</b>\n")
    (site / "b.pot").write_text(f'msgid "{KNOWN}"\nmsgstr ""\n\nmsgid "Bad"\nmsgstr ""\n')
    result = translate("site", "-o", "de", "--json")
    records = map(json.loads, result.out.splitlines())
    assert [(r["line"], r["status"]) for r in records] == [
        (4, "ok"), (5, "failed"), (1, "ok"), (4, "failed"),
    ]  # fmt: skip
    assert (tmp_path / "de/a.html").read_text("utf-8").endswith("<p>Bad &#38; <b>bold</b>\n")
    good, bad = catalog = polib.pofile(tmp_path / "de/b.po")
    assert (good.fuzzy, bad.msgstr, bad.tcomment) == (True, "", "paec: failed: it is bad")

    bad.msgstr = "Schlecht"
    catalog.save()
    assert "kept 1 translation" in translate("site/b.pot", "-o", "de/b.po", "--strict").err
    assert polib.pofile(tmp_path / "de/b.po")[1].msgstr == "Schlecht"


def test_what_would_lose_work_or_take_too_long_is_refused(translate, tmp_path):
    write_lines(tmp_path / "a.txt", ["a", "<i>a " * 33 + "</i>" * 33])
    translate("a.txt").assert_refused("a.txt, line 2", "the limit is 32")
    write_lines(tmp_path / "a.pot", ['msgid "a"', 'msgstr ""'])
    broken = write_lines(tmp_path / "de.po", ['msgid "a"', 'msgstr "years of work'])
    translate("a.pot", "-o", "de.po").assert_refused("de.po, line 2")
    translate("a.txt", "-o", "de.po").assert_refused("de.po is a catalog")
    assert "years of work" in broken.read_text()
