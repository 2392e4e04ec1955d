import json
import re
import urllib.error
import urllib.request

import pytest
import requests
from helpers import ROOT, run
from libretranslatepy import LibreTranslateAPI
from prometheus_client.parser import text_string_to_metric_families

from paec.server import limits
from paec_control.types import Passage, Translation

SAVED, GESPEICHERT = "Changes have been saved.", "Änderungen wurden gespeichert."
EXACT = {
    "translatedText": GESPEICHERT,
    "status": "ok",
    "risk": 0,
    "reasons": [],
    "match": {"source": SAVED, "target": GESPEICHERT, "percent": 100},
}
PAIR = {"source": "en", "target": "de"}


def test_libretranslatepy_works(server):
    client = LibreTranslateAPI(server.url, api_key="ignored, as the server has none")
    assert "Änderungen" in client.translate("Changes have not been saved.", "en", "de")
    assert client.translate(f" {SAVED}\r\n\r\n", "auto", "de") == f" {GESPEICHERT}\r\n\r\n"
    assert client.detect(SAVED)[0]["language"] == "en"
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]
    assert server.ask("GET", "/frontend/settings").json["keyRequired"] is False


def test_fields_come_in_every_way_that_clients_send_them(server):
    fields, url = {"q": SAVED, **PAIR}, f"{server.url}/translate"
    for way in (
        {"json": fields | {"format": None, "api_key": "", "alternatives": 0, "secret": "x"}},
        {"json": fields | {"source": "EN-us", "target": "de_DE"}},
        {"data": fields | {"format": ""}},
        {"data": json.dumps(fields).encode("utf-8-sig")},
        {"data": iter([json.dumps(fields).encode()])},
        {"params": fields},
        {"params": PAIR, "data": {"q": SAVED}},
        {"files": {name: (None, value) for name, value in fields.items()}},
    ):
        assert requests.post(url, **way).json() == EXACT, way
    for form in ({"q": [SAVED, SAVED]}, {"q[]": [SAVED, SAVED]}):
        assert requests.post(url, form | PAIR).json() == {k: [v] * 2 for k, v in EXACT.items()}
    assert server.ask("POST", "//translate/", fields).status == 200


def test_the_answer_is_a_list_where_q_is_one(server):
    options = {"source": "auto", "alternatives": 3}
    detected = {"language": "en", "confidence": pytest.approx(95, abs=5)}
    assert server.translate(SAVED, **options).json == {
        **EXACT,
        "detectedLanguage": detected,
        "alternatives": [],
    }
    assert server.translate(["", SAVED], **options).json == {
        "translatedText": ["", GESPEICHERT],
        "status": ["ok", "ok"],
        "risk": [0, 0],
        "reasons": [[], []],
        "match": [None, EXACT["match"]],
        "detectedLanguage": [{"language": "en", "confidence": 0}, detected],
        "alternatives": [[], []],
    }


def test_html_keeps_its_markup(server):
    pages = [f'<p class="a">{SAVED}</p><script>var saved = 1 < 2</script>', "<br>"]
    answer = server.translate(pages, format="html").json["translatedText"]
    assert answer == [page.replace(SAVED, GESPEICHERT) for page in pages]
    assert server.translate("<hr>", format="html").json["translatedText"] == "<hr>"


def test_a_text_is_as_doubtful_as_its_worst_part(server, monkeypatch):
    def judged(unit):
        verdict = {"status": "review", "risk": 0.25, "reasons": ("it is new",)}
        if "Lost" in unit.text:
            verdict = {"status": "failed", "risk": 1.0, "reasons": ("it loops",)}
        passage = Passage(unit.text, unit.text, "model", **verdict)
        return Translation(unit.text, passages=(passage,), **verdict)

    monkeypatch.setattr(server.engine, "translate", lambda units, trace: list(map(judged, units)))
    long = "A line of a long text.\n" * 300 + "Lost"
    for text, kind in ((long, "text"), ("<p>One</p><p>Two</p><p>Lost</p>", "html")):
        answer = server.translate([text, "Fine"], format=kind, passages=True).json
        assert (answer["status"], answer["risk"]) == (["failed", "review"], [1, 0.25])
        assert answer["reasons"] == [["it is new", "it loops"], ["it is new"]]
        (failed,) = [each for each in answer["passages"][0] if each["status"] == "failed"]
        assert failed["source"].endswith("Lost") and failed["reasons"] == ["it loops"]


def test_alternatives_differ_keep_the_markup_and_leave_the_translation_as_it_is(server):
    texts = ["We could not find %s in the <b>large</b> folder.", "This task is quite difficult."]
    plain = server.translate(texts).json
    answer = server.translate(texts, alternatives=2).json
    marked, free = answer.pop("alternatives")
    assert answer == plain == server.translate(texts).json
    assert len({*free, plain["translatedText"][1]}) == 3
    assert all("Aufgabe" in text and text.endswith(".") for text in free)
    assert marked and all("%s" in text and re.search("<b>.+</b>", text) for text in marked)

    for target, context in (("Ebene", "2D"), ("Schicht", "Net"), ("Lage", None)):
        server.ask("POST", "/segments", {"source": "Layer", "target": target, "context": context})
    answer = server.translate("Layer\n", alternatives=99).json
    assert (answer["translatedText"], answer["alternatives"]) == (
        "Lage\n",
        ["Schicht\n", "Ebene\n"],
    )


@pytest.mark.parametrize(
    ("body", "mention"),
    [
        (PAIR, "Invalid request: missing q parameter"),
        ({"q": "", **PAIR}, "Invalid request: missing q parameter"),
        ({"q": "a", "source": "en"}, "Invalid request: missing target parameter"),
        ({"q": "a", "source": "fr", "target": "de"}, "fr is not supported"),
        ({"q": "a", "source": "en", "target": "?!"}, "?! is not supported"),
        ({"q": "a", "format": "pdf", **PAIR}, "format: "),
        ({"q": ["a", 1], **PAIR}, "q: "),
        ({"q": "\ud800", **PAIR}, "not JSON"),
        (b'{"q": ' + b"[" * 5000, "not JSON"),
        (b"q=%E4&source=en&target=de", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_libretranslate_s_kind_of_error(server, body, mention):
    answer = server.ask("POST", "/translate", body)
    assert answer.status == 400 and list(answer.json) == ["error"]
    assert mention in answer.json["error"]


def test_other_faults_have_that_shape_too(server):
    assert server.ask("GET", "/docs").json == {"error": "Not Found"}
    assert server.ask("GET", "/translate").status == 405
    for kind, body in (("application/json", "[1]"), ("multipart/form-data", "x")):
        assert server.ask("POST", "/translate", body, {"Content-Type": kind}).status == 400
    upload = requests.post(f"{server.url}/translate", PAIR, files={"q": ("a.txt", SAVED)})
    assert upload.status_code == 400 and "file" in upload.json()["error"]


def test_what_is_too_large_is_refused_without_the_engine(server):
    long = "a" * (limits.SEGMENT_CHARACTERS + 1)
    nested = "a <b>" * 33 + "a" + "</b>" * 33
    many = {"segments": [{"source": "a", "target": "b"}] * (limits.SEGMENTS + 1)}
    with server.held():
        announced = {"Content-Length": str(limits.BODY_BYTES + 1)}  # and never sent
        endless = server.send("POST", "/translate", None, {"Transfer-Encoding": "chunked"})
        endless.send(b"%x\r\n%s\r\n" % (limits.BODY_BYTES + 1, b" " * (limits.BODY_BYTES + 1)))
        for answer in (
            server.read(endless),
            server.ask("POST", "/translate", None, announced),
            server.translate("a " * limits.CHARACTERS),
            server.translate(["a"] * (limits.TEXTS + 1)),
            server.translate(long),
            server.translate(nested),
            server.translate(nested, format="html"),
            server.ask("POST", "/explain", {"q": nested}),
            server.ask("POST", "/explain", {"q": long}),
            server.ask("POST", "/segments", {"source": "a", "target": long}),
            server.ask("POST", "/segments", many),
        ):
            assert answer.status == 413 and "the limit is" in answer.json["error"]
        with pytest.raises(urllib.error.HTTPError, match="413"):  # it sends all before it reads
            urllib.request.urlopen(f"{server.url}/translate", b" " * 3 * limits.BODY_BYTES)


def test_a_correction_shapes_the_next_translation_until_it_is_removed(server):
    source, near = "The old lighthouse is closed today.", "The old lighthouse is very tall."
    segment = {"source": source, "target": "Die alte Feuerwarte ist heute geschlossen."}
    before = server.translate([source, near]).json["translatedText"]
    assert "Feuerwarte" not in str(before)
    assert server.ask("POST", "/segments", segment).json["added"] == 1
    assert server.ask("POST", "/segments", {"segments": [segment]}).json["unchanged"] == 1
    exact, shaped = server.translate([source, near]).json["translatedText"]
    assert exact == segment["target"] and "Feuerwarte" in shaped and "geschlossen" not in shaped

    (passage,) = server.ask("POST", "/explain", {"q": source}).json["passages"]
    (cited,) = passage["segments"]
    assert (passage["how"], cited["file"]) == ("exact", "server")
    assert server.ask("DELETE", f"/segments?id={cited['id']}").json["removed"] == 1
    assert server.translate([source, near]).json["translatedText"] == before
    assert server.ask("POST", "/segments", segment).json["removed_before"] == 1
    assert server.ask("POST", "/segments", segment | {"restore": True}).json["added"] == 1
    assert server.ask("DELETE", "/segments", {"source": source}).json["removed"] == 1


def test_the_newest_correction_of_a_context_wins(server):
    for target, context in (("Rauf", None), ("Ausgehend", "Net"), ("Hoch", None), ("Rauf", None)):
        server.ask("POST", "/segments", {"source": "Upwards", "target": target, "context": context})
        assert server.translate("Upwards", context=context).json["translatedText"] == target
    assert server.translate("Upwards", context="Net").json["translatedText"] == "Ausgehend"
    page = '<p title="Upwards">Upwards</p>'
    for context, target in (("Net", "Ausgehend"), (None, "Rauf")):
        answer = server.translate(page, format="html", context=context).json
        assert answer["translatedText"] == page.replace("Upwards", target)


@pytest.mark.parametrize(
    ("method", "fields", "mention"),
    [
        ("POST", {"source": "a"}, "target"),
        ("POST", {"source": "a", "target": " "}, "blank"),
        ("POST", {"source": "a", "target": "b", "contxt": "c"}, "contxt"),
        ("POST", {"segments": []}, "segments"),
        ("DELETE", {}, "give id"),
        ("DELETE", {"context": "c"}, "give id"),
        ("DELETE", {"id": [], "source": "a"}, "give id"),
        ("DELETE", {"id": 2**70}, "id"),
    ],
)
def test_an_unclear_change_is_refused(server, method, fields, mention):
    answer = server.ask(method, "/segments", fields)
    assert answer.status == 400 and mention in answer.json["error"]


def test_health_metrics_and_openapi(engine, serve):
    server = serve(engine)
    assert server.ask("GET", "/health").json == {"status": "ok"}
    server.translate(SAVED), server.translate(""), server.ask("GET", "/made-up")
    families = text_string_to_metric_families(server.ask("GET", "/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    for route, status in (("/translate", "200"), ("/translate", "400"), ("other", "404")):
        assert samples["paec_requests_total", route, status] == 1
    assert samples["paec_segments",] > 100 and samples["paec_exact_matches_total",] >= 1

    manual = (ROOT / "docs/paec-server.md").read_text("utf-8")
    paths = server.ask("GET", "/openapi.json").json["paths"]
    assert {"/translate", "/segments"} <= set(paths)
    assert all(f"`{way.upper()} {path}`" in manual for path in paths for way in paths[path])
    assert "422" not in paths["/translate"]["post"]["responses"]


def test_the_requests_in_the_manual_work(server):
    manual = (ROOT / "docs/paec-server.md").read_text("utf-8")
    commands = [line for line in manual.splitlines() if line.startswith("curl ")]
    assert len(commands) > 2
    for command in commands:
        run("sh", "-c", command.replace("localhost:5000", server.url) + " --fail --noproxy '*'")
