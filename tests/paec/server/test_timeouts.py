import socket
import time
from contextlib import suppress

import pytest

from paec.server import limits

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
ENDLESS = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\n"


@pytest.fixture
def client(engine, serve):
    """A socket that is not connected yet, and a server that has no other client."""
    server = serve(engine)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(10)
        yield connection, server


def assert_dropped(connection, server, drip=b""):
    """Well before any of the default timeouts, although `drip` is sent all the while."""
    held, deadline = server.server.server_state.connections, time.monotonic() + 10
    while held:
        assert time.monotonic() < deadline
        with suppress(OSError):
            connection.send(drip)
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("limit", "sent", "drip"),
    [
        ("HEADER_SECONDS", b"", b""),
        ("HEADER_SECONDS", HEALTH[:-2] + b"X: ", b"x"),
        ("HEADER_SECONDS", HEALTH + HEALTH[:-2] + b"X: ", b"x"),
        ("HEADER_SECONDS", ENDLESS, b"x"),  # which goes on after it was refused as too large
        ("IDLE_SECONDS", HEALTH, b""),
        ("BODY_SECONDS", HEALTH.replace(b"/health", b"/") * 400, b""),  # and reads no answer
    ],
    ids=["silent", "slow headers", "slow second headers", "slow body", "idle", "slow reader"],
)
def test_a_client_that_keeps_the_server_waiting_is_dropped(client, monkeypatch, limit, sent, drip):
    connection, server = client
    monkeypatch.setattr(limits, limit, 0.3)
    monkeypatch.setattr("paec.server.middleware._DRAIN_SECONDS", 0.01)
    connection.connect(server.address)
    connection.sendall(sent)
    server.wait_until(lambda: server.server.server_state.connections)
    assert_dropped(connection, server, drip)


def test_a_body_that_never_ends_gets_408(server, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)
    monkeypatch.setattr("paec.server.middleware._DRAIN_SECONDS", 0.01)
    assert server.ask("POST", "/translate", None, {"Content-Length": "10"}).status == 408


def test_no_clock_runs_while_the_client_waits_for_the_server(server, monkeypatch):
    for limit in ("HEADER_SECONDS", "IDLE_SECONDS", "BODY_SECONDS"):
        monkeypatch.setattr(limits, limit, 0.5)
    with server.held():
        waiting = server.begin("Changes have been saved.")
        time.sleep(0.8)
    assert server.read(waiting).status == 200
