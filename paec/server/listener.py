"""The listening socket. It is opened before the model is loaded, so that a fault shows at once."""

import ipaddress
import os
import socket

from paec.server.keys import KEY_VARIABLE
from paec_control.errors import PaecError


def listen(host: str, port: int, has_key: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise PaecError(f"--host {host!r} is neither an address nor a known name") from error
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not has_key and not ipaddress.ip_address(address[0]).is_loopback:
        raise PaecError(
            f"--host {host} is open to other machines, so it needs an API key: "
            f"set {KEY_VARIABLE}, or give --api-key or --api-keys"
        )
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise PaecError(f"cannot listen on {host} port {port}: {reason}") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
