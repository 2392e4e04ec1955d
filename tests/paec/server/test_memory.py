"""The routes for checked corrections, history, undo and search."""

import pytest


def correct(server, source, target, **fields):
    return server.ask("POST", "/segments", {"source": source, "target": target, **fields})


def test_a_correction_that_breaks_the_markup_is_refused_unless_forced(server):
    source, good, bad = "Greet %(name)s", "Grüße %(name)s", "Grüße %(nmae)s"
    correct(server, source, good)
    refused = correct(server, source, bad)
    assert refused.status == 400 and refused.json["reason"] in refused.json["error"]
    assert "%(name)s" in refused.json["reason"] and "%(nmae)s" in refused.json["reason"]
    batch = [{"source": "Greet all", "target": "Grüße alle"}, {"source": source, "target": bad}]
    assert server.ask("POST", "/segments", {"segments": batch}).json["index"] == 1
    assert [s["target"] for s in server.ask("POST", "/search?q=Greet+").json["segments"]] == [good]
    assert correct(server, source, bad, force=True).json["replaced"] == 1


def test_history_names_who_changed_what_and_undo_brings_back_the_old(engine, serve, tmp_path):
    def ask(key, method, path, **fields):
        return server.ask(method, path, {"api_key": key, **fields}).json

    def history():
        versions = ask("a", "POST", "/history", source="Moorland")["versions"]
        return {version["target"]: (version["origin"], version["state"]) for version in versions}

    (tmp_path / "keys").write_text('anna = "a"\nben = "b"', "utf-8")
    server = serve(engine, key_file=tmp_path / "keys")
    ask("a", "POST", "/segments", source="Moorland", target="Heide")
    wrong = ask("b", "POST", "/segments", source="Moorland", target="Wüste")["change"]
    assert history() == {"Wüste": ("key:ben", "in use"), "Heide": ("key:anna", "replaced")}

    undone = ask("a", "POST", "/undo", change=wrong)
    assert (undone["undoes"], undone["origin"]) == (wrong, "key:anna")
    assert server.translate("Moorland", api_key="a").json["translatedText"] == "Heide"
    assert server.ask("POST", "/undo", {"change": wrong, "api_key": "a"}).status == 400

    removal = ask("b", "DELETE", "/segments", source="Moorland")["change"]
    latest = ask("a", "POST", "/changes", limit=2)
    listed = [(change["kind"], change["origin"]) for change in latest["changes"]]
    assert listed == [("removal", "key:ben"), ("undo", "key:anna")] and latest["more"]
    (older,) = ask("a", "POST", "/changes", limit=1, before=undone["id"])["changes"]
    assert (older["id"], older["undone_by"]) == (wrong, undone["id"])
    ask("b", "POST", "/undo", change=removal)
    assert server.translate("Moorland", api_key="a").json["translatedText"] == "Heide"


def test_a_correction_teaches_a_term_unless_it_is_told_not_to(server):
    source, target = "The door is closed.", "Die Pforte ist geschlossen."
    plain = correct(server, source, target, learn=False).json
    server.ask("POST", "/undo", {"change": plain["change"]})
    assert plain["terms"] == [] and correct(server, source, target).json["terms"]
    assert "Pforte" in server.translate("Who painted this door?").json["translatedText"]
    assert server.ask("POST", "/terms/accept", {"source": "door"}).json["change"]
    (term,) = (t for t in server.ask("POST", "/terms").json["terms"] if t["source"] == "door")
    assert (term["target"], term["status"], term["origin"]) == ("Pforte", "glossary", "server")


def test_search_is_literal_ignores_case_and_pages(server):
    def found(**fields):
        answer = server.ask("POST", "/search", fields).json
        return [segment["source"] for segment in answer["segments"]], answer["more"]

    for source, target in (("Oak <b>%s</b>", "Ölbaum <b>%s</b>"), ("Elm_'", "ölbaum_'")):
        correct(server, source, target)
    assert found(q="ÖLBAUM") == (["Elm_'", "Oak <b>%s</b>"], False)
    assert found(q="ölbaum", limit=1) == (["Elm_'"], True)
    assert found(q="ölbaum", limit=1, offset=1) == (["Oak <b>%s</b>"], False)
    assert found(q="baum_'") == (["Elm_'"], False) and found(q="öl%um") == ([], False)
    (oak,) = server.ask("POST", "/search", {"q": "oak <"}).json["segments"]
    assert (oak["origin"], oak["markup"]["source"]) == ("server", ["<b>", "%s", "</b>"])


@pytest.mark.parametrize(
    ("path", "fields", "mention"),
    [
        ("/undo", {}, "missing change"),
        ("/undo", {"change": 10**9}, "1000000000"),
        ("/history", {}, "missing source"),
        ("/search", {"limit": 10**6}, "limit"),
        ("/search", {"offset": -1}, "offset"),
        ("/changes", {"befor": 3}, "befor"),
        ("/terms/accept", {"source": "nothing"}, "no learned term"),
        ("/terms/add", {"source": "a\x00", "target": "b"}, "not text"),
    ],
)
def test_an_unclear_request_is_refused(server, path, fields, mention):
    answer = server.ask("POST", path, fields)
    assert answer.status == 400 and mention in answer.json["error"]
