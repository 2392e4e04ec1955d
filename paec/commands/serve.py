"""`paec serve`."""

import importlib.util
import logging
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from paec.commands import options
from paec.server.keys import KEY_VARIABLE, read_keys
from paec.server.listener import listen, url_of
from paec_control.errors import PaecError
from paec_control.progress import log

HELP = "serve translations and take corrections over HTTP, with LibreTranslate's and DeepL's APIs"
_EXTRA = (
    "fastapi",
    "prometheus_client",
    "py3langid",
    "python_multipart",
    "standardwebhooks",
    "uvicorn",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "stores",
        metavar="STORE",
        type=Path,
        nargs="+",
        help="a store's folder; one for each language pair",
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a key (default: 127.0.0.1)"
    )
    parser.add_argument(
        "--port", type=_port, default=5000, metavar="N", help="0 takes a free one (default: 5000)"
    )
    parser.add_argument(
        "--api-key",
        metavar="KEY",
        help=f"that clients must give (default: ${KEY_VARIABLE}, which other users cannot see)",
    )
    parser.add_argument(
        "--api-keys",
        type=Path,
        metavar="FILE",
        help='named keys, as lines of NAME = "KEY" or NAME = { key = "KEY", scopes = [...] }',
    )
    parser.add_argument(
        "--queue-size",
        type=options.count,
        default=64,
        metavar="N",
        help="requests that may wait; more get status 429 (default: 64)",
    )
    options.add_controller(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise PaecError(f"paec serve needs {missing[0]}: pip install 'paec-esm[serve]'")
    if arguments.glossary and len(arguments.stores) > 1:
        raise PaecError("--glossary is for one store; give each its own with paec terms STORE add")
    keys = read_keys(arguments.api_key, arguments.api_keys)
    with listen(arguments.host, arguments.port, bool(keys)) as listener, ExitStack() as stack:
        from paec._engine import Engine
        from paec.server.runner import Server
        from paec.server.stores import require_distinct_pairs

        require_distinct_pairs(arguments.stores)
        engines: list[Engine] = []
        for store in arguments.stores:
            engine = Engine(store, beside=tuple(engines), **options.engine_options(arguments))
            engines.append(stack.enter_context(closing(engine)))
        log.setLevel(logging.WARNING)  # a request's progress is of no use in a server's log
        for engine in engines:
            engine.warm_up()
        ready = f"Serving {', '.join(map(str, arguments.stores))} on {url_of(listener)}"
        server = Server(
            engines,
            keys,
            queue_size=arguments.queue_size,
            batch_size=arguments.batch_size,
            on_ready=lambda: print(ready, flush=True),
        )
        server.run_on(listener)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"expected a port from 0 to 65535, got {text!r}")
    return int(text)
