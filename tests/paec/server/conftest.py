"""Real servers on loopback, each in a thread of this process."""

import http.client
import json
import shutil
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import pytest

from paec import build_store
from paec._engine import Engine
from paec.server.keys import read_keys
from paec.server.listener import listen, url_of
from paec.server.runner import Server
from paec_control.types import Translation

_SAVED = "Changes have been saved."
_MEMORIES = {
    ("en", "de"): [
        (_SAVED, "Änderungen wurden gespeichert."),
        ("Save", "Speichern"),
        ("Fish & chips", "Fisch & Pommes"),
    ],
    ("en", "fr"): [(_SAVED, "Les modifications ont été enregistrées."), ("Save", "Enregistrer")],
    ("fr", "de"): [("Les modifications ont été enregistrées.", "Aus dem Französischen.")],
}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Running:
    def __init__(self, server, listener, engine):
        self.server, self.engine = server, engine
        self.url, self.address = url_of(listener), listener.getsockname()

    def send(self, method, path, body=None, headers=()):
        """A connection whose answer has not been read. A dict goes as JSON."""
        headers = dict(headers)
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        connection = http.client.HTTPConnection(*self.address, timeout=120)
        connection.request(method, path, body, headers)
        return connection

    def read(self, connection):
        with closing(connection):
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def ask(self, *request, **options):
        return self.read(self.send(*request, **options))

    def begin(self, q, headers=(), **fields):
        fields = {"q": q, "source": "en", "target": "de", **fields}
        return self.send("POST", "/translate", fields, headers)

    def translate(self, *request, **fields):
        return self.read(self.begin(*request, **fields))

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def wait_for_queue(self, length):
        self.wait_until(lambda: self.server.worker.waiting == length)

    @contextmanager
    def held(self):
        """The engine does nothing until the block ends."""
        entered, released = threading.Event(), threading.Event()
        self.server.worker.call(lambda: entered.set() or released.wait(120))
        assert entered.wait(120)
        try:
            yield
        finally:
            released.set()


@contextmanager
def _serving(engines, key=None, key_file=None, queue_size=64):
    engines = engines if isinstance(engines, list) else [engines]
    keys = read_keys(key, key_file) if key or key_file else []
    with listen("127.0.0.1", 0, bool(keys)) as listener:
        server = Server(engines, keys, queue_size=queue_size, batch_size=32)
        thread = threading.Thread(target=server.run_on, args=[listener])
        running = Running(server, listener, engines[0])
        thread.start()
        try:
            yield running
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(_serving(*arguments, **options))


@pytest.fixture(scope="session")
def engine(t5_store, tmp_path_factory):
    """On a copy of `t5_store`. A test that changes it uses words of its own."""
    with closing(Engine(shutil.copytree(t5_store, tmp_path_factory.mktemp("served") / "s"))) as own:
        yield own


@pytest.fixture(scope="module")
def server(engine):
    with _serving(engine) as running:
        yield running


@pytest.fixture(scope="session")
def team_stores(made_once):
    """English to German, English to French and French to German, on one model of random weights.
    Do not change them."""

    def make(folder):
        from tiny_models import make_model

        model = make_model("mbart50", folder / "model")
        for (source, target), pairs in _MEMORIES.items():
            store = folder / f"{source}-{target}"
            build_store(store, pairs, model=model, source_language=source, target_language=target)

    folder = made_once("team", make)
    return [folder / "-".join(pair) for pair in _MEMORIES]


@pytest.fixture(scope="module")
def engines(team_stores, tmp_path_factory):
    """On copies of `team_stores`. A test that changes one uses words of its own."""
    folder, opened = tmp_path_factory.mktemp("team"), []
    with ExitStack() as stack:
        for store in team_stores:
            engine = Engine(shutil.copytree(store, folder / store.name), beside=tuple(opened))
            opened.append(stack.enter_context(closing(engine)))
        yield opened


@pytest.fixture(scope="module")
def team(engines):
    with _serving(engines) as running:
        yield running


@pytest.fixture
def shouting(engines, monkeypatch):
    """Each of `engines` writes all but the codes in capitals. Lists each batch's texts."""

    def shouted(unit):
        text = list(unit.text.upper())
        for start, end, _ in unit.codes:
            text[start:end] = unit.text[start:end]
        return Translation("".join(text), codes=tuple(code[:2] for code in unit.codes))

    def translate(units, trace):
        batches.append([unit.text for unit in units])
        return list(map(shouted, units))

    batches = []
    for engine in engines:
        monkeypatch.setattr(engine, "translate", translate)
    return batches
