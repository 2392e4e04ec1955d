"""`paec remove`."""

import itertools
import json
import shlex
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from paec.commands import options
from paec_control.errors import PaecError

if TYPE_CHECKING:
    from paec_control.store.history import Version
    from paec_control.store.segments import SegmentDatabase
    from paec_control.types import Segment

HELP = "remove the segments that meet every condition, and print them as JSON Lines"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", type=Path, help="files that hold the segments"
    )
    parser.add_argument("--source", metavar="TEXT", help="their whole source")
    parser.add_argument("--target", metavar="TEXT", help="their whole translation")
    parser.add_argument("--context", metavar="TEXT", help="their context; '' for none")
    parser.add_argument(
        "--containing", metavar="TEXT", help="a part of their source or translation, in any case"
    )
    parser.add_argument("--origin", metavar="FILE", help="their file, as paec explain names it")
    parser.add_argument(
        "--id", type=options.count, action="append", default=[], help="may be repeated"
    )
    parser.add_argument(
        "--purge",
        action="store_true",
        help="erase them for good, and earlier translations that match, from all the store's files",
    )
    parser.add_argument("--dry-run", action="store_true", help="only print them")
    options.add_encoding(parser)


def run(arguments: Namespace) -> None:
    from paec_control.formats.inputs import read_memories
    from paec_control.progress import counted, log, quoted
    from paec_control.store.removal import Selection, remove
    from paec_control.store.segments import SegmentDatabase, as_json

    names = "source", "target", "context", "containing", "origin"
    conditions = {name: getattr(arguments, name) for name in names}
    purge, dry_run = arguments.purge, arguments.dry_run
    with closing(SegmentDatabase.open(arguments.store)) as database:
        if arguments.inputs:
            languages = database.manifest().model.languages
            files = read_memories(arguments.inputs, languages, arguments.encoding)
            conditions["listed"] = itertools.chain.from_iterable(files)
        selection = Selection(arguments.id, **conditions)
        change, removed, terms = remove(
            database, selection, "paec remove", purge=purge, dry_run=dry_run
        )
        if purge and not dry_run:  # even if none is left: an earlier purge may have been stopped
            from paec_control.store.compaction import compact

            compact(database, ends_purge=True)
        revealed = _replaced_by(database, removed) if change and not purge else None
    if not (removed or terms):
        raise PaecError(f"{arguments.store} has no such segment")
    for number, segment in removed:
        print(json.dumps(as_json(number, segment), ensure_ascii=False))
    if terms:
        listed = ", ".join(f"{quoted(term.source)} → {quoted(term.target)}" for term in terms)
        log.info("%s these terms: %s", "Would purge" if dry_run else "Purged", listed)
    if change and purge:
        log.info("Purged %s", counted(len(removed), "segment"))
    elif change:
        log.info("Removed %s; paec undo takes that back", counted(len(removed), "segment"))
    if revealed:
        log.info(
            "It had replaced %s; to use that again, run: paec undo %s %d",
            quoted(revealed.target),
            shlex.quote(str(arguments.store)),
            revealed.ended_by,
        )


def _replaced_by(
    database: "SegmentDatabase", removed: "list[tuple[int | None, Segment]]"
) -> "Version | None":
    """If one correction was removed: the translation whose place it had taken."""
    from paec_control.store.history import change_by_id, versions_of

    if len(removed) != 1:
        return None
    segment = removed[0][1]
    versions = versions_of(database, segment.source, segment.context or "", segment.plural)
    own = next(v for v in versions if v.target == segment.target and v.state == "removed")
    change = change_by_id(database, own.change)
    if not (change and change.kind == "correction" and change.added == 1):
        return None
    return next((version for version in versions if version.ended_by == own.change), None)
