"""`paec build`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import info, options

HELP = "make a store from a translation memory"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        type=Path,
        help="TSV files, pairs of line-aligned files, or a folder of binarised fairseq data",
    )
    parser.add_argument(
        "--model",
        required=True,
        help="a Hugging Face id or folder, or a fairseq checkpoint (an ensemble: a.pt:b.pt)",
    )
    parser.add_argument("--from", dest="source", required=True, metavar="LANG", help="such as en")
    parser.add_argument("--to", dest="target", required=True, metavar="LANG", help="such as de")
    parser.add_argument("--overwrite", action="store_true", help="replace the store if it exists")
    parser.add_argument(
        "--key-layer",
        type=int,
        default=-1,
        metavar="N",
        help="the decoder layer, from 0, whose feed-forward input is the key (default: the last)",
    )
    parser.add_argument("--prefix", help="for T5: the words before each source (default: its own)")
    options.add_precision(parser)
    options.add_encoding(parser)
    options.add_retrieval(parser)

    group = parser.add_argument_group(
        "fairseq checkpoints", "Dictionaries and codes are looked for beside the checkpoint."
    )
    group.add_argument("--split", help="of binarised data (default: train)")
    group.add_argument("--dictionaries", metavar="DIR", help="the folder of dict.LANG.txt")
    group.add_argument(
        "--tokenizer", choices=["moses", "none"], help="(default: moses with BPE codes)"
    )
    group.add_argument("--bpe", choices=["subword_nmt", "fastbpe", "sentencepiece"])
    group.add_argument("--bpe-codes", metavar="FILE")
    group.add_argument("--sentencepiece-model", metavar="FILE")
    group.add_argument("--moses-no-dash-splits", action="store_true")
    group.add_argument("--moses-no-escape", action="store_true")


def run(arguments: Namespace) -> None:
    from paec._building import FAIRSEQ_OPTIONS, build_store
    from paec_control.store.describing import describe
    from paec_control.store.store import Store

    passed_on = ("model", "overwrite", "encoding", "split", "key_layer", "prefix", *FAIRSEQ_OPTIONS)
    build_store(
        arguments.store,
        arguments.inputs,
        source_language=arguments.source,
        target_language=arguments.target,
        precision=arguments.precision,
        **{name: getattr(arguments, name) for name in passed_on},
        **options.retrieval_options(arguments),
    )
    with closing(Store.open(arguments.store)) as store:
        print(info.summary(arguments.store, describe(store)))
