"""A `PolicyTask`, checked and put in the form that training and evaluation take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from torch import Tensor

from esm_sim.correction import Model, Objective, Settings, Stream, tree
from esm_sim.correction.subproblem import Budget
from esm_sim.devices import device_of
from esm_sim.policies.episodes import (
    Condition,
    Environments,
    Instruments,
    goal_metric,
    joined,
    numbers_in,
)
from esm_sim.policies.goals import check_widths
from esm_sim.policies.logs import Log, Replay
from esm_sim.policies.metrics import Metric
from esm_sim.policies.steering import UNMET_DEMAND
from esm_sim.policies.task import Env, PolicyTask
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Column, Scenario, Task, shared_columns

NO_FAULT = "no fault"
TERMINATED = Column("terminated", "Terminated %", lambda e: 100.0 * e["terminated"], sign=-1)
_SAMPLED_STEPS, _SAMPLED_ROWS = 40, 8
_TEST_SEEDS = (3, 7, 11, 17, 23)
_RESULT_KEYS = ("intervals", "minus", "by_seed", "episodes", "signature", "site", TERMINATED.key)


class _AfterObservation(Stream):
    """The post-observation mode as one call a step, whose context judges the last output."""

    def step(self, observation: Any, context: Any = None) -> Tensor:
        if self._is_waiting():
            self.observe(context)
        return self.predict(observation)


@dataclass(frozen=True)
class UserTask(Task):
    """It runs episodes under `conditions`, in turn, or else replays `log`."""

    given: PolicyTask
    instruments: Instruments
    conditions: tuple[Condition, ...] = ()
    log: Log | None = None
    bounds: tuple[Any, Any] | None = None  # of the output
    held_out: bool = False  # whether it replays the log's held-out steps

    @property
    def compared(self) -> tuple[str, ...]:
        return tuple(column.key for column in self.columns if column.key != "mean_k")

    def column(self, key: str) -> Column:
        columns = {column.key: column for column in self.columns}
        if key not in self.compared:
            raise ValueError(f"the task has no figure {key!r}, only {', '.join(self.compared)}")
        return columns[key]

    def condition(self, scenario: str) -> Condition:
        if scenario not in self.given.scenarios:
            known = ", ".join(self.given.scenarios) or "none"
            raise ValueError(f"unknown scenario {scenario!r}: {self.name} has {known}")
        return Condition(scenario, maker(self.given.scenarios[scenario]))

    def under(self, scenario: str) -> "UserTask":
        conditions = (self.condition(scenario),)
        return replace(self, conditions=conditions, scenario=Scenario(scenario, scenario))

    def make_envs(self, count: int, **settings: Any) -> Any:
        if self.log is None:
            return Environments(self.conditions, self.instruments, count)
        spans, given = self.log.held_out if self.held_out else self.log.early, self.given
        device = device_of(given.model)
        return Replay(self.log, spans, self.objective, given.post_observation, device)

    def stream(
        self, model: Model, settings: Settings, budget: Budget, *, fast: bool = True, **options: Any
    ) -> Stream:
        # A goal's readings are always of the past, so its stream needs no second call.
        is_late = self.given.post_observation and not self.given.goals
        kind = _AfterObservation if is_late else Stream
        return kind(model, self.objective, settings, budget, bounds=self.bounds, **options)

    def sample(self) -> tuple[Any, Any]:
        """Observations and contexts from frozen episodes, one step a row, with the fewest NaNs."""
        envs, seen = self.make_envs(2), []
        stream = self.stream(self.given.model, Settings.paper(), 0, batch_size=2)
        observation = envs.reset(seed=episode_seeds(Split.TRAINING, 0, range(2)))[0]
        for _ in range(_SAMPLED_STEPS):
            seen.append((observation, envs.context()))
            observation, _, ended, _, _ = envs.step(stream.step(observation).numpy(force=True))
            if ended.any():
                break
        steps = joined(seen[::-1], np.concatenate)
        gaps = sum(np.isnan(leaf).reshape(len(leaf), -1).sum(1) for leaf in tree.leaves(steps))
        complete = np.flatnonzero(gaps == np.min(gaps))
        return tree.select(
            steps, complete[np.arange(_SAMPLED_ROWS) * len(complete) // _SAMPLED_ROWS]
        )


def maker(env: Env) -> Callable[[], gymnasium.Env]:
    """An id becomes its spec, which works where the id was never registered, as on a Ray worker."""
    if not isinstance(env, str):
        return env
    try:
        with gymnasium.make(env) as made:  # this resolves "module:Name" too
            spec = made.unwrapped.spec
    except gymnasium.error.Error as error:
        raise ValueError(f"cannot make env: {error}") from error
    assert spec is not None
    return partial(gymnasium.make, gymnasium.spec(spec.id))


def _instruments(task: PolicyTask, condition: Condition) -> Instruments:
    """Find what the environment reports, in one frozen episode."""
    bare = Instruments(task.context, task.action or getattr(task.model, "action", None))
    envs = Environments([condition], bare, 1)
    stream = Stream(task.model, UNMET_DEMAND, Settings.paper(), 0)
    names = list(dict.fromkeys(name for goal in task.goals for name in goal.readings))
    keys: set[str] = set()
    offered: set[str] = set()
    widths: dict[str, int] = {}
    observation, ended = envs.reset(seed=[0])[0], np.zeros(1, bool)
    while not ended[0]:
        observation, _, ended, _, _ = envs.step(stream.step(observation).numpy(force=True))
        keys |= envs.infos[0].keys()
        readings = envs.readings()[0] if names else {}
        offered |= readings.keys()
        for name in names:
            if (numbers := numbers_in(readings, name)) is not None and np.isfinite(numbers).any():
                widths[name] = len(numbers)

    metrics = [Metric(each) if isinstance(each, str) else each for each in task.metrics]
    _check_found("goals' reading", names, set(widths), offered)
    _check_found("metric", [metric.key for metric in metrics], keys, keys)
    check_widths(task.goals, widths)
    return replace(
        bare,
        scored=bool({"violation", "is_success"} & keys),
        reports_violations="violation" in keys,
        metrics=metrics,
        goals=task.goals,
        widths={name: widths[name] for name in names},
    )


def _check_found(kind: str, names: Sequence[str], found: set[str], offered: set[str]) -> None:
    if missing := [name for name in names if name not in found]:
        raise ValueError(
            f"no step of a whole episode gave the {kind} {missing[0]!r}; "
            f"it gave {', '.join(sorted(map(str, offered))) or 'nothing'}"
        )


def _columns(task: PolicyTask, instruments: Instruments) -> tuple[Column, ...]:
    """The figures of the task, with the one that it is judged by first."""
    success, _, _, violations, mean_k = shared_columns("Violations")
    columns = [goal_metric(goal).column() for goal in task.goals]
    columns += [success, violations] if instruments.scored else []
    columns.append(Column("return", "Return", lambda episodes: episodes["return"]))
    columns += [metric.column() for metric in instruments.metrics]
    keys = [*_RESULT_KEYS, *(column.key for column in (*columns, mean_k))]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"two figures are named {twice[0]!r}: give the metric another key")
    columns.sort(key=lambda column: column.key != task.score)
    return *columns, mean_k


def _bounds(
    task: PolicyTask, instruments: Instruments, conditions: Sequence[Condition]
) -> tuple[Any, Any] | None:
    """Those of a `Box` of actions, where the output is the action; or else the model's own."""
    if conditions and instruments.action is None:
        space = conditions[0].make_env().action_space
        return (space.low, space.high) if isinstance(space, gymnasium.spaces.Box) else None
    return None if task.action else getattr(task.model, "bounds", None)


def prepared(task: PolicyTask, name: str) -> UserTask:
    """Raises a `ValueError` if the model, the objective or the environment fails its checks."""
    conditions: tuple[Condition, ...]
    if task.env is None:
        conditions, log, instruments = (), Log(task.episodes or ()), Instruments(None, None)
    else:
        conditions, log = (Condition(NO_FAULT, maker(task.env)),), None
        instruments = _instruments(task, conditions[0])
    objective = task.objective if isinstance(task.objective, Objective) else UNMET_DEMAND
    own = UserTask(
        name,
        env_id=name,
        objective=objective,
        test_seeds=_TEST_SEEDS,
        columns=_columns(task, instruments),
        given=task,
        instruments=instruments,
        conditions=conditions,
        log=log,
        bounds=_bounds(task, instruments, conditions),
    )
    for key in filter(None, (task.score, *task.guards)):
        own.column(key)
    budget = 0 if task.goals else 1
    own.stream(task.model, Settings.paper(), budget, batch_size=2, example=own.example(2))
    return own
