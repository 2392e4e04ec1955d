"""The methods that `esm evaluate` compares. Importing this is cheap."""

from typing import Literal, NamedTuple


class Method(NamedTuple):
    rule: str | None  # whose calibrated settings it takes; None for the published constants
    budget: int | Literal["gate"]


# The repairs of the frozen policy that are a plain `Stream`.
METHODS = {
    "frozen": Method(None, 0),
    "euclidean": Method("euclidean", "gate"),
    "esm": Method("esm", "gate"),
    "always-on": Method("esm", 3),
    "euclidean-always-on": Method("euclidean", 3),
    "paper": Method(None, 3),
    "sketch": Method("sketch", "gate"),
    "static": Method("static", "gate"),
}
DEFAULT_METHODS = ("frozen", "euclidean", "esm", "always-on")
MEAN_BUDGET = 0.7  # the most microsteps a step that a gate may average, by default
ATTENTION = ("transformer", "ssm-attention")
_OTHERS = ("diagonal-filter", "repair-head", "output-correction", "no-policy", "barrier-filter")
ALL_METHODS = (*METHODS, *_OTHERS, "mppi", "cem", "ilqr", "esm-escalating", *ATTENTION)
TUNED_METHODS = ALL_METHODS[ALL_METHODS.index("sketch") :]  # those that `esm tune` prepares
ONLY_FOR = {"cem": "navigation", "ilqr": "torsion"}


def check_method(name: str) -> str:
    if name not in ALL_METHODS:
        raise ValueError(f"unknown method {name!r}: choose from {', '.join(ALL_METHODS)}")
    return name


def get_method(name: str) -> Method:
    if check_method(name) not in METHODS:
        raise ValueError(f"method {name!r} is not a plain stream: use controller({name!r})")
    return METHODS[name]
