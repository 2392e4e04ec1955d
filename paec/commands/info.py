"""`paec info`."""

import json
import shlex
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

from paec.commands import options

HELP = "check a store for damage and describe it"


def configure(parser: ArgumentParser) -> None:
    options.add_store(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: Namespace) -> None:
    facts = _facts(arguments.store, verify=True)
    print(json.dumps(facts, indent=2) if arguments.json else _summary(arguments.store, facts))


def print_summary(path: Path) -> None:
    print(_summary(path, _facts(path, verify=False)))


def _facts(path: Path, verify: bool) -> dict[str, Any]:
    from paec_control.info import describe
    from paec_control.store.store import Store

    with closing(Store.open(path)) as store:
        if verify:
            store.verify()
        return describe(store)


def _summary(path: Path, facts: dict[str, Any]) -> str:
    from paec_control.progress import readable_size

    indexes = {facts["default_index"]: facts["default_index"]}
    for name, index in facts["indexes"].items():
        indexes[name] = f"{name} (recall at 8: {index['recall']:.2f})"
    rows = {
        "store": f"{path} ({readable_size(facts['bytes'])}, format {facts['format_version']})",
        "languages": f"{facts['source_language']} to {facts['target_language']}",
        "model": f"{facts['model']} ({facts['host']}, fingerprint {facts['fingerprint']})",
        "segments": f"{facts['segments']:,}",
        "entries": f"{facts['entries']:,}",
        "keys": f"{facts['key_width']} wide, from decoder layer {facts['key_layer']}",
        "indexes": ", ".join(indexes.values()),
        "vanilla": "k {k}, λ {mix_weight:g}, temperature {temperature:g}".format(
            **facts["vanilla"]
        ),
        "controllers": ", ".join(facts["controllers"]),
        "risk": f"{facts['risk_model']}; not calibrated, so no machine translation is ok",
    }
    for calibration in facts["calibrations"][-1:]:
        rows["risk"] = (
            f"{facts['risk_model']}; calibrated to {100 * calibration['max_error']:g}% bad, "
            f"and {calibration['pass_rate']:.0%} passed"
        )
        if calibration["drift"]:
            rows["risk"] += f"; calibrate again, as {calibration['drift']}"
    if facts["removed_entries"]:
        rows["entries"] += f", and {facts['removed_entries']:,} that paec compact would erase"
    if facts["lazy"]:
        keyed, command = facts["segments"] - facts["unkeyed_segments"], shlex.quote(str(path))
        rows["segments"] += f", {keyed:,} of them keyed so far"
        rows["indexes"] = f"of the text only, as the store is lazy; to finish: paec build {command}"
    elif facts["unkeyed_segments"]:
        rows["segments"] += (
            f", {facts['unkeyed_segments']:,} of them waiting for paec add to finish"
        )
    if trial := facts["retrieval_trial"]:
        rows["auto"] = "matches in the prompt"
        rows["auto"] += ", and retrieval at each token" if trial["retrieval_helps"] else " only"
        if facts["lazy"]:
            rows["indexes"] = "of the text only, which is all that a prompt needs"
    return "\n".join(f"{name:<13}{value}" for name, value in rows.items())
