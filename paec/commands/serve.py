"""`paec serve`."""

from argparse import ArgumentParser, Namespace

from paec.commands import options

HELP = "serve translations and take corrections over HTTP, with LibreTranslate's API"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    options.add_controller(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    raise NotImplementedError
