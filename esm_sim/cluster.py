"""`--ray-address`: jobs on a Ray cluster, or on this machine's cores. Only this imports Ray."""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import cloudpickle

from esm_sim.workers import Item, Result, Workers

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PATIENCE_SECONDS, _RETRIES = 3, 5
_HTTP2_GREETING, _HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", b"\4"
_log = logging.getLogger(__name__)


def _run(job: bytes, item: Any) -> bytes:
    """Jobs and results travel as bytes, since Ray would make the arrays in them read-only."""
    try:
        function = pickle.loads(job)
    except ImportError as error:
        raise ValueError(f"{error} on a Ray worker: install it on every node") from None
    return cloudpickle.dumps(function(item))


def _pickled(job: Callable[[Item], Result]) -> bytes:
    try:
        return cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(f"cannot send the task to the workers: {error}") from error


class _LocalWorkers(Workers):
    """A process for each core. A Ray head would open ports, and ask the clouds' metadata services
    where it runs, and no public option of Ray stops the second."""

    def completed(
        self, job: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        from joblib import Parallel, delayed

        def run(index: int, item: Item) -> tuple[int, bytes]:
            return index, _run(sent, item)

        sent, pending = _pickled(job), dict(enumerate(items))
        for _ in range(1 + _RETRIES):
            pool = Parallel(-1, return_as="generator_unordered", batch_size=1)
            with suppress(BrokenExecutor):  # a worker died
                for index, result in pool([delayed(run)(*entry) for entry in pending.items()]):
                    yield pending.pop(index), pickle.loads(result)
                return
        raise ConnectionError(f"a worker process died {1 + _RETRIES} times")


class _RayWorkers(Workers):
    def completed(
        self, job: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        import ray
        from ray.exceptions import RayError, RayTaskError

        sent = ray.put(_pickled(job))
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
def _joined(address: str) -> Iterator[Workers]:
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
        if _check_answers(address) in _LOOPBACK:
            # Ray would swap loopback for the address that faces the internet. It reads its public
            # switch only on import, and the user's module may have imported it already.
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        import ray

        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (RuntimeError, ConnectionError, ray.exceptions.RayError) as error:
            raise ConnectionError(f"--ray-address: cannot use {address}: {error}") from error
        stack.callback(ray.shutdown)
        _log.info("Ray has %d CPUs.", ray.cluster_resources().get("CPU", 0))
        yield _RayWorkers()


@contextmanager
def connect(address: str, own_module: ModuleType | None = None) -> Iterator[Workers]:
    """Join the cluster whose head is at HOST:PORT, or for "local" use this machine's cores.

    The code of `own_module` travels with each job, so the workers need not have it.
    """
    if find_spec(needed := "joblib" if address == "local" else "ray") is None:
        raise ValueError(f"--ray-address needs {needed}: pip install 'paec-esm[ray]'")
    with ExitStack() as stack:
        if own_module is not None:
            cloudpickle.register_pickle_by_value(own_module)
            stack.callback(cloudpickle.unregister_pickle_by_value, own_module)
        yield _LocalWorkers() if address == "local" else stack.enter_context(_joined(address))
