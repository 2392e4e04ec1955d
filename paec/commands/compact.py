"""`paec compact`."""

from argparse import ArgumentParser, Namespace

from paec.commands import options

HELP = "erase the keys of removed and replaced segments; the history stays"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    options.add_index_budget(parser)
    parser.add_argument(
        "--purge",
        action="store_true",
        help="also erase for good the text of every translation that is no longer in use",
    )


def run(arguments: Namespace) -> None:
    from paec._upkeep import compact_store

    erased = compact_store(
        arguments.store, memory_budget=arguments.memory_budget, purge=arguments.purge
    )
    print(f"Erased {erased:,} {'entry' if erased == 1 else 'entries'}")
