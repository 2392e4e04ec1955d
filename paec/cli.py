"""The `paec` command. Results go to stdout; messages and progress bars go to stderr."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from paec_control.errors import PaecError

_COMMANDS = (
    "demo",
    "build",
    "translate",
    "update",
    "explain",
    "serve",
    "add",
    "remove",
    "history",
    "undo",
    "terms",
    "compact",
    "export",
    "rekey",
    "train",
    "calibrate",
    "evaluate",
    "info",
    "prepare",
)


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviations: a flag added later would make a script's abbreviation ambiguous."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="paec",
        description="Translate with a frozen model and your translation memory.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"paec {version('paec-esm')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"paec.commands.{name}")
        command = commands.add_parser(
            name, help=module.HELP, description=module.HELP, allow_abbrev=False
        )
        module.configure(command)
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        command.set_defaults(run=module.run)
    if argv and argv[0] in commands.choices:  # so that a flag may come before an optional FILE
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # Python would spend a second on collecting what its exit frees anyway
        atexit.register(gc.freeze)
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log, handler = logging.getLogger("paec"), logging.StreamHandler(sys.stderr)
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    log.propagate = False
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (PaecError, OSError) as error:
        print(f"paec: error: {error}", file=sys.stderr)
        return 1
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # PyTorch's, which --help must not import
            raise
        advice = "try a smaller --batch-size, or --device cpu"
        print(f"paec: error: the GPU is out of memory; {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("paec: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
    return 0
