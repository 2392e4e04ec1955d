"""Every method, by name. The command line reads this table, so it imports nothing heavy."""

from typing import Literal, NamedTuple

# A "stream" is a plain `Stream`. "latent" baselines move the latent by other means, and "planner"
# ones choose the action. An "attention" model is another policy, with no repair. A "rival" is the
# repair of a user's task, at a fixed site.
Family = Literal["stream", "latent", "planner", "escalation", "rival", "attention"]


class Method(NamedTuple):
    family: Family
    calibration: str | None = None  # whose settings a stream takes; None for the published ones
    budget: int | Literal["gate"] = 0
    tuned: bool = True  # whether it needs `esm tune`, after `esm train`
    only_for: str | None = None  # the one task that it runs on


METHODS = {
    "frozen": Method("stream", tuned=False),
    "euclidean": Method("stream", "euclidean", "gate", tuned=False),
    "esm": Method("stream", "esm", "gate", tuned=False),
    "always-on": Method("stream", "esm", 3, tuned=False),
    "euclidean-always-on": Method("stream", "euclidean", 3, tuned=False),
    "paper": Method("stream", None, 3, tuned=False),
    "sketch": Method("stream", "sketch", "gate"),
    "static": Method("stream", "static", "gate"),
    "diagonal-filter": Method("latent"),
    "repair-head": Method("latent"),
    "output-correction": Method("planner"),
    "no-policy": Method("planner"),
    "barrier-filter": Method("planner"),
    "mppi": Method("planner"),
    "cem": Method("planner", only_for="navigation"),
    "ilqr": Method("planner", only_for="torsion"),
    "esm-escalating": Method("escalation"),
    "observation-correction": Method("rival", tuned=False, only_for="a task of your own"),
    "command-pi": Method("rival", tuned=False, only_for="a task of your own"),
    "transformer": Method("attention"),
    "ssm-attention": Method("attention"),
}
DEFAULT_METHODS = ("frozen", "euclidean", "esm", "always-on")
TUNED_METHODS = tuple(name for name, method in METHODS.items() if method.tuned)
ATTENTION = tuple(name for name, method in METHODS.items() if method.family == "attention")
MEAN_BUDGET = 0.7  # the most microsteps a step that a gate may average, by default


def get_method(name: str) -> Method:
    if name not in METHODS:
        raise ValueError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    return METHODS[name]


def get_stream_method(name: str) -> Method:
    if (method := get_method(name)).family != "stream":
        raise ValueError(f"method {name!r} is not a plain stream: use controller({name!r})")
    return method
