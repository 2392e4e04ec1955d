"""The methods that `esm evaluate` compares. Importing this is cheap."""

from typing import Literal, NamedTuple


class Method(NamedTuple):
    rule: str | None  # whose calibrated settings it takes; None for the published constants
    budget: int | Literal["gate"]


METHODS = {
    "frozen": Method(None, 0),
    "euclidean": Method("euclidean", "gate"),
    "esm": Method("esm", "gate"),
    "always-on": Method("esm", 3),
    "euclidean-always-on": Method("euclidean", 3),
    "paper": Method(None, 3),
}
DEFAULT_METHODS = ("frozen", "euclidean", "esm", "always-on")


def get_method(name: str) -> Method:
    if name not in METHODS:
        raise ValueError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    return METHODS[name]
