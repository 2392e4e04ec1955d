"""`paec explain`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError, require_decoded
from paec_control.files import write_text

HELP = "translate a text, and show the memory sentences behind each token"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("text", metavar="TEXT", help="what to translate")
    parser.add_argument("--context", help="chooses among the stored translations of one source")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also save it as a page")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_controller(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    text = arguments.text
    require_decoded("TEXT", text)
    require_decoded("--context", arguments.context or "")
    if not text.strip():
        raise PaecError("TEXT is empty")
    options.check_outputs([arguments.html], [arguments.glossary], arguments.store)

    from paec._engine import Engine
    from paec_control.explain.page import as_html
    from paec_control.explain.terminal import as_text
    from paec_control.types import Unit

    with closing(Engine(arguments.store, **options.engine_options(arguments))) as engine:
        explanation = engine.explain(Unit(text, arguments.context))
    if arguments.html:
        write_text(arguments.html, as_html(explanation))
    print(json.dumps(explanation, indent=2) if arguments.json else as_text(explanation))
