"""Suggestions, and the translations that Weblate sends back."""

import base64
import json
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from helpers import write_lines
from standardwebhooks import Webhook

from paec._engine import Engine
from paec.server import limits

GERMAN, FRENCH = {"source_language": "en", "target_language": "de"}, {"target_language": "fr"}
SECRET, OTHER = (base64.b64encode(letter * 24).decode() for letter in (b"a", b"b"))


def suggest(server, q, s, **fields):
    return server.ask("POST", "/suggest", {"q": q, "s": s, "source": "en", "target": "de"} | fields)


def waiting(server, store=GERMAN):
    return server.ask("POST", "/suggestions", store).json["suggestions"]


def decide(server, decision, number, **fields):
    return server.ask("POST", f"/suggestions/{decision}", {"id": number} | GERMAN | fields)


def test_a_suggestion_counts_only_once_it_is_approved(engines, serve, tmp_path):
    keys = ['anna = "a"', 'shop = { key = "s", scopes = ["translate"] }']
    server = serve(engines, key_file=write_lines(tmp_path / "keys.toml", keys))
    made = suggest(server, "Save", "Sichern", api_key="s").json
    assert made["success"] is True and suggest(server, "Save", "Sichern", api_key="s").json == made
    assert server.translate("Save", api_key="s").json["translatedText"] == "Speichern"
    assert decide(server, "approve", made["id"], api_key="s").status == 403
    assert not waiting(server, FRENCH | {"api_key": "a"})
    (shown,) = waiting(server, GERMAN | {"api_key": "a"})
    assert (shown["target"], shown["current"], shown["origin"]) == (
        "Sichern",
        "Speichern",
        "key:shop",
    )

    assert decide(server, "approve", made["id"], api_key="a").json["replaced"] == 1
    assert server.translate("Save", api_key="s").json["translatedText"] == "Sichern"
    assert engines[0].versions("Save")[0].origin == "key:anna"
    assert decide(server, "approve", made["id"], api_key="a").status == 404


def test_a_faulty_suggestion_waits_until_it_is_mended_or_rejected(team, monkeypatch):
    first, second = (suggest(team, "Drop %s", text).json["id"] for text in ("Weg", "Fort"))
    assert all("%s" in each["fault"] for each in waiting(team))
    assert "%s" in decide(team, "approve", first).json["reason"] and len(waiting(team)) == 2
    with monkeypatch.context() as patch:
        patch.setattr(limits, "SUGGESTIONS", 2)
        assert suggest(team, "One more", "Noch eins").status == 429
    assert decide(team, "approve", first, target="Weg mit %s").json["added"] == 1
    assert [decide(team, "reject", second).status for _ in range(2)] == [200, 404]
    assert team.translate("Drop %s").json["translatedText"] == "Weg mit %s"
    assert "missing s parameter" in suggest(team, "Drop", "").json["error"]

    later = suggest(team, "This sentence is in English.", "Der Satz.", source="auto").json["id"]
    assert later > second and decide(team, "reject", later).status == 200


def test_suggestions_and_glossaries_outlast_a_rekey_but_not_a_purge(
    team_stores, serve, cli, tmp_path
):
    store = shutil.copytree(team_stores[0], tmp_path / "store")
    glossary = {"name": "g", "source_lang": "en", "target_lang": "de"}
    with closing(Engine(store)) as engine:
        server = serve(engine)
        suggest(server, "Call Quirin", "Ruf an"), suggest(server, "Call us", "Ruf uns an")
        server.ask("POST", "/v2/glossaries", glossary | {"entries": "Quirin\tQuirin\na\tb"})
        assert cli("rekey", store, "--model", engine.store.manifest.model.name).status == 0
        assert len(waiting(server)) == 2
        cli("remove", store, "--containing", "quirin", "--purge")
        assert [each["source"] for each in waiting(server)] == ["Call us"]
        assert server.ask("GET", "/v2/glossaries").json["glossaries"][0]["entry_count"] == 1
    assert not any(b"Quirin" in file.read_bytes() for file in store.rglob("*") if file.is_file())


def event(source, target, **fields):
    """As Weblate's add-on makes it."""
    return {
        "change_id": 7,
        "action": "Translation approved",
        "timestamp": datetime.now(UTC).isoformat(),
        "source": source,
        "target": target,
        "context": "",
        "url": "/translate/app/ui/fr/?checksum=0",
        "author": "zoé",
        "project": "app",
        "component": "ui",
        "translation": "fr",
    } | fields


def signed(server, payload, secret, age=0, tamper=str):
    body, time = json.dumps(payload, ensure_ascii=False), datetime.now(UTC) - timedelta(minutes=age)
    headers = {
        "webhook-id": "0a1b",
        "webhook-timestamp": str(time.timestamp()),
        "webhook-signature": Webhook(secret).sign("0a1b", time, body),
    }
    return server.ask("POST", "/weblate", tamper(body).encode(), headers), headers


def test_weblate_signs_with_a_key_that_may_write(engines, serve, tmp_path):
    keys = [
        'anna = "not base64 ä"',
        f'ci = {{ key = "{OTHER}", scopes = ["translate"] }}',
        f'weblate = {{ key = "whsec_{SECRET}", scopes = ["write"] }}',
    ]
    server = serve(engines, key_file=write_lines(tmp_path / "keys.toml", keys))
    payload = event(["Summer"], ["Été"])
    for wrong in (
        {"secret": OTHER},
        {"secret": "AAAA"},
        {"secret": SECRET, "age": 10},
        {"secret": SECRET, "tamper": lambda body: body.replace("Été", "Hiver")},
    ):
        assert signed(server, payload, **wrong)[0].status == 403
    assert server.ask("POST", "/weblate", payload, {"webhook-signature": ""}).status == 403
    assert not engines[1].versions("Summer")
    answer, headers = signed(server, payload, SECRET)
    assert answer.json["added"] == 1
    (version,) = engines[1].versions("Summer")
    assert (version.target, version.origin) == ("Été", "key:weblate (zoé in Weblate)")
    for signature in ("v1", "v1,ä", "v1,a,b"):
        broken = headers | {"webhook-signature": signature}
        assert server.ask("POST", "/weblate", payload, broken).status == 403


@pytest.mark.parametrize(
    "fields",
    [
        {"action": "Translation changed"},
        {"action": "Automatically translated", "unreviewed": True},
        {"action": "Marked for edit", "unreviewed": True},
        {"translation": "fr_CA"},
        {"translation": "fr@formal"},
        {"translation": "en"},
        {"translation": None},
        {"target": [""]},
    ],
    ids=str,
)
def test_what_is_not_approved_for_a_store_s_own_language_is_ignored(team, engines, fields):
    answer = team.ask("POST", "/weblate", event(["Winter"], ["Hiver"]) | fields)
    assert list(answer.json) == ["ignored"] and not engines[1].versions("Winter")


def test_weblate_s_contexts_plurals_and_dates_are_kept(team, engines):
    def send(*texts, query="", **fields):
        return team.ask("POST", f"/weblate{query}", event(*texts, **fields))

    def stored(source):
        return [(s.target, s.plural, s.context) for _, s in engines[1].search(source)][::-1]

    send(["%d hut", "%d huts"], ["%d case", "%d cases"], context="map", translation="fr_FR")
    assert stored("hut") == [("%d case", 0, "map"), ("%d cases", 1, "map")]
    send(["%d cow", "%d cows"], ["%d vache", "%d de vaches", "%d vaches"])  # as Android has them
    assert stored("cow") == [("%d vache", 0, None), ("%d vaches", 1, None)]

    send(["Moon"], ["Lune"], timestamp="2999-01-01T00:00:00+02:00")
    assert send(["Moon"], ["Vieille"], timestamp="2020-01-01T00:00:00+00:00").json["outdated"] == 1
    send(["Moon"], ["La lune"], query="?unreviewed=true", action="Translation changed")
    assert stored("Moon") == [("La lune", None, None)]

    assert "%s" in send(["Hide %s"], ["Cacher"]).json["reason"]
    assert "source_language" in send(["Sun"], ["Sonne"], translation="de").json["error"]
    assert (
        send(["Sun"], ["Sonne"], query="?source_language=en", translation="de").json["added"] == 1
    )
