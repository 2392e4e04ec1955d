"""`paec build`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from paec.commands import info, options
from paec_control.types import PRECISIONS

HELP = "make a store from a translation memory; a stopped build goes on where it was"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="*",
        type=Path,
        help="TMX, XLIFF, PO, CSV, TSV, xlsx or JSON Lines files, pairs of line-aligned files, "
        "or a folder of binarised fairseq data; with none, the lazy STORE is finished",
    )
    parser.add_argument("--from", dest="source", metavar="LANG", help="such as en")
    parser.add_argument("--to", dest="target", metavar="LANG", help="such as de")
    parser.add_argument(
        "--lazy",
        action="store_true",
        help="be ready at once: compute no keys now, and let each job key what can help it",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace the store if it exists; its corrections, removals and history carry over",
    )
    parser.add_argument(
        "--fresh", action="store_true", help="with --overwrite: keep nothing of the old store"
    )
    parser.add_argument("--split", help="of binarised data (default: train)")
    options.add_encoding(parser)
    add_keying(parser, needs_model=False)
    parser.set_defaults(refuse=parser.error)


def add_keying(parser: ArgumentParser, needs_model: bool = True) -> None:
    parser.add_argument(
        "--model",
        required=needs_model,
        help="a Hugging Face id or folder, or a fairseq checkpoint (an ensemble: a.pt:b.pt)",
    )
    parser.add_argument(
        "--key-layer",
        type=int,
        default=-1,
        metavar="N",
        help="the decoder layer, from 0, whose feed-forward input is the key (default: the last)",
    )
    parser.add_argument(
        "--prefix",
        help="for T5: the words before each source (default: its own); "
        "for a chat model: your own words, to follow its instruction",
    )
    parser.add_argument(
        "--skip-model-check",
        action="store_true",
        help="build even if the model seems unable to translate the memory",
    )
    options.add_index_budget(parser)
    options.add_device(parser)
    parser.add_argument(
        "--precision",
        choices=["auto", *PRECISIONS],
        default="auto",
        help="of the keys (default: a lower one where that is quicker and recall holds)",
    )
    options.add_ray(parser, "make the keys", "(default: one for each GPU, or else for each core)")
    options.add_retrieval(parser)

    group = parser.add_argument_group(
        "fairseq checkpoints", "Dictionaries and codes are looked for beside the checkpoint."
    )
    group.add_argument("--dictionaries", metavar="DIR", help="the folder of dict.LANG.txt")
    group.add_argument(
        "--tokenizer", choices=["moses", "none"], help="(default: moses with BPE codes)"
    )
    group.add_argument("--bpe", choices=["subword_nmt", "fastbpe", "sentencepiece"])
    group.add_argument("--bpe-codes", metavar="FILE", help="or one for each side: a:b")
    group.add_argument("--sentencepiece-model", metavar="FILE", help="likewise")
    group.add_argument("--moses-no-dash-splits", action="store_true")
    group.add_argument("--moses-no-escape", action="store_true")


def keying_options(arguments: Namespace) -> dict[str, Any]:
    from paec._building import FAIRSEQ_OPTIONS

    names = ["model", "key_layer", "prefix", "memory_budget", "precision", "device"]
    names += ["ray_address", "ray_workers", "skip_model_check", *FAIRSEQ_OPTIONS]
    return {name: getattr(arguments, name) for name in names} | options.retrieval_options(arguments)


def run(arguments: Namespace) -> None:
    needed = {"--model": arguments.model, "--from": arguments.source, "--to": arguments.target}
    missing = [flag for flag, value in needed.items() if value is None]
    if arguments.inputs and missing:
        arguments.refuse(f"the following arguments are required: {', '.join(missing)}")
    if not (arguments.inputs or arguments.store.exists()):
        arguments.refuse("the following arguments are required for a new store: INPUT")

    from paec._building import build_store

    build_store(
        arguments.store,
        arguments.inputs or None,
        lazy=arguments.lazy,
        source_language=arguments.source,
        target_language=arguments.target,
        overwrite=arguments.overwrite,
        fresh=arguments.fresh,
        encoding=arguments.encoding,
        split=arguments.split,
        **keying_options(arguments),
    )
    info.print_summary(arguments.store)
