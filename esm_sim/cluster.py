"""`--ray-address`: jobs on a Ray cluster. Nothing else imports Ray, and this only to connect."""

import logging
import os
import pickle
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from esm_sim.workers import Item, Result, Workers

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PATIENCE_SECONDS, _RETRIES, _OBJECT_STORE_BYTES = 3, 5, 256 << 20
_HTTP2_GREETING, _HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", b"\4"
_log = logging.getLogger(__name__)


def _run(job: bytes, item: Any) -> bytes:
    """Jobs and results travel as bytes, since Ray would make the arrays in them read-only."""
    from ray import cloudpickle

    try:
        function = pickle.loads(job)
    except ImportError as error:
        raise ValueError(f"{error} on a Ray worker: install it on every node") from None
    return cloudpickle.dumps(function(item))


class _RayWorkers(Workers):
    def completed(
        self, job: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        import ray
        from ray import cloudpickle
        from ray.exceptions import RayError, RayTaskError

        try:
            sent = ray.put(cloudpickle.dumps(job))
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(f"cannot send the task to Ray's workers: {error}") from error
        remote = ray.remote(max_retries=_RETRIES)(_run)
        pending = {remote.remote(sent, item): item for item in items}
        try:
            while pending:
                (done,), _ = ray.wait(list(pending))
                yield pending.pop(done), pickle.loads(ray.get(done))
        except RayTaskError as error:
            raise error.cause from error
        except RayError as error:
            raise ConnectionError(f"Ray gave up on a job: {error}") from error


def _check_answers(address: str) -> str:
    """Return the host. Ray itself would try a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port and parts.netloc == address):
        raise ValueError(f"--ray-address: expected local or HOST:PORT, got {address!r}")
    try:
        with socket.create_connection((host, port), _PATIENCE_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(_HTTP2_GREETING)  # a head speaks gRPC; its dashboard does not
                if connection.recv(9)[3:4] != _HTTP2_SETTINGS:
                    raise OSError("another kind of server is there")
    except OSError as error:
        raise ConnectionError(f"--ray-address: no Ray head answers at {address}: {error}") from None
    return host


@contextmanager
def on_loopback() -> Iterator[None]:
    """Keep Ray to this machine. No argument of `ray.init` does either of these things.

    It would replace 127.0.0.1 by the address that routes to the internet, and listen there. And
    even with no dashboard and no usage statistics, a head starts a server that asks the clouds'
    metadata services where it is.
    """
    with (
        mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def connect(address: str, own_module: ModuleType | None = None) -> Iterator[Workers]:
    """Join the cluster whose head is at HOST:PORT, or for "local" start a private one.

    The code of `own_module` travels with each job, so the nodes need not have it.
    """
    if find_spec("ray") is None:
        raise ValueError("--ray-address needs Ray: pip install 'paec-esm[ray]'")
    environment = {"RAY_USAGE_STATS_ENABLED": "0"}
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        options |= {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, environment))
        if address == "local" or _check_answers(address) in _LOOPBACK:
            stack.enter_context(on_loopback())
        import ray
        from ray import cloudpickle

        try:
            ray.init(address, **options)
        except (RuntimeError, ConnectionError, ray.exceptions.RayError) as error:
            raise ConnectionError(f"--ray-address: cannot use {address}: {error}") from error
        stack.callback(ray.shutdown)
        if own_module is not None:
            cloudpickle.register_pickle_by_value(own_module)
            stack.callback(cloudpickle.unregister_pickle_by_value, own_module)
        _log.info("Ray has %d CPUs.", ray.cluster_resources().get("CPU", 0))
        yield _RayWorkers()
