"""A user's policy, its loss, and where its episodes come from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from torch import Tensor

from esm_sim.correction import Model, Objective, Settings, Stream
from esm_sim.correction.subproblem import Budget
from esm_sim.devices import device_of
from esm_sim.jit import Array
from esm_sim.policies.episodes import Environments, Log, Replay
from esm_sim.tasks.task import Column, Task, shared_columns

if TYPE_CHECKING:
    from esm_sim.policies.repair import Repair

_TEST_SEEDS = (3, 7, 11, 17, 23)


@dataclass(frozen=True)
class PolicyTask:
    """What `calibrate` takes, and what a `module:factory` of the `esm` command returns.

    Give either `env` or `episodes`. If an environment's `info` has `violation`, true on a step that
    breaks a constraint, or `is_success`, those are what calibration improves. Otherwise it improves
    the return. On logged episodes it lowers the loss.

    Attributes:
        model: a `Recurrent`, or any `Model`.
        objective: what a repair minimises.
        env: a Gymnasium id, or a function that makes an environment.
        context: maps an environment and its last observation to the objective's context: an array,
            or a tuple or dict of them. The default is the observation.
        action: maps one episode's output to its action. The default is the model's own `action`,
            if it has one; otherwise it clips to a `Box` and takes the largest for a `Discrete`.
        episodes: pairs (observations, contexts), each with time as the first axis.
        post_observation: whether a step's context arrives only after its output, as a forecast's
            reading does. An environment's context then judges the output before it.
        repair: a calibrated repair, which saves `esm evaluate` and `esm bench` from making one.
    """

    model: Model
    objective: Objective
    _: KW_ONLY
    env: str | Callable[[], gymnasium.Env] | None = None
    context: Callable[[gymnasium.Env, Any], Any] | None = None
    action: Callable[[Array], Any] | None = None
    episodes: Sequence[tuple[Any, Any]] | None = None
    post_observation: bool = False
    repair: "Repair | None" = None

    def __post_init__(self) -> None:
        if not all(hasattr(self.model, name) for name in ("initial_state", "propose", "commit")):
            raise ValueError(
                f"model must be a Model: wrap the {type(self.model).__name__} in Recurrent"
            )
        if not isinstance(self.objective, Objective):
            raise ValueError("objective must be an Objective: see its from_residuals and from_loss")
        if (self.env is None) == (self.episodes is None):
            raise ValueError("give a PolicyTask either env or episodes")
        if not (self.env is None or isinstance(self.env, str) or callable(self.env)):
            raise ValueError("env must be an id or a function that makes a new environment")


class _AfterObservation(Stream):
    """The post-observation mode as one call a step, whose context judges the last output."""

    def step(self, observation: Any, context: Any = None) -> Tensor:
        if self._is_waiting():
            self.observe(context)
        return self.predict(observation)


@dataclass(frozen=True)
class UserTask(Task):
    make: Callable[[int], Any]
    post_observation: bool

    def make_envs(self, count: int, **settings: Any) -> Any:
        return self.make(count)

    def stream(
        self, model: Model, settings: Settings, budget: Budget, *, fast: bool = True, **options: Any
    ) -> Stream:
        kind = _AfterObservation if self.post_observation else Stream
        return kind(model, self.objective, settings, budget, **options)


def _environments(task: PolicyTask, scored: bool, count: int) -> Environments:
    assert callable(task.env)
    action = task.action or getattr(task.model, "action", None)
    with _making_env():
        return Environments([task.env() for _ in range(count)], task.context, action, scored)


@contextmanager
def _making_env() -> Iterator[None]:
    try:
        yield
    except gymnasium.error.Error as error:
        raise ValueError(f"cannot make env: {error}") from error


def _maker(env_id: str) -> Callable[[], gymnasium.Env]:
    """It holds the id's spec, so it works where the id was never registered, as on a Ray worker."""
    with _making_env(), gymnasium.make(env_id) as env:  # this resolves "module:Name" too
        spec = env.unwrapped.spec
    assert spec is not None
    return partial(gymnasium.make, gymnasium.spec(spec.id))


def _is_scored(task: PolicyTask) -> bool:
    """Whether the environment reports success or violations, in one frozen episode."""
    envs = _environments(task, False, 1)
    stream = Stream(task.model, task.objective, Settings.paper(), 0)
    observation, ended = envs.reset(seed=[0])[0], np.zeros(1, bool)
    while not (ended[0] or {"violation", "is_success"} & envs.infos[0].keys()):
        observation, _, ended, _, _ = envs.step(stream.step(observation).numpy(force=True))
    return bool({"violation", "is_success"} & envs.infos[0].keys())


def prepared(task: PolicyTask, name: str) -> UserTask:
    """The task as training and evaluation take it, once its model and loss pass the checks."""
    if isinstance(task.env, str):
        task = replace(task, env=_maker(task.env))
    if task.episodes is None:
        make: Callable[[int], Any] = partial(_environments, task, scored := _is_scored(task))
    else:
        log, scored = Log(task.episodes), False

        def make(count: int) -> Replay:
            return Replay(log, task.objective, task.post_observation, device_of(task.model))

    success, _, _, violations, mean_k = shared_columns("Violations")
    columns = (Column("return", "Return", lambda episodes: episodes["return"]), mean_k)
    every = (success, violations, *columns) if scored else columns
    own = UserTask(name, name, task.objective, _TEST_SEEDS, every, make, task.post_observation)
    own.stream(task.model, Settings.paper(), 1, batch_size=2, example=own.example(2))
    return own
