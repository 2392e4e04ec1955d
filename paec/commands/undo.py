"""`paec undo`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing

from paec.commands import add, history, options

HELP = "take back a change or a whole import; what it replaced is in use again"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "change",
        metavar="CHANGE",
        nargs="?",
        type=options.count,
        help="its number in paec history (default: the latest that is not undone)",
    )
    parser.add_argument("--source", metavar="TEXT", help="only what it did to this source")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_moved_model(parser)
    options.add_computing(parser)


def run(arguments: Namespace) -> None:
    from paec_control.store.store import Store
    from paec_control.store.undo import undo

    with closing(Store.open(arguments.store)) as store:
        host = None
        if not store.manifest.lazy:  # what comes back gets its keys at once
            from paec._hosts import host_of

            host = host_of(store, arguments.model, arguments.precision, arguments.device)
        change = undo(store.segments, arguments.change, "paec undo", arguments.source)._asdict()
        if host:
            add.key_new_segments(store, host)
    as_json = json.dumps(change, indent=2, ensure_ascii=False)
    print(as_json if arguments.json else history.described(change))
