"""`paec add`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError

HELP = "add or correct segments; they take effect at once, in a running server too"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", type=Path, help="files, as paec build takes them"
    )
    parser.add_argument(
        "--pair", nargs=2, metavar=("SOURCE", "TARGET"), help="one segment, in place of files"
    )
    parser.add_argument("--context", help="of the pair")
    parser.add_argument("--plural", type=int, metavar="N", help="of the pair: N of its msgstr[N]")
    parser.add_argument(
        "--restore",
        action="store_true",
        help="also take segments that were removed, and files that were added before",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_moved_model(parser)
    options.add_computing(parser)
    options.add_encoding(parser)


def run(arguments: Namespace) -> None:
    from paec._hosts import host_of
    from paec._memories import Memory
    from paec_control.progress import counted
    from paec_control.store.additions import add_segments
    from paec_control.store.backfill import fill_keys, local_keyer
    from paec_control.store.store import Store

    if bool(arguments.inputs) == bool(arguments.pair):
        raise PaecError("give either files or --pair SOURCE TARGET")
    given = arguments.inputs or [arguments.pair]
    memory = Memory(given, "paec add --pair", arguments.context, arguments.plural)
    with closing(Store.open(arguments.store)) as store:
        deliveries = memory.deliveries(store.manifest.model.languages, arguments.encoding)
        host = host_of(store, arguments.model, arguments.precision, arguments.device)
        counts = add_segments(store.segments, deliveries, str(memory), arguments.restore)
        try:
            fill_keys(store.segments, host, local_keyer(host))
        except PaecError as error:
            raise PaecError(
                f"{error}; the segments are in, and paec add again keys them"
            ) from error
        store.refresh()
        store.index(store.default_index)  # so that no reader has to extend it
    reasons = {
        "replaced": "older, replaced",
        "unchanged": "already there",
        "outdated": "left out as superseded (--restore takes a file again)",
        "removed_before": "left out as removed (--restore takes them)",
    }
    details = [f"{n:,} {words}" for name, words in reasons.items() if (n := getattr(counts, name))]
    summary = "; ".join([f"Added {counted(counts.added, 'segment')}", *details])
    print(json.dumps(counts._asdict(), indent=2) if arguments.json else summary)
