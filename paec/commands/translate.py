"""`paec translate`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options

HELP = "translate text line for line, a catalog, a document, a resource file, or a folder of them"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        type=Path,
        default="-",
        help="a file or a folder (default: standard input)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="(default: standard output)"
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="write a JSON object for each segment, with its status, risk, reasons and match",
    )
    parser.add_argument("--strict", action="store_true", help="exit with 1 if any segment failed")
    options.add_controller(parser)
    options.add_stats(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    from paec._files import list_jobs, translate_file
    from paec_control.errors import PaecError
    from paec_control.files import write_json
    from paec_control.progress import counted

    path, output = arguments.file, None if arguments.output == Path("-") else arguments.output
    jobs = list_jobs(path, output, arguments.store)  # before PyTorch loads, to refuse at once
    outputs = [None if path.is_dir() else output, arguments.stats]
    inputs = [source for source, _ in jobs] + [*filter(None, [arguments.glossary])]
    options.check_outputs(outputs, inputs, arguments.store)

    from paec._engine import Engine

    settings = options.engine_options(arguments)
    with closing(Engine(arguments.store, defers_model=True, **settings)) as engine:
        counts = translate_file(engine, path, output, arguments.encoding, as_json=arguments.json)
    if arguments.stats:
        write_json(arguments.stats, engine.stats | counts)
    if arguments.strict and counts["failed"]:
        raise PaecError(f"{counted(counts['failed'], 'segment')} failed")
