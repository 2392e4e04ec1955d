import json
import re
import unicodedata
from contextlib import closing

import lxml.html
import pytest
from helpers import write_pair

from paec import build_store
from paec._engine import Engine
from paec_control.explain.page import as_html
from paec_control.explain.terminal import as_text
from paec_control.types import Passage, Translation, Unit

NEW = "The dashboard is very large."


def test_each_token_has_its_action_weight_and_sources(cli, t5_store, tmp_path):
    text = f"{NEW}\n\nChanges have been saved.\nThe dose must be ≥ 7 mg.\n***"
    facts = json.loads(cli("explain", t5_store, text, "--json", "--html", tmp_path / "p.html").out)
    written, exact, adapted, copied = facts["passages"]
    assert [p["how"] for p in facts["passages"]] == ["model", "exact", "adapted", "copied"]
    *tokens, end = written["tokens"]
    assert "".join(token["text"] for token in tokens).strip() == written["translation"]
    assert end["end"] and "Schaltzentrale" in written["translation"]
    for token in tokens:
        votes = sum(vote["share"] for vote in token["votes"])
        assert votes == pytest.approx(token["mix_weight"], abs=0.05)
        assert (token["action"] == "search") == (token["k"] > 0)
    changed = next(token for token in tokens if token["text"] == " Schalt")
    assert changed["changed"] and changed["model_choice"] == "Dashboard"
    cited = [passage["segments"][0] for passage in (written, exact, adapted)]
    assert [segment["line"] for segment in cited] == [6, 1, 4]
    assert all(segment["file"].endswith("memory.en") for segment in cited)
    assert not (exact["tokens"] or copied["segments"])

    shown = as_text(facts)
    row = (
        rf"^{changed['text'].strip()} +search exact, k=\d+ +{changed['mix_weight']:.2f} +\S+ +\[\d"
    )
    assert re.search(row, shown, re.M)
    page = lxml.html.parse(tmp_path / "p.html").getroot()
    assert not page.xpath("//script | //*[@src or @href]")
    for view in (shown, page.text_content()):
        for phrase in ("memory.en:6", "Die Schaltzentrale ist leer.", "Exact match", "Adapted"):
            assert phrase in view


@pytest.mark.parametrize("options", [{"controller": "none"}, {"controller": "vanilla", "beam": 3}])
def test_tracing_changes_no_translation(tiny_store, options):
    with closing(Engine(tiny_store, **options)) as engine:
        facts = engine.explain(Unit(NEW))
        assert facts["translation"] == engine.translate([Unit(NEW)])[0].text
    actions = {token["action"] for token in facts["passages"][0]["tokens"]}
    assert actions == {"skip" if options["controller"] == "none" else "search"}
    assert json.loads(json.dumps(facts)) == facts


def test_a_segment_cannot_command_the_terminal_or_the_page(cli, tiny_model, tmp_path):
    pair = "Ring \x1b[2J\x07 now", "<i>Jetzt</i> \x1b]0;x\x07 \x9b31m \u202e läuten"
    files = write_pair(tmp_path / "<i>\x1b[1m", [pair])
    store = tmp_path / "store"
    build_store(store, files, model=tiny_model, source_language="en", target_language="de")
    text = f"{pair[0]}\nRing \x1b[2J later"
    shown = cli("explain", store, text, "--lambda", 0.9, "--html", tmp_path / "p.html").out
    assert r"\x1b]0;x\x07 \x9b31m \u202e läuten" in shown
    assert {c for c in shown if unicodedata.category(c).startswith("C")} == {"\n"}
    page = (tmp_path / "p.html").read_text("utf-8")
    assert "<i>" not in page and "&lt;i&gt;Jetzt" in page


def test_a_segment_that_was_removed_meanwhile_is_named_as_such(tiny_store, monkeypatch):
    with closing(Engine(tiny_store, controller="vanilla", mix_weight=0.9)) as engine:
        monkeypatch.setattr(type(engine.store.segments), "find", lambda self, number: None)
        facts = engine.explain(Unit(NEW))
    assert all("removed from the memory" in view(facts) for view in (as_text, as_html))


def test_each_view_shows_the_status_and_a_failure_as_such(tiny_store):
    passages = (
        Passage("Odd", "Seltsam", "model", status="review", risk=0.62, reasons=("it is <new>",)),
        Passage("Lost", "Lost", "copied", status="failed", risk=1.0, reasons=("it loops",)),
    )
    result = Translation("Seltsam\nLost", passages=passages, status="failed", risk=1.0)
    with closing(Engine(tiny_store)) as engine:
        facts = engine.explanation(Unit("Odd\nLost"), result)
    assert [each["status"] for each in (facts, *facts["passages"])] == [
        "failed",
        "review",
        "failed",
    ]
    shown, page = as_text(facts), lxml.html.fromstring(as_html(facts))
    assert "status       review, high risk 62%: it is <new>\n" in shown
    assert "source       Lost\nstatus       failed: it loops\n" in shown
    odd, lost = (" ".join(each.text_content().split()) for each in page.find_class("passage"))
    assert "high risk 62% it is <new>" in odd and lost.startswith("failed it loops")
    assert "nothing to translate" not in shown + lost


def test_bad_arguments_are_refused(cli, tiny_store, tmp_path):
    cli("explain", tiny_store, " ").assert_refused("TEXT")
    cli("explain", tiny_store, "caf\udce9").assert_refused("TEXT")
    cli("explain", tiny_store, "a", "--html", tmp_path / "no/p.html").assert_refused("no folder")
