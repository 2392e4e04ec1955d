"""`paec evaluate`."""

import json
import re
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

from paec.commands import options
from paec_control.errors import PaecError

HELP = "score controllers on a test set: BLEU, chrF, significance and time"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("source", metavar="SRC", type=Path, help="the text to translate")
    parser.add_argument(
        "reference", metavar="REF", type=Path, help="its translation, line for line"
    )
    parser.add_argument(
        "--controllers",
        "--controller",
        metavar="A,B",
        help="the first is the baseline of the paired bootstrap "
        "(default: none, vanilla and those that the store has trained)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "-o",
        "--save-hypotheses",
        type=Path,
        metavar="DIR",
        help="write DIR/CONTROLLER.txt for each",
    )
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="also measure V, and write a page of tables and plots",
    )
    options.add_stats(parser)
    options.add_encoding(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    from paec._hosts import host_of
    from paec_control.controllers.registry import available_controllers, make_controller
    from paec_control.evaluation.comparing import compare, score_table
    from paec_control.evaluation.energies import EnergyMeter
    from paec_control.files import write_json, write_text
    from paec_control.formats.pairs import read_pair
    from paec_control.sensing.meaning import require_sensors
    from paec_control.store.store import Store

    if arguments.report:
        require_sensors("--report")
    pairs = list(read_pair(arguments.source, arguments.reference, arguments.encoding))
    for path, side in ((arguments.source, 0), (arguments.reference, 1)):
        if not any(pair[side].strip() for pair in pairs):  # type: ignore[union-attr]
            raise PaecError(f"{path} has only empty lines")
    with closing(Store.open(arguments.store)) as store:
        if arguments.controllers is None:
            names = available_controllers(store)
        else:
            names = list(dict.fromkeys(name.strip() for name in arguments.controllers.split(",")))
        retrieval = options.controller_options(arguments)
        controllers = {name: make_controller(store.path, name, **retrieval) for name in names}
        files = _hypothesis_files(arguments.save_hypotheses, names)
        inputs = arguments.source, arguments.reference
        options.check_outputs(
            [*files.values(), arguments.stats, arguments.report], inputs, store.path
        )
        decoding: dict[str, Any] = {
            name: getattr(arguments, name) for name in ("beam", "batch_size", "exact_matches")
        }
        host = host_of(store, arguments.model, arguments.precision)
        meter = EnergyMeter(store, host) if arguments.report else None
        results = compare(store, host, controllers, pairs, trace=bool(meter), **decoding)
        for name, path in files.items():
            write_text(path, "".join(f"{line}\n" for line in results[name].hypotheses))
        if meter:
            from paec_control.evaluation.report import Report

            certificates = (getattr(each, "certificate", None) for each in controllers.values())
            page = Report(store, meter, pairs, results).html(
                title=arguments.source.name.encode(errors="replace").decode(),
                settings=f"beam {arguments.beam}, batches of {arguments.batch_size}",
                certificate=next(filter(None, certificates), None),
            )
            write_text(arguments.report, page)
    if arguments.stats:
        counts = {name: result.statistics for name, result in results.items()}
        write_json(arguments.stats, counts)
    scores = {name: result.scores for name, result in results.items()}
    print(json.dumps(scores, indent=2) if arguments.json else score_table(scores))


def _hypothesis_files(folder: Path | None, names: list[str]) -> dict[str, Path]:
    if folder is None:
        return {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PaecError(f"cannot make the folder {folder}: {error.strerror}") from error
    return {name: folder / (re.sub(r"[^\w-]+", ".", name).strip(".") + ".txt") for name in names}
