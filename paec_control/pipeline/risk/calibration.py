"""A store's calibrations, each bound to the settings that it was made with, and their drift."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from paec_control.errors import PaecError, first_line
from paec_control.files import write_json
from paec_control.pipeline.risk.model import FILE as MODEL_FILE
from paec_control.store.manifest import check_version
from paec_control.store.store import Store

FORMAT_VERSION = 1
FILE = "controllers/calibration.json"
DRIFT_SIGNALS = {"risk": "risks", "length": "lengths", "new_source_words": "shares of new words"}
"""What is compared between a job and the reviewed text: the risk, and two features."""
_QUANTILES = 101
_STORE_DRIFT = 0.1  # of its segments
_FEWEST_COMPARED = 20
_LEAST_GAP, _DRIFT_LEVEL = 0.2, 0.001

Settings = dict[str, Any]
"""All that decides a translation and its risk, but the memory. Keys are for the user to read."""


class Calibration(NamedTuple):
    settings: Settings
    threshold: float
    """A machine translation is ok if its risk is below it."""
    max_error: float
    bad_chrf: float
    reviewed: int
    """How many segments it was made with."""
    passed: int
    bad_passed: int
    memory: tuple[int, int]
    """The store's segments then, and how many it had ever had."""
    quantiles: dict[str, list[float]]
    """Of each of `DRIFT_SIGNALS`."""

    def summary(self) -> dict[str, Any]:
        names = "threshold", "max_error", "bad_chrf", "reviewed", "passed", "bad_passed"
        facts = {name: getattr(self, name) for name in names}
        return facts | {"pass_rate": self.passed / self.reviewed, "settings": self.settings}

    def store_drift(self, store: Store) -> str | None:
        segments, last = self.memory
        added = store.segments.last_id() - last
        changes = abs(added) + abs(segments + added - store.manifest.segments)
        if changes <= _STORE_DRIFT * segments:
            return None
        return f"the memory had {segments:,} segments, and {changes:,} have been added or removed"

    def text_drift(self, signals: dict[str, list[float]]) -> str | None:
        """By the two-sample Kolmogorov-Smirnov test, if the gap is also large enough to matter."""
        for name, values in signals.items():
            if len(values) < _FEWEST_COMPARED:
                continue
            ours, theirs = np.sort(self.quantiles[name]), np.sort(np.round(values, 4))
            points = np.concatenate([ours, theirs])
            shares = [side.searchsorted(points, "right") / len(side) for side in (ours, theirs)]
            sizes = 1 / self.reviewed + 1 / len(values)
            chance = math.sqrt(-math.log(_DRIFT_LEVEL / 2) / 2 * sizes)
            if np.abs(shares[0] - shares[1]).max() > max(chance, _LEAST_GAP):
                return f"this text's {DRIFT_SIGNALS[name]} differ from the reviewed text's"
        return None


def signals_of(risk: float, features: dict[str, float]) -> dict[str, float]:
    return {name: risk if name == "risk" else features[name] for name in DRIFT_SIGNALS}


def calibrated_at(store: Path) -> tuple[int, int]:
    """It changes whenever the store's calibrations or its risk model do."""
    times = [
        file.stat().st_mtime_ns if file.exists() else 0
        for file in (store / FILE, store / MODEL_FILE)
    ]
    return times[0], times[1]


def quantiles_of(values: Sequence[float]) -> list[float]:
    return np.quantile(values, np.linspace(0, 1, _QUANTILES)).round(4).tolist()


def load_calibrations(store: Path) -> list[Calibration]:
    """The newest last."""
    if not (store / FILE).exists():
        return []
    try:
        content = json.loads((store / FILE).read_bytes())
        check_version(store / FILE, content["format_version"], FORMAT_VERSION)
        found = [Calibration(**each) for each in content["calibrations"]]
        return [each._replace(threshold=float(each.threshold)) for each in found]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PaecError(
            f"{store / FILE} is damaged ({first_line(error)}); delete it, and run paec calibrate"
        ) from error


def save_calibration(store: Path, calibration: Calibration) -> None:
    """It replaces the one with the same settings."""
    (store / "training").mkdir(exist_ok=True)
    with FileLock(store / "training" / "lock"):
        kept = [each for each in load_calibrations(store) if each.settings != calibration.settings]
        records = [each._asdict() for each in (*kept, calibration)]
        write_json(store / FILE, {"format_version": FORMAT_VERSION, "calibrations": records})
