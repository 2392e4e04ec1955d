"""`paec evaluate`."""

import json
import re
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from paec.commands import options
from paec_control.errors import PaecError

HELP = "score controllers on a test set or on part of the memory: BLEU, chrF, risk and time"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("source", metavar="SRC", nargs="?", type=Path, help="the text to translate")
    parser.add_argument(
        "reference", metavar="REF", nargs="?", type=Path, help="its translation, line for line"
    )
    parser.add_argument(
        "--hold-out",
        type=options.count,
        metavar="N",
        help="without SRC and REF: test on N segments of the memory, which are hidden meanwhile "
        "(default: a tenth, at most 500)",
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
    parser.set_defaults(controller="none")  # the engine only lends its store and its model
    options.add_stats(parser)
    options.add_decoding(parser)


def run(arguments: Namespace) -> None:
    from paec._engine import Engine
    from paec_control.controllers.paper.sensors.meaning import require_sensors
    from paec_control.controllers.registry import available_controllers, make_controller
    from paec_control.evaluation.comparison import compare, score_table
    from paec_control.evaluation.energies import EnergyMeter
    from paec_control.files import write_json, write_text
    from paec_control.store.input_files import require_safe_output
    from paec_control.store.store import Store

    if arguments.report:
        require_sensors("--report")
    with ExitStack() as stack:
        # A fault of the store's comes before one of a controller's.
        with closing(Store.open(arguments.store)) as store:
            if arguments.report:
                store.require_keys("--report")
        path, pairs = _test_set(arguments, stack)
        retrieval = options.controller_options(arguments)
        if arguments.controllers is None:
            controllers = available_controllers(path, **retrieval)
        else:
            names = dict.fromkeys(name.strip() for name in arguments.controllers.split(","))
            controllers = {name: make_controller(path, name, **retrieval) for name in names}
        if arguments.save_hypotheses:  # before the folder is made
            require_safe_output(arguments.save_hypotheses, arguments.store)
        files = _hypothesis_files(arguments.save_hypotheses, list(controllers))
        inputs = arguments.source, arguments.reference, arguments.glossary
        outputs = [*files.values(), arguments.stats, arguments.report]
        options.check_outputs(outputs, inputs, arguments.store)
        engine = stack.enter_context(closing(Engine(path, **options.engine_options(arguments))))
        meter = EnergyMeter(engine.store, engine.host) if arguments.report else None
        results = compare(
            engine.store, engine.host, controllers, pairs, trace=bool(meter), **engine.decoding
        )
        for name, file in files.items():
            write_text(file, "".join(f"{line}\n" for line in results[name].hypotheses))
        if meter:
            from paec_control.evaluation.report import Report

            certificates = (getattr(each, "certificate", None) for each in controllers.values())
            title = arguments.source.name if arguments.source else "Held out of the memory"
            page = Report(engine.store, meter, pairs, results).html(
                title=title.encode(errors="replace").decode(),
                settings=f"beam {arguments.beam}, batches of {arguments.batch_size}",
                certificate=next(filter(None, certificates), None),
            )
            write_text(arguments.report, page)
    if arguments.stats:
        counts = {name: result.statistics for name, result in results.items()}
        write_json(arguments.stats, counts)
    scores = {name: result.scores for name, result in results.items()}
    print(json.dumps(scores, indent=2) if arguments.json else score_table(scores))


def _test_set(arguments: Namespace, stack: ExitStack) -> tuple[Path, list[Any]]:
    """The store to use, and the segments to translate."""
    from paec_control.formats.pairs import read_pair
    from paec_control.store.holdout import held_out
    from paec_control.store.store import Store

    if not arguments.source:
        store = stack.enter_context(closing(Store.open(arguments.store)))
        return stack.enter_context(held_out(store, arguments.hold_out))
    if not arguments.reference or arguments.hold_out:
        raise PaecError("give SRC and REF together, or neither to hold out part of the memory")
    pairs = list(read_pair(arguments.source, arguments.reference, arguments.encoding))
    for path, side in ((arguments.source, "source"), (arguments.reference, "target")):
        if not any(getattr(pair, side).strip() for pair in pairs):
            raise PaecError(f"{path} has only empty lines")
    return arguments.store, pairs


def _hypothesis_files(folder: Path | None, names: list[str]) -> dict[str, Path]:
    if folder is None:
        return {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PaecError(f"cannot make the folder {folder}: {error.strerror}") from error
    # Each run of characters that a file name should not have becomes a dot.
    return {name: folder / (re.sub(r"[^\w-]+", ".", name).strip(".") + ".txt") for name in names}
