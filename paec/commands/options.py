"""Flags and checks that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paec_control.errors import PaecError
from paec_control.files import is_stream
from paec_control.types import PRECISIONS


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def add_store(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", type=Path, help="the store's folder")


def add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", default="utf-8", help="of input without a byte-order mark (default: utf-8)"
    )


def add_moved_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="where the store's model is, if it has moved")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)"
    )


def add_ray(parser: ArgumentParser, job: str, workers: str) -> None:
    group = parser.add_argument_group("Ray", "Every node needs the same paths and packages.")
    group.add_argument(
        "--ray-address", metavar="HOST:PORT", help=f"{job} on this cluster; 'local' starts one"
    )
    group.add_argument("--ray-workers", type=count, metavar="N", help=workers)


def add_index_budget(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--memory-budget", type=float, metavar="GB", help="shape the index to take at most half"
    )


def add_computing(parser: ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="float32",
        help="of the model's arithmetic; the others are quicker and less exact (default: float32)",
    )


def add_retrieval(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("retrieval", "By default these are chosen by paec build.")
    group.add_argument("-k", "--k", type=count, help="how many neighbours to retrieve")
    group.add_argument(
        "--lambda", "--mix-weight", dest="mix_weight", type=float, help="their share, 0 to 1"
    )
    group.add_argument("--temperature", type=float, help="of the softmax over their distances")
    group.add_argument("--index", choices=["exact", "hnsw", "ivfpq"], help="how to search")


def retrieval_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("k", "mix_weight", "temperature", "index")}


def controller_options(arguments: Namespace) -> dict[str, Any]:
    budgets = {name: getattr(arguments, name) for name in ("latency_budget", "memory_budget")}
    return retrieval_options(arguments) | budgets


def engine_options(arguments: Namespace) -> dict[str, Any]:
    """What `add_controller` and `add_decoding` ask of an `Engine`."""
    names = ["controller", "beam", "batch_size", "exact_matches", "model", "precision", "device"]
    names += ["ray_address", "ray_workers", "glossary", "encoding"]
    return {name: getattr(arguments, name) for name in names} | controller_options(arguments)


def add_controller(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--controller",
        metavar="NAME",
        help="auto (the default), none, vanilla, adaptive, paec, paec-online or module:Class",
    )


def add_stats(parser: ArgumentParser) -> None:
    parser.add_argument("--stats", type=Path, metavar="FILE.json", help="save counts and times")


def add_decoding(parser: ArgumentParser) -> None:
    """The flags of every command that translates."""
    parser.add_argument("--beam", type=count, default=1, metavar="N", help="(default: 1, greedy)")
    parser.add_argument(
        "--batch-size", type=count, default=32, metavar="N", help="sentences at once (default: 32)"
    )
    parser.add_argument(
        "--no-exact-matches",
        dest="exact_matches",
        action="store_false",
        help="run the model even on a source that is in the memory",
    )
    parser.add_argument(
        "--glossary", type=Path, metavar="FILE", help="required terms, as a table or TBX"
    )
    add_encoding(parser)
    parser.add_argument(
        "--latency-budget",
        type=float,
        metavar="MS",
        help="for a decoding step; retrieval gives way as steps come near it",
    )
    parser.add_argument(
        "--memory-budget", type=float, metavar="GB", help="likewise, for the process"
    )
    add_computing(parser)
    add_ray(parser, "search shards of the store", "how many shards (default: one for each node)")
    add_moved_model(parser)
    add_retrieval(parser)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], store: Path
) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy data."""
    from paec_control.store.input_files import require_safe_outputs

    files = [output for output in outputs if output and not is_stream(output)]
    require_safe_outputs(files, store)
    taken = [path.resolve() for path in inputs if path and path.is_file()]
    for output in files:
        place = output.resolve()
        if place in taken:
            raise PaecError(f"{output} is already an input or an output; choose another file")
        if output.is_dir():
            raise PaecError(f"cannot write {output}: it is a folder")
        if not place.parent.is_dir():
            raise PaecError(f"cannot write {output}: there is no folder {output.parent}")
        taken.append(place)
