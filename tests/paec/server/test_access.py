import itertools
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import write_lines
from libretranslatepy import LibreTranslateAPI

from paec.commands import serve as command
from paec.server.keys import SCOPES
from paec.server.listener import listen, url_of

SAVED, KEY = "Changes have been saved.", "kéy-of-the-test"
MEMORY = [
    ("POST", "/segments", {"source": "Trespass", "target": "Eindringen"}),
    ("DELETE", "/segments", {"source": SAVED}),
    ("POST", "/explain", {"q": SAVED}),
    ("POST", "/review", {"q": SAVED}),
    ("POST", "/search", {}),
    ("POST", "/history", {"source": SAVED}),
    ("POST", "/changes", {}),
    ("POST", "/undo", {"change": 1}),
    ("POST", "/suggestions", {}),
    ("POST", "/suggestions/approve", {"id": 1}),
    ("POST", "/weblate", {"action": "Translation approved"}),
    ("GET", "/metrics", {}),
]
SITES = [
    {"Origin": "https://example.org", "Sec-Fetch-Site": "cross-site"},
    {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site"},
]
PLUG_IN = {"Origin": "moz-extension://0a1b-2c", "Sec-Fetch-Site": "cross-site"}
SHARED = "Access-Control-Allow-Origin"


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("PAEC_API_KEY", raising=False)


def test_without_a_key_other_sites_and_rebound_names_get_nothing(server):
    rebound = {"Host": "localhost.example.org", "Sec-Fetch-Site": "same-origin"}
    for headers in [*SITES, rebound]:
        answers = [server.ask(*request, headers) for request in MEMORY]
        answers.append(server.translate(SAVED, headers))
        answers.append(server.ask("OPTIONS", "/translate", None, headers))
        assert {(answer.status, answer.headers[SHARED]) for answer in answers} == {(403, None)}
    for headers in ({"Origin": server.url}, {"Host": "localhost:80"}, {"Host": "[::1]:5000"}):
        assert server.ask("POST", "/explain", {"q": SAVED}, headers).status == 200
    linked = server.ask("GET", "/", None, {"Sec-Fetch-Site": "cross-site"})
    assert linked.status == 200
    assert "frame-ancestors 'none'" in linked.headers["Content-Security-Policy"]


def test_a_browser_plug_in_may_only_translate(server):
    preflight = server.ask("OPTIONS", "/translate", None, PLUG_IN)
    assert "Content-Type" in preflight.headers["Access-Control-Allow-Headers"]
    answers = preflight, server.translate(SAVED, PLUG_IN), server.translate("", PLUG_IN)
    assert [(a.status, a.headers[SHARED]) for a in answers] == [(204, "*"), (200, "*"), (400, "*")]
    assert {server.ask(*request, PLUG_IN).status for request in MEMORY} == {403}


def test_a_key_guards_all_that_reads_or_changes_the_memory(engine, serve, caplog):
    caplog.set_level(logging.DEBUG)
    server = serve(engine, KEY)
    for method, path, fields in [*MEMORY, ("POST", "/translate", {}), ("POST", "/detect", {})]:
        for key in (None, "", KEY[:-1], KEY + "x", [KEY], True):
            assert server.ask(method, path, fields | {"api_key": key}).status == 403
    for method, path, fields in MEMORY:
        assert server.ask(method, path, fields | {"api_key": KEY}, SITES[0]).status == 403
    client = LibreTranslateAPI(server.url, KEY)
    assert client.languages() and "gespeichert" in client.translate(SAVED, "en", "de")
    assert server.translate(SAVED, SITES[0], api_key=KEY).headers[SHARED] == "*"
    proxied = {"Authorization": f"Bearer {KEY}", "Host": "paec.example.org"}
    assert server.ask("GET", "/metrics", None, proxied).status == 200
    assert server.ask("GET", "/metrics?api_key=k%C3%A9y-of-the-test").status == 200
    assert {server.ask("GET", path).status for path in ("/", "/health", "/languages")} == {200}
    assert "of-the-test" not in caplog.text + server.ask("GET", "/").text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_correction_has_the_name_of_its_key_as_its_origin(engine, serve, tmp_path, encoding):
    keys = tmp_path / "keys.toml"
    keys.write_text('# the team\r\nanna = "a=="\r\n"Jörg M." = "j"\r\n', encoding)
    server = serve(engine, KEY, keys)
    for key, origin in (("a==", "key:anna"), ("j", "key:Jörg M."), (KEY, "server")):
        segment = {"source": "Signed", "target": f"Von {origin}", "api_key": key}
        assert server.ask("POST", "/segments", segment).json["added"] == 1
        assert engine.store.segments.match("Signed")[1].origin == origin
    assert server.translate(SAVED, api_key="anna").status == 403


def test_each_route_needs_its_scope_and_no_other(engines, serve, tmp_path):
    reading = "/explain", "/review", "/search", "/history", "/changes", "/terms", "/suggestions"
    free = "/health", "/languages", "/frontend/settings", "/download_file/{name}"
    needs = {"/metrics": "metrics", **dict.fromkeys(reading, "read"), **dict.fromkeys(free)}
    needs |= dict.fromkeys(("/translate", "/translate_file", "/detect", "/suggest"), "translate")
    lines = (f'{scope} = {{ key = "{scope}", scopes = ["{scope}"] }}' for scope in SCOPES)
    server = serve(engines, key_file=write_lines(tmp_path / "keys.toml", lines))
    paths = server.ask("GET", "/openapi.json").json["paths"] | {"/review": ["post"]}
    assert {"/segments", "/undo", "/terms/add", "/suggestions/approve", "/weblate"} < set(paths)
    for path, methods in paths.items():
        needed = needs.get(path, "translate" if path[:3] in ("/v2", "/v3") else "write")
        for method, scope in itertools.product(methods, SCOPES):
            answer = server.ask(method.upper(), path, {"api_key": scope})
            assert (answer.status == 403) == (needed not in (scope, None)), (method, path, scope)
            assert answer.status < 500 and (answer.status != 403 or needed in answer.text)


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("anna = s3cret", "line 1"),
        ('a = "x"\ns3cret==', "line 2"),
        ('a = "x"\na = "s3cret"\n', "keys.toml"),
        ('a = "s3cret"\nb = " s3cret"', "'b' is given twice"),
        ('a.b = "s3cret"', "dot"),
        ('a = " "', "'a'"),
        ('a = { key = "s3cret", scope = ["translate"] }', "'a'"),
        ('a = { key = "s3cret" }', "scopes"),
        ('a = { key = "x", scopes = ["s3cret"] }', "translate, read, write, metrics"),
        ('a = { key = "s3cret", scopes = "translate" }', "a list"),
        ('a = { key = "s3cret", scopes = [] }', "one or more"),
        ("# nobody", "no key"),
    ],
)
def test_a_faulty_file_of_keys_is_refused_without_showing_a_key(cli, tmp_path, text, mention):
    (tmp_path / "keys.toml").write_text(text, "utf-8")
    result = cli("serve", tmp_path, "--port", 0, "--api-keys", tmp_path / "keys.toml")
    result.assert_refused(mention)
    assert "s3cret" not in result.err


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1"])
def test_only_loopback_goes_without_a_key(cli, monkeypatch, host):
    bound = []

    def create_server(address, **options):
        bound.append(address)
        raise OSError(13, "")

    monkeypatch.setattr(socket, "create_server", create_server)
    cli("serve", "store", "--host", host).assert_refused(host, "PAEC_API_KEY")
    cli("serve", "store", "--host", host, "--api-key", " ").assert_refused("empty")
    assert not bound
    cli("serve", "store", "--host", host, "--api-key", KEY).assert_refused("cannot listen")
    cli("serve", "store").assert_refused("cannot listen")
    assert bound[1] == ("127.0.0.1", 5000)


def test_faults_at_the_start_get_one_line(cli, tmp_path, monkeypatch):
    with listen("127.0.0.1", 0, False) as taken:
        port = taken.getsockname()[1]
        cli("serve", tmp_path / "none", "--port", port).assert_refused(port, "in use")
    cli("serve", tmp_path / "none", "--port", 0).assert_refused("no store")
    cli("serve", tmp_path, "--port", 65536).assert_refused("--port")
    cli("serve", tmp_path, "--api-keys", tmp_path / "absent").assert_refused("absent")
    monkeypatch.setitem(sys.modules, "fastapi", None)
    cli("serve", tmp_path).assert_refused("paec-esm[serve]")


def test_the_command_serves_until_it_is_signalled(cli, tiny_store, monkeypatch):
    def visit(url):
        try:
            with pytest.raises(OSError, match="403"):
                LibreTranslateAPI(url).translate("***", "en", "de", timeout=120)
            return url, LibreTranslateAPI(url, KEY).translate("***", "en", "de")
        finally:
            if signal.getsignal(signal.SIGTERM) is not usual:
                os.kill(os.getpid(), signal.SIGTERM)

    def listen_and_visit(*arguments):
        listener = listen(*arguments)
        visits.append(pool.submit(visit, url_of(listener)))
        return listener

    visits, usual = [], signal.getsignal(signal.SIGTERM)
    monkeypatch.setenv("PAEC_API_KEY", KEY)
    monkeypatch.setattr(command, "listen", listen_and_visit)
    with ThreadPoolExecutor() as pool:
        result = cli("serve", tiny_store, "--port", 0, "--controller", "none")
    url, translation = visits[0].result()
    assert (translation, *result) == ("***", 0, f"Serving {tiny_store} on {url}\n", "")
