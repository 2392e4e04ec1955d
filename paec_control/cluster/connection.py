"""Joining the one cluster that the user names."""

import importlib.util
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from paec_control.errors import PaecError, first_line, require_count

LOCAL = "local"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ANSWER_SECONDS = 3
_LOCAL_OBJECT_BYTES = 1 << 30


class _Session:
    """A process is in one cluster at most, so its builds and translators share the connection."""

    lock, stack = threading.Lock(), ExitStack()
    address, users = "", 0


def check_ray_options(address: str | None, workers: int | None) -> None:
    if workers is not None:
        require_count("ray_workers", workers)
        if address is None:
            raise PaecError("--ray-workers needs --ray-address")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is the head's HOST:PORT, or "local" for a private cluster on this machine."""
    if not importlib.util.find_spec("ray"):
        raise PaecError("--ray-address needs Ray: pip install 'paec-esm[ray]'")
    with _Session.lock:
        if not _Session.users:
            _Session.stack, _Session.address = _join(address), address
        elif address != _Session.address:
            raise PaecError(f"this process is already in the Ray cluster {_Session.address}")
        _Session.users += 1
    try:
        yield
    finally:
        with _Session.lock:
            _Session.users -= 1
            if not _Session.users:
                _Session.stack.close()


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray has no arguments for this. Left alone it swaps 127.0.0.1 for the address that faces the
    internet, and a head's API server asks cloud metadata services where it runs."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        yield


def _join(address: str) -> ExitStack:
    host = "localhost" if address == LOCAL else _answering_host(address)
    variables = {"RAY_USAGE_STATS_ENABLED": "0"}
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == LOCAL:
        variables.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
        options.update(include_dashboard=False, object_store_memory=_LOCAL_OBJECT_BYTES)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, variables))
        if host in _LOOPBACK:
            stack.enter_context(loopback_only())
        import ray

        if ray.is_initialized():  # by the calling program, which then also leaves it
            if (joined := ray.get_runtime_context().gcs_address) != address:
                raise PaecError(f"this process is already in the Ray cluster {joined}")
        else:
            # Ray tells of a worker's death on stdout, in the midst of the translation.
            stack.enter_context(mock.patch("ray._private.worker.print_to_stdstream"))
            try:
                ray.init(address, **options)
            except (RuntimeError, OSError, ray.exceptions.RayError) as error:
                raise PaecError(f"cannot use Ray at {address}: {first_line(error)}") from error
            stack.callback(ray.shutdown)
        return stack.pop_all()


def _answering_host(address: str) -> str:
    """Ray would take "auto" as leave to look for a cluster, and try a dead address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port and parts.netloc == address):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _ANSWER_SECONDS).close()
    except ValueError:
        raise PaecError(f"--ray-address must be {LOCAL} or HOST:PORT, got {address!r}") from None
    except OSError as error:
        raise PaecError(f"no Ray cluster answers at {address}: {first_line(error)}") from error
    return parts.hostname
