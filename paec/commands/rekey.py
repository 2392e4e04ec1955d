"""`paec rekey`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from paec.commands import build, info, options

HELP = "make a store's keys again for another model"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="NEW", help="a new store (default: replace STORE)"
    )
    build.add_keying(parser)


def run(arguments: Namespace) -> None:
    from paec._building import rekey_store

    rekey_store(arguments.store, output=arguments.output, **build.keying_options(arguments))
    info.print_summary(arguments.output or arguments.store)
