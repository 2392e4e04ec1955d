"""A user's policy, what it should achieve, and where its episodes come from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium

from esm_sim.correction import Model, Objective
from esm_sim.jit import Array
from esm_sim.policies.goals import Goal, goals_of
from esm_sim.policies.metrics import Metric

if TYPE_CHECKING:
    from esm_sim.policies.repair import Repair

Env = str | Callable[[], gymnasium.Env]


def check_env(name: str, env: Any) -> None:
    if not (isinstance(env, str) or callable(env)):
        raise ValueError(f"{name} must be an id or a function that makes a new environment")


@dataclass(frozen=True)
class PolicyTask:
    """What `calibrate` takes, and what a `module:factory` of the `esm` command returns.

    Give either `env` or `episodes`. Calibration improves `score`, if one is named, and otherwise
    the first of these that the task has: the error of its goals; success less violations, if `info`
    has `is_success` or `violation`; the return; on logged episodes, the loss.

    Attributes:
        model: a loaded policy, a `Recurrent`, or any `Model`.
        objective: one `Goal` or several, or an `Objective` for a repair to minimise.
        env: a Gymnasium id, or a function that makes an environment. It should have no fault.
        context: maps an environment and its last observation to the objective's context: an array,
            or a tuple or dict of them. The default is the observation, and for goals the `info`.
        action: maps one episode's output to its action. The default is the model's own `action`,
            if it has one; otherwise it clips to a `Box` and takes the largest for a `Discrete`.
        episodes: pairs (observations, contexts), each with time as the first axis.
        post_observation: whether a step's context arrives only after its output, as a forecast's
            reading does. An environment's context then judges the output before it.
        repair: a calibrated repair, which saves `esm evaluate` and `esm bench` from making one.
        scenarios: other environments by name, for `--scenario` and for `calibrate`.
        metrics: figures from `info`: each a `Metric`, or a key whose mean should be low.
        score: the key of the figure that calibration improves.
        guards: the keys of figures that a repair must not make worse.
        termination_is_failure: whether early termination, without `is_success`, is a guard too.
        command: the slice of the observation that holds a command which the policy follows. With
            goals, it adds the rival `command-pi`.
    """

    model: Model
    objective: Objective | Goal | Sequence[Goal]
    _: KW_ONLY
    env: Env | None = None
    context: Callable[[gymnasium.Env, Any], Any] | None = None
    action: Callable[[Array], Any] | None = None
    episodes: Sequence[tuple[Any, Any]] | None = None
    post_observation: bool = False
    repair: "Repair | None" = None
    scenarios: Mapping[str, Env] = field(default_factory=dict)
    metrics: Sequence[Metric | str] = ()
    score: str | None = None
    guards: Sequence[str] = ()
    termination_is_failure: bool = True
    command: slice | None = None

    def __post_init__(self) -> None:
        if not all(hasattr(self.model, name) for name in ("initial_state", "propose", "commit")):
            raise ValueError(
                f"model must be a Model: wrap the {type(self.model).__name__} in Recurrent, "
                "or in Deployed if it maps an observation alone to an output"
            )
        if not (isinstance(self.objective, Objective) or self.goals):
            raise ValueError("objective must be a Goal, a list of them, or an Objective")
        if (self.env is None) == (self.episodes is None):
            raise ValueError("give a PolicyTask either env or episodes")
        if self.env is not None:
            check_env("env", self.env)
        elif self.goals or self.scenarios or self.metrics:
            raise ValueError("goals, scenarios and metrics need an env: a log cannot respond")
        if not isinstance(self.scenarios, Mapping):
            raise ValueError("scenarios must be a dict from each name to its environment")
        for name, env in self.scenarios.items():
            check_env(f"scenario {name!r}", env)
        for name, kinds in (("metrics", (Metric, str)), ("guards", (str,))):
            items = getattr(self, name)
            if not (isinstance(items, list | tuple) and all(isinstance(i, kinds) for i in items)):
                raise ValueError(f"{name} must be a list of keys, got {items!r}")
        if not (self.command is None or (isinstance(self.command, slice) and self.goals)):
            raise ValueError("command must be a slice of the observation, in a task with goals")

    @property
    def goals(self) -> tuple[Goal, ...]:
        return goals_of(self.objective)
