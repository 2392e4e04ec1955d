import json

import polib
import pytest
import requests

from paec.server import limits

SAVED, GESPEICHERT = "Changes have been saved.", "Änderungen wurden gespeichert."
FRENCH = "Les modifications ont été enregistrées."
TEMPLATE = f'# a note\nmsgid "{SAVED}"\nmsgstr ""\n\nmsgid "Save"\nmsgstr ""\n'


def upload(server, name, content, headers=None, **fields):
    fields, files = {"source": "en", "target": "de", **fields}, {"file": (name, content)}
    return requests.post(f"{server.url}/translate_file", fields, files=files, headers=headers)


def downloaded(answer):
    return requests.get(answer.json()["translatedFileUrl"])


def test_a_file_comes_back_as_the_command_writes_it(team, cli, tmp_path):
    page = f"<title>Save</title>\n<p>{SAVED}</p>\n"
    for name, content in (
        ("a.txt", f"Save\r\n{SAVED}\r\n".encode("utf-16")),
        ("a.html", page.encode()),
        ("a.md", f"# Save\n\n```\nSave\n```\n\n- {SAVED}\n".encode()),
        ("a.json", json.dumps({"save": "Save", "done": SAVED}).encode()),
    ):
        (tmp_path / name).write_bytes(content)
        cli("translate", team.engine.store.path, tmp_path / name, "-o", tmp_path / f"de-{name}")
        answer = upload(team, name, content)
        assert (answer.json()["exact"], answer.json()["failed"]) == (2, 0)
        assert downloaded(answer).content == (tmp_path / f"de-{name}").read_bytes()
    result = downloaded(upload(team, "app.pot", TEMPLATE, target="fr"))
    assert 'attachment; filename="app_fr.po"' in result.headers["Content-Disposition"]
    assert [entry.msgstr for entry in polib.pofile(result.content.decode())] == [
        FRENCH,
        "Enregistrer",
    ]
    assert (
        downloaded(upload(team, "a.txt", "Save\n".encode("utf-16-le"), encoding="utf-16-le")).text
        == "Speichern\n"
    )
    formats = team.ask("GET", "/frontend/settings").json["supportedFilesFormat"]
    assert {".txt", ".po", ".html"} <= set(formats)


def test_a_file_s_language_is_detected(team):
    for text, expected in ((FRENCH, "Aus dem Französischen."), (SAVED, GESPEICHERT)):
        answer = upload(team, "a.txt", f"{text}\n", source="auto")
        assert downloaded(answer).content.decode() == f"{expected}\n"
    spanish = upload(team, "a.txt", "Los cambios se han guardado correctamente.", source="auto")
    assert spanish.status_code == 400 and "Spanish" in spanish.json()["error"]


@pytest.mark.parametrize(
    "name", ["../../up.txt", "C:\\Users\\a\\Büro 1.TXT", "界" * 300 + ".txt"], ids=len
)
def test_any_name_will_do(team, name):
    result = downloaded(upload(team, name, "Save\n"))
    assert result.text == "Speichern\n" and "/" not in result.headers["Content-Disposition"]


def test_a_faulty_upload_is_refused_by_its_own_name(team, monkeypatch):
    for answer, mention in (
        (upload(team, "a.exe", "MZ"), "format not supported"),
        (upload(team, "a.po", 'msgid "a"\nnonsense'), ": a.po, line 2"),
        (upload(team, "a.txt", b"gr\xfcn\n"), ": a.txt"),
        (upload(team, "a.txt", "Save", encoding="nonsense"), "nonsense"),
        (upload(team, "a.txt", "Save", target="ro"), "ro is not supported"),
        (requests.post(f"{team.url}/translate_file?source=en&target=de&file=a"), "missing file"),
    ):
        assert answer.status_code == 400 and mention in answer.json()["error"]
    monkeypatch.setattr(limits, "CHARACTERS", 10)
    assert upload(team, "a.txt", SAVED).status_code == 413


def test_the_address_is_the_only_secret_and_it_expires(engines, serve, monkeypatch):
    server, key = serve(engines, "k"), {"api_key": "k"}
    assert upload(server, "a.txt", "Save").status_code == 403
    first = upload(server, "a.txt", "Save", **key)
    assert downloaded(first).status_code == 200
    assert server.ask("GET", f"/download_file/{'0' * 32}.a_de.txt").status == 404
    proxy = {"X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/mt/", "Host": "mt.localhost"}
    url = upload(server, "a.txt", "Save", proxy, **key).json()["translatedFileUrl"]
    assert url.startswith("https://mt.localhost/mt/download_file/")

    monkeypatch.setattr(limits, "DOWNLOAD_BYTES", 25)
    monkeypatch.setattr(limits, "DOWNLOAD_SECONDS", 0.05)
    last = upload(server, "a.txt", "Save", **key)
    assert downloaded(first).status_code == 404
    server.wait_until(lambda: downloaded(last).status_code == 404)
