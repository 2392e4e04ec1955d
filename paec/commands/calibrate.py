"""`paec calibrate`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

from paec.commands import options

HELP = "set the risk below which a machine translation is ok, from reviewed translations"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "reviewed",
        metavar="REVIEWED",
        nargs="+",
        type=Path,
        help="files as for paec add, with translations that are not in the memory",
    )
    parser.add_argument(
        "--max-error",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="at 95%% confidence, at most this share of ok segments is bad (default: 0.05)",
    )
    parser.add_argument(
        "--bad-chrf",
        type=float,
        default=40.0,
        metavar="SCORE",
        help="a translation is bad if its sentence chrF is below this (default: 40)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_controller(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    from paec._calibrating import calibrate, check_bound
    from paec._engine import Engine
    from paec._memories import Memory

    check_bound(arguments.max_error, arguments.bad_chrf)
    with closing(Engine(arguments.store, **options.engine_options(arguments))) as engine:
        result = calibrate(
            engine,
            Memory(arguments.reviewed, "the reviewed segments"),
            max_error=arguments.max_error,
            bad_chrf=arguments.bad_chrf,
            encoding=arguments.encoding,
        )
    print(json.dumps(result, indent=2) if arguments.json else _summary(result))


def _summary(result: dict[str, Any]) -> str:
    reviewed, bound = result["reviewed"], f"{100 * result['max_error']:g}%"
    found = (
        f"Of {reviewed:,} reviewed segments, {result['bad']:,} came out bad "
        f"(a chrF below {result['bad_chrf']:g})."
    )
    if not result["passed"]:
        return (
            f"{found}\nNo threshold can be shown to keep bad segments to {bound}, so every machine "
            "translation stays for review.\nGive more reviewed segments, or a higher --max-error."
        )
    return (
        f"{found}\nA risk below {result['threshold']:.4g} is now ok. {result['pass_rate']:.0%} of "
        f"them pass ({result['passed']:,}, of which {result['bad_passed']:,} bad).\n"
        f"On text like this, at {result['confidence']:.0%} confidence, at most {bound} of the "
        "machine translations that pass are bad."
    )
