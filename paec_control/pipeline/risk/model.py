"""The logistic regression from features to risk, and the file that holds it."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paec_control.errors import first_line
from paec_control.files import write_json
from paec_control.pipeline.risk.features import SMALL_MEMORY
from paec_control.pipeline.risk.labels import BAD_CHRF
from paec_control.store.manifest import check_version, damaged

FORMAT_VERSION = 1
FILE = "controllers/risk.json"
_SOFTNESS = 6.0  # points of chrF
_NEWTON_STEPS = 25

Features = Mapping[str, float]


class RiskModel(NamedTuple):
    weights: dict[str, float]
    """By feature, with "bias"."""

    def risk(self, features: Features) -> float:
        terms = (self.weights.get(name, 0.0) * value for name, value in features.items())
        return 0.5 + 0.5 * math.tanh((self.weights["bias"] + sum(terms)) / 2)

    def refitted(
        self, features: Sequence[Features], chrfs: Sequence[float], stiffness: float
    ) -> "RiskModel":
        """The weights w that minimise the cross-entropy + stiffness × |σ (w − ours)|² / 2, where σ
        is each feature's deviation, by Newton's method.

        A label is the sigmoid of (BAD_CHRF − chrF) / _SOFTNESS, so that a near miss teaches too.
        """
        names = [name for name in self.weights if name != "bias"]
        inputs = np.array([[*(each[name] for name in names), 1.0] for each in features])
        labels = 0.5 + 0.5 * np.tanh((BAD_CHRF - np.array(chrfs)) / _SOFTNESS / 2)
        prior = np.array([*(self.weights[name] for name in names), self.weights["bias"]])
        penalty = stiffness * np.append(inputs[:, :-1].var(0) + 0.01, 1e-4)
        weights = np.zeros_like(prior)
        for _ in range(_NEWTON_STEPS):
            risks = 0.5 + 0.5 * np.tanh(inputs @ weights / 2)
            gradient = inputs.T @ (risks - labels) + penalty * (weights - prior)
            hessian = (inputs.T * (risks * (1 - risks))) @ inputs + np.diag(penalty)
            weights -= np.linalg.solve(hessian, gradient)
        return RiskModel(dict(zip([*names, "bias"], weights.round(4).tolist(), strict=True)))


def shipped_model(segments: int) -> RiskModel:
    """For a memory of that size. benchmarks/paec_risk_prior.py makes them."""
    models = json.loads(files(__package__).joinpath("shipped.json").read_bytes())
    return RiskModel(models["small" if segments < SMALL_MEMORY else "large"])


def load_model(store: Path, segments: int) -> RiskModel:
    """The store's own, or else the shipped one."""
    if not (store / FILE).exists():
        return shipped_model(segments)
    try:
        content = json.loads((store / FILE).read_bytes())
        check_version(store / FILE, content["format_version"], FORMAT_VERSION)
        weights = {name: float(weight) for name, weight in content["weights"].items()}
        return RiskModel({**weights, "bias": weights["bias"]})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(store, f"{FILE}: {first_line(error)}") from error


def save_model(store: Path, model: RiskModel, fit: dict[str, Any]) -> None:
    """`fit` records how it was found."""
    write_json(
        store / FILE, {"format_version": FORMAT_VERSION, "weights": model.weights, "fit": fit}
    )
