"""`paec demo`."""

import random
import shlex
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError

HELP = "translate Django's and Wagtail's messages with t5-small, without and with their memory"
MODEL = "google-t5/t5-small"
_MEMORY = Path(__file__).parent.parent / "demo_data" / "django-wagtail.en-de.tsv"
_HELD_OUT, _MIN_WORDS, _SHOWN = 200, 4, 6


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="paec-demo",
        metavar="DIR",
        help="where to leave the store and the held-out text (default: paec-demo)",
    )
    parser.add_argument(
        "--pairs", type=options.count, metavar="N", help="use only N pairs of the memory"
    )


def run(arguments: Namespace) -> None:
    from paec._building import build_store
    from paec._hosts import host_of
    from paec_control.controllers.registry import make_controller
    from paec_control.evaluation.comparison import compare, score_table
    from paec_control.files import write_text
    from paec_control.formats.rows import read_table
    from paec_control.store.input_files import require_outside_stores
    from paec_control.store.store import Store
    from paec_control.text.normal_forms import skeleton
    from paec_control.text.sentences import split_sentences

    segments = list(read_table(_MEMORY, ("en", "de")))
    random.Random(0).shuffle(segments)
    segments = segments[: arguments.pairs]
    # One sentence each, since fairseq-generate, which gets them too, does not split lines.
    sentences = [
        segment
        for segment in segments
        if len(segment.source.split()) >= _MIN_WORDS
        and len(split_sentences(segment.source, "en")) == 1
    ]
    held_out = sentences[: min(_HELD_OUT, len(segments) // 10)]
    if not held_out:
        raise PaecError(f"--pairs {arguments.pairs} leaves no sentence to hold out; try 100")
    hidden = {skeleton(segment.source) for segment in held_out}
    memory = [(s.source, s.target) for s in segments if skeleton(s.source) not in hidden]

    folder = arguments.output
    path = folder / "store"
    if path.exists() and not (folder / "held-out.en").exists():
        raise PaecError(f"{path} was not made by the demo; choose another folder with -o")
    require_outside_stores(folder / "held-out.en")
    files = {folder / "held-out.en": 0, folder / "held-out.de": 1}
    for file, side in files.items():
        own = {segment[side] for segment in read_table(_MEMORY, ("en", "de"))}
        if file.exists() and not own.issuperset(file.read_text("utf-8", "replace").splitlines()):
            raise PaecError(f"{file} was not made by the demo; choose another folder with -o")
    folder.mkdir(parents=True, exist_ok=True)
    for file, side in files.items():
        write_text(file, "".join(f"{segment[side]}\n" for segment in held_out))
    build_store(
        path, memory, model=MODEL, source_language="en", target_language="de", overwrite=True
    )
    with closing(Store.open(path)) as store:
        controllers = {name: make_controller(path, name) for name in ("none", "auto")}
        results = compare(store, host_of(store), controllers, held_out)

    rows = zip(held_out, results["none"].hypotheses, results["auto"].hypotheses, strict=True)
    changed = [row for row in rows if row[1] != row[2]]
    print(
        f"A memory of {len(memory):,} pairs changed {len(changed)} of {len(held_out)} held-out "
        "translations. The first few:\n"
    )
    for segment, alone, helped in changed[:_SHOWN]:
        print(f"source        {segment.source}\nmodel alone   {alone}")
        print(f"with memory   {helped}\nreference     {segment.target}\n")
    print(score_table({name: result.scores for name, result in results.items()}))
    print(f"\nTry your own text:  echo 'Save this page.' | paec translate {shlex.quote(str(path))}")
