"""`paec translate`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from paec.commands import options

HELP = "translate text, one output line for each input line"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "file", metavar="FILE", nargs="?", type=Path, default="-", help="(default: standard input)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="(default: standard output)"
    )
    options.add_controller(parser)
    options.add_stats(parser)
    options.add_encoding(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    from paec._hosts import host_of
    from paec_control.controllers.registry import make_controller
    from paec_control.files import is_stream, replacing, write_json
    from paec_control.formats.lines import STANDARD_INPUT, read_line_blocks, read_lines
    from paec_control.progress import progress_bar
    from paec_control.store.store import Store
    from paec_control.text.pipeline import TextPipeline

    path, output = arguments.file, None if arguments.output == Path("-") else arguments.output
    options.check_outputs([output, arguments.stats], [path], arguments.store)
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store.open(arguments.store)))
        retrieval = options.controller_options(arguments)
        controller = make_controller(store.path, arguments.controller, **retrieval)
        # A file is read twice, so that a fault far down shows before any work is done.
        streams = path == STANDARD_INPUT or is_stream(path)
        total = None if streams else sum(1 for _ in read_lines(path, arguments.encoding))
        host = host_of(store, arguments.model, arguments.precision)
        pipeline = TextPipeline(
            store, host, controller, arguments.beam, arguments.batch_size, arguments.exact_matches
        )
        sink = stack.enter_context(replacing(output)) if output else sys.stdout.buffer
        wanted = bool(total) and bool(output or not sys.stdout.isatty())
        bar = stack.enter_context(progress_bar("Translating", total, "lines", wanted))
        for lines in read_line_blocks(path, arguments.encoding):
            sink.write(
                "".join(f"{line}\n" for line in pipeline.translate(lines, bar.update)).encode()
            )
            sink.flush()
    if arguments.stats:
        write_json(arguments.stats, pipeline.statistics.as_dict())
