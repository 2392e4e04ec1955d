"""`paec compact`."""

from argparse import ArgumentParser, Namespace

from paec.commands import options

HELP = "erase from the disk what removed and replaced segments left behind"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    options.add_index_budget(parser)


def run(arguments: Namespace) -> None:
    from paec._upkeep import compact_store

    erased = compact_store(arguments.store, memory_budget=arguments.memory_budget)
    print(f"Erased {erased:,} {'entry' if erased == 1 else 'entries'}")
