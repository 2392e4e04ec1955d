"""`paec train`."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from paec.commands import options
from paec_control.errors import PaecError

HELP = "train a controller or the risk model; a stopped run goes on where it was"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--controller",
        choices=["auto", "adaptive", "paec", "paec-online"],
        help="paec and paec-online are trained together",
    )
    what.add_argument("--risk", action="store_true", help="fit the risk model on the memory again")
    parser.add_argument(
        "--dev",
        nargs=2,
        type=Path,
        metavar=("SRC", "REF"),
        help="line-aligned text to learn from (default: the memory itself)",
    )
    options.add_moved_model(parser)
    options.add_device(parser)
    options.add_encoding(parser)
    group = parser.add_argument_group("paec and paec-online")
    group.add_argument("--preset", choices=["default", "published"], help="(default: default)")
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting of the preset; may be repeated",
    )
    group.add_argument("--json", action="store_true", help="print the certificate as JSON")


def run(arguments: Namespace) -> None:
    if arguments.risk:
        _fit_risk(arguments)
    else:
        _train_controller(arguments)


def _fit_risk(arguments: Namespace) -> None:
    from paec._hosts import host_of
    from paec_control.controllers.registry import make_controller
    from paec_control.controllers.training import sole_trainer
    from paec_control.pipeline.risk.fit import fit_risk
    from paec_control.store.store import Store

    if arguments.dev or arguments.preset or arguments.set or arguments.json:
        raise PaecError("--dev, --preset, --set and --json are for controllers, not for --risk")
    with closing(Store.open(arguments.store)) as store, sole_trainer(store.path):
        fit_risk(store, host_of(store, arguments.model, device=arguments.device), make_controller)


def _train_controller(arguments: Namespace) -> None:
    from paec._hosts import host_of
    from paec_control.controllers import training
    from paec_control.controllers.paper.recipe import PRESETS
    from paec_control.controllers.paper.sensors.meaning import require_sensors
    from paec_control.controllers.paper.verdict import findings, verdict
    from paec_control.formats.pairs import read_pair
    from paec_control.progress import log
    from paec_control.store.store import Store

    name, preset = arguments.controller, arguments.preset or "default"
    recipe = PRESETS[preset].changed(arguments.set)
    if name.startswith("paec"):
        require_sensors(f"training {name}")
    elif arguments.preset or arguments.set or arguments.json:
        raise PaecError(f"--preset, --set and --json are for paec and paec-online, not for {name}")
    dev = arguments.dev and list(read_pair(arguments.dev[0], arguments.dev[1], arguments.encoding))
    with closing(Store.open(arguments.store)) as store, training.sole_trainer(store.path):
        store.require_keys("training")
        host = host_of(store, arguments.model, device=arguments.device)
        if trainer := training.TRAINERS.get(name):
            trainer(store, host, dev)
        else:
            certificate = training.train_paec(store, host, dev, recipe, preset)
            lines = [f"{topic:<21}{line}" for topic, line in findings(certificate).items()]
            words = "\n".join([verdict(certificate), "", *lines])
            print(json.dumps(certificate, indent=2) if arguments.json else words)
    log.info("Trained. Use it with --controller %s", name)
