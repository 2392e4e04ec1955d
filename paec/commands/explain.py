"""`paec explain`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from paec.commands import options

HELP = "translate a text, and show the memory sentences behind each token"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("text", metavar="TEXT", help="what to translate")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also save it as a page")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_controller(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    raise NotImplementedError
