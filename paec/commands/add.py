"""`paec add`."""

import functools
import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from paec.commands import options
from paec.commands.terms import pair
from paec_control.errors import PaecError

if TYPE_CHECKING:
    from paec_control.models.host import Host
    from paec_control.store.additions import Options
    from paec_control.store.intake import Intake
    from paec_control.store.report import Report
    from paec_control.store.store import Store

HELP = "add or correct segments, or sync a file again; a running server uses them at once"
_COUNTS = {
    "replaced": "older, replaced",
    "unchanged": "already there",
    "outdated": "left out as superseded (--restore takes a file again)",
    "removed_before": "left out as removed (--restore takes them)",
    "conflicts": "in conflict with a correction, which stays (--restore takes the file's)",
    "refused": "refused (--force takes them)",
    "left": "no longer in their file (--prune removes them)",
    "pruned": "removed, as no longer in their file",
}
_LEFT_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", type=Path, help="files, as paec build takes them"
    )
    parser.add_argument(
        "--pair", nargs=2, metavar=("SOURCE", "TARGET"), help="one correction, in place of files"
    )
    parser.add_argument("--context", help="of the pair")
    parser.add_argument("--plural", type=int, metavar="N", help="of the pair: N of its msgstr[N]")
    parser.add_argument(
        "--restore",
        action="store_true",
        help="also take segments that were removed, and a file's rows over later corrections",
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="also take translations with broken placeholders or tags, or no visible text",
    )
    parser.add_argument(
        "--prune", action="store_true", help="remove the rows that have left their file"
    )
    parser.add_argument(
        "--learn",
        action=BooleanOptionalAction,
        help="learn terms from the new segments (default: if there are at most 100)",
    )
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_moved_model(parser)
    options.add_computing(parser)
    options.add_encoding(parser)


def run(arguments: Namespace) -> None:
    from paec._memories import Memory
    from paec_control.store.additions import Options, add_segments
    from paec_control.store.store import Store

    if bool(arguments.inputs) == bool(arguments.pair):
        raise PaecError("give either files or --pair SOURCE TARGET")
    given = arguments.inputs or [arguments.pair]
    memory = Memory(given, "paec add --pair", arguments.context, arguments.plural)
    wanted = Options(
        restore=arguments.restore,
        force=arguments.force,
        prune=arguments.prune,
        dry_run=arguments.dry_run,
        learn=arguments.learn,
    )
    with closing(Store.open(arguments.store)) as store:
        intake = memory.read(store.segments, store.manifest.model.languages, arguments.encoding)
        is_lazy = store.manifest.lazy  # then only learning terms needs the model
        if wanted.dry_run or (is_lazy and wanted.learn is False):
            report = add_segments(intake, wanted)
        else:
            from paec._hosts import host_of

            precision = "float32" if is_lazy else arguments.precision
            host = host_of(store, arguments.model, precision, arguments.device)
            report = _add(store, host, intake, wanted)
            key_new_segments(store, host)
    report.warn_of("refused", "faulty")
    if arguments.json:
        print(json.dumps(report.as_dict(), indent=2, ensure_ascii=False))
    else:
        _print(report, wanted.dry_run)
    if report.counts["refused"] == report.counts.total():
        raise PaecError(f"every row of {memory} was refused")


def _add(store: "Store", host: "Host", intake: "Intake", wanted: "Options") -> "Report":
    from paec_control.pipeline.pipeline import TextPipeline
    from paec_control.terminology.learning import add_and_learn

    @functools.cache
    def pipeline() -> TextPipeline:
        from paec_control.controllers.registry import make_controller

        return TextPipeline(store, host, make_controller(store.path))

    return add_and_learn(intake, wanted, host, lambda: nullcontext(pipeline()))


def key_new_segments(store: "Store", host: "Host") -> None:
    from paec_control.store.backfill import fill_keys, local_keyer

    if store.segments.manifest().lazy:
        return
    try:
        fill_keys(store.segments, host, local_keyer(host))
    except PaecError as error:
        advice = "the change is saved, and the next paec add computes its keys"
        raise PaecError(f"{error}; {advice}") from error
    store.refresh()
    store.index(store.default_index)  # so that no reader has to extend it


def _print(report: "Report", dry_run: bool) -> None:
    from paec_control.progress import counted

    gone = [row for row in report.rows if row.outcome in ("left", "pruned")]
    shown = gone if dry_run else gone[:_LEFT_SHOWN]
    for row in [row for row in report.rows if row.outcome in ("added", "conflict")] + shown:
        print(row)
    if len(gone) > len(shown):
        print(f"… and {len(gone) - len(shown):,} more, which --json lists")
    details = [f"{n:,} {words}" for name, words in _COUNTS.items() if (n := report.counts[name])]
    added = f"{'Would add' if dry_run else 'Added'} {counted(report.counts['added'], 'segment')}"
    print("; ".join([added, *details]))
    for term in report.terms:
        if term["status"] == "learned":
            print(f"Learned {pair(term)}, confidence {term['confidence']:.2f}")
        else:
            print(f"No longer using {pair(term)}")
