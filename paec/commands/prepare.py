"""`paec prepare`."""

import importlib.util
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError

HELP = "make what fairseq-generate needs for a text, and print its command"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("source", metavar="SRC", type=Path, help="the text to translate")
    parser.add_argument("reference", metavar="REF", type=Path, nargs="?", help="its translation")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DATA", help="a folder")
    parser.add_argument(
        "--beam", type=options.count, default=1, metavar="N", help="for the command (default: 1)"
    )
    options.add_moved_model(parser)
    options.add_encoding(parser)


def run(arguments: Namespace) -> None:
    from paec._hosts import host_of, model_of, require_fairseq
    from paec_control.formats.lines import read_lines
    from paec_control.formats.pairs import read_pair
    from paec_control.store.input_files import require_safe_output
    from paec_control.store.store import Store

    require_fairseq("paec prepare")
    from fairseq_plugins.preparation import prepare_data

    if arguments.reference:
        pairs = list(read_pair(arguments.source, arguments.reference, arguments.encoding))
        texts = [(arguments.source, [pair.source for pair in pairs])]
        texts.append((arguments.reference, [pair.target for pair in pairs]))
    else:
        texts = [(arguments.source, list(read_lines(arguments.source, arguments.encoding)))]
    if not texts[0][1]:
        raise PaecError(f"{arguments.source} is empty")
    with closing(Store.open(arguments.store)) as store:
        store.require_keys("fairseq-generate")
        require_safe_output(arguments.output, store.path)
        spec, host = model_of(store, arguments.model), host_of(store, arguments.model, device="cpu")
        flags = prepare_data(store.path, spec, host, texts, arguments.output)
    print(
        shlex.join([_program(), *flags, "--beam", str(arguments.beam), "--user-dir", _user_dir()])
    )


def _program() -> str:
    """By its bare name if that finds the one installed beside this Python."""
    beside = Path(sys.executable).with_name("fairseq-generate")
    return (
        str(beside) if beside.exists() and shutil.which(beside.name) != str(beside) else beside.name
    )


def _user_dir() -> str:
    spec = importlib.util.find_spec("user_dir")
    assert spec and spec.origin
    folder = Path(spec.origin).parent
    return "user_dir" if folder == Path.cwd() / "user_dir" else str(folder)
