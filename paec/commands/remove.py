"""`paec remove`."""

import itertools
import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError

HELP = "remove for good the segments that meet every condition, and print them as JSON Lines"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", type=Path, help="files that hold the segments"
    )
    parser.add_argument("--source", metavar="TEXT", help="their whole source")
    parser.add_argument("--target", metavar="TEXT", help="their whole translation")
    parser.add_argument("--context", metavar="TEXT", help="their context; '' for none")
    parser.add_argument("--origin", metavar="FILE", help="their file, as paec explain names it")
    parser.add_argument(
        "--id", type=options.count, action="append", default=[], help="may be repeated"
    )
    parser.add_argument("--dry-run", action="store_true", help="only print them")
    options.add_encoding(parser)


def run(arguments: Namespace) -> None:
    from paec_control.formats.inputs import read_memories
    from paec_control.progress import counted, log
    from paec_control.store.removal import remove
    from paec_control.store.segments import SegmentDatabase

    names = "source", "target", "context", "origin", "dry_run"
    conditions = {name: getattr(arguments, name) for name in names}
    with closing(SegmentDatabase.open(arguments.store)) as database:
        if arguments.inputs:
            languages = database.manifest().model.languages
            files = read_memories(arguments.inputs, languages, arguments.encoding)
            conditions["listed"] = itertools.chain.from_iterable(files)
        removed = remove(database, ids=arguments.id, **conditions)
    if not removed:
        raise PaecError(f"{arguments.store} has no such segment")
    for number, segment in removed:
        fields = {n: v for n, v in segment._asdict().items() if v is not None and "pieces" not in n}
        print(json.dumps({"id": number, **fields}, ensure_ascii=False))
    if not arguments.dry_run:
        log.info("Removed %s; paec compact erases the keys", counted(len(removed), "segment"))
