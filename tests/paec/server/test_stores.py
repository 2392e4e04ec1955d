"""Several stores behind one server, and the detection of a text's language."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from libretranslatepy import LibreTranslateAPI
from prometheus_client.parser import text_string_to_metric_families

from paec._engine import Engine
from paec.commands import serve as command
from paec.server.limits import Refusal
from paec.server.listener import listen, url_of
from paec.server.stores import Stores, languages_of
from paec_control.models import huggingface
from paec_control.types import ModelSpec

SAVED, GESPEICHERT = "Changes have been saved.", "Änderungen wurden gespeichert."
FRENCH = "Les modifications ont été enregistrées."
SPANISH = "Los cambios se han guardado correctamente en el servidor."


def test_the_command_loads_one_model_for_all_its_stores(cli, team_stores, monkeypatch):
    def visit(url):
        try:
            client = LibreTranslateAPI(url)
            pairs = (SAVED, "en", "de"), (SAVED, "en", "fr"), (FRENCH, "fr", "de")
            answers = [client.translate(*pair, timeout=120) for pair in pairs]
            with urlopen(f"{url}/metrics") as metrics:
                return answers, client.languages(), metrics.read().decode()
        finally:
            if signal.getsignal(signal.SIGTERM) is not usual:
                os.kill(os.getpid(), signal.SIGTERM)

    def listen_and_visit(*arguments):
        listener = listen(*arguments)
        visits.append(pool.submit(visit, url_of(listener)))
        return listener

    visits, loads, load, usual = [], [], huggingface.network_of, signal.getsignal(signal.SIGTERM)
    monkeypatch.delenv("PAEC_API_KEY", raising=False)
    monkeypatch.setattr(command, "listen", listen_and_visit)
    monkeypatch.setattr(huggingface, "network_of", lambda *a: loads.append(a) or load(*a))
    with ThreadPoolExecutor() as pool:
        assert cli("serve", *team_stores, "--port", 0).status == 0
    translations, languages, metrics = visits[0].result()
    # Those were exact matches, so it was the warm-up that decoded.
    assert "paec_sentences_total 3.0" in metrics and "paec_tokens_total 0.0" not in metrics
    assert len(loads) == 1
    assert translations == [GESPEICHERT, FRENCH, "Aus dem Französischen."]
    assert languages == [
        {"code": "en", "name": "English", "targets": ["de", "fr"]},
        {"code": "de", "name": "German", "targets": []},
        {"code": "fr", "name": "French", "targets": ["de"]},
    ]


def test_a_lent_model_computes_what_the_store_s_own_would(engines, team_stores):
    def keys(engine):
        return engine.host.teacher_force([[7, 8, 9]], [[9, 8]]).keys

    for engine, store in zip(engines[1:], team_stores[1:], strict=True):
        alone = Engine(store)
        assert keys(engine).equal(keys(alone)) and not keys(engine).equal(keys(engines[0]))
        alone.close()


def test_what_would_be_ambiguous_is_refused_at_the_start(cli, team_stores, tmp_path):
    first, second, _ = team_stores
    cli("serve", first, second, first, "--port", 0).assert_refused(first, "both for en to de")
    cli("serve", first, tmp_path / "none", "--port", 0).assert_refused("no store")
    cli("serve", first, second, "--glossary", "terms.csv").assert_refused("paec terms")


def test_a_change_names_its_store(team):
    segment = {"source": "Harbour", "target": "Port"}
    for fields, missing in (
        ({}, "target_language"),
        ({"target_language": "de"}, "source_language"),
    ):
        answer = team.ask("POST", "/segments", segment | fields)
        assert answer.status == 400 and f"give {missing}" in answer.json["error"]
    french, german = (
        {"target_language": "fr-CA"},
        {"source_language": "en", "target_language": "de"},
    )
    change = team.ask("POST", "/segments", segment | french | {"learn": False}).json["change"]
    assert team.translate("Harbour", target="fr").json["translatedText"] == "Port"
    assert team.ask("POST", "/terms/add", segment | french).status == 200
    for path, fields, name in (
        ("/search", {"q": "Harbour"}, "segments"),
        ("/history", {"source": "Harbour"}, "versions"),
        ("/terms", {}, "terms"),
    ):
        found = [team.ask("POST", path, fields | store).json[name] for store in (french, german)]
        assert list(map(len, found)) == [1, 0]
    assert team.ask("DELETE", "/segments", {"source": "Harbour"} | german).json["removed"] == 0
    assert team.ask("POST", "/undo", {"change": change} | french).json["removed"] == 1
    refused = team.translate(SAVED, source="de", target="fr")
    assert "this server does en to de, en to fr, fr to de" in refused.json["error"]


def test_the_stores_take_turns_and_share_no_batch(team, shouting):
    document = "".join(f"This is sentence number {n} of a long document. " for n in range(400))
    with team.held():
        connections = []
        for text, target in ((document, "de"), ("un", "fr"), ("eins", "de"), ("deux", "fr")):
            connections.append(team.begin(text, target=target))
            team.wait_for_queue(len(connections))
    assert {team.read(connection).status for connection in connections} == {200}
    assert shouting[shouting.index(["un"], 0, 4) + 1] == ["deux"] and len(shouting) > 7


def test_metrics_have_totals_and_each_store(team):
    families = text_string_to_metric_families(team.ask("GET", "/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    each = {key[1:]: value for key, value in samples.items() if key[0] == "paec_store_segments"}
    assert len(each) == 3 and each["fr", "de"] == 1
    assert samples["paec_segments",] == sum(each.values())


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("de", "de"),
        ("de-CH", "de_CH"),
        ("DE-at", "de"),
        ("pt-PT", "pt-PT"),
        ("pt", "pt-BR"),
        ("zh-Hant", "zh_TW"),
        ("zh", "zh_TW"),
        ("zh-Hans", None),
        ("no", "nb"),
        ("?!", None),
    ],
)
def test_the_nearest_variant_of_a_language_serves(asked, served):
    class Stub:
        def __init__(self, target):
            manifest = SimpleNamespace(model=ModelSpec("", "", "en-US", target))
            self.store = SimpleNamespace(manifest=manifest)

    stores = Stores(list(map(Stub, ["de_CH", "de", "pt-PT", "pt-BR", "zh_TW", "nb"])))
    assert [stores.codes(engine) for engine in stores.engines[::2]] == [
        ("en", "de-CH"),
        ("en", "pt-PT"),
        ("en", "zh-Hant"),
    ]
    if served:
        assert languages_of(stores.engine("en", asked))[1] == served
    else:
        with pytest.raises(Refusal, match="not supported"):
            stores.engine("en", asked)


def test_detect_knows_more_than_the_served_languages(team):
    client = LibreTranslateAPI(team.url)
    link = "https://example.org/the/latest/changes/in/this/release"
    for text, language in (
        (SAVED, "en"),
        (f"Gespeichert unter {link}", "de"),
        (FRENCH, "fr"),
        (SPANISH, "es"),
        ("変更は保存されました。", "ja"),
    ):
        first, *others = client.detect(text)
        assert first["language"] == language and 50 < first["confidence"] <= 100
        assert all(other["confidence"] < first["confidence"] for other in others)
    assert client.detect("12 + 3") == [{"language": "en", "confidence": 0}]


def test_auto_sends_each_text_to_the_store_of_its_language(team):
    german = "Dieser Satz ist schon auf Deutsch geschrieben."
    texts = [FRENCH, SAVED, "Save", german, SPANISH]
    for form, kind in (("{}", "text"), ('<p class="the-first-of-these">{}</p>', "html")):
        answer = team.translate(list(map(form.format, texts)), source="auto", format=kind).json
        expected = ["Aus dem Französischen.", GESPEICHERT, "Speichern", german, SPANISH]
        assert answer["translatedText"] == list(map(form.format, expected))
        languages = [each["language"] for each in answer["detectedLanguage"]]
        assert languages == ["fr", "en", "en", "de", "es"]
        assert answer["status"] == ["ok"] * 4 + ["failed"] and "Spanish" in answer["reasons"][4][0]


def test_weblate_can_install_a_server_without_german(engines, serve):
    french, weblate = serve(engines[1]), {"User-Agent": "Weblate/2026.10.1"}
    answer = french.translate(["test"], weblate).json
    assert (answer["translatedText"], answer["status"]) == (["test"], ["failed"])
    probe = {"text": ["test"], "source_lang": "en", "target_lang": "de", "tag_handling": "xml"}
    assert french.ask("POST", "/v2/translate", probe, weblate).status == 200
    assert french.translate(["test"]).status == french.translate(["Save"], weblate).status == 400


def test_a_line_in_a_source_language_is_not_passed_over(team, shouting):
    text = "Dieser Satz ist schon auf Deutsch geschrieben.\n" * 9 + "This one is still in English."
    assert team.translate(text, source="auto").json["translatedText"].endswith("IN ENGLISH.")
