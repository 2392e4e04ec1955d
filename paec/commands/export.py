"""`paec export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from paec.commands import options

HELP = "write a store's segments as TMX or TSV"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "output", metavar="OUT", type=Path, help="ends in .tmx or .tsv, and then .gz if wanted"
    )


def run(arguments: Namespace) -> None:
    from paec._upkeep import export_store
    from paec_control.progress import counted

    options.check_outputs([arguments.output], [], arguments.store)
    count = export_store(arguments.store, arguments.output)
    print(f"Wrote {counted(count, 'segment')} to {arguments.output}")
