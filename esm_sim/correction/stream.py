"""A frozen model with repair, as a stateful stream of steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.bounds import Bounds
from esm_sim.correction.deadline import NO_TIME, Deadline
from esm_sim.correction.engine import EagerEngine, Engine
from esm_sim.correction.geometry import GEOMETRIES
from esm_sim.correction.model import Model
from esm_sim.correction.objective import Objective
from esm_sim.correction.report import Report
from esm_sim.correction.settings import Settings
from esm_sim.correction.step import UNLIMITED, Step
from esm_sim.correction.subproblem import Budget

_WARM_UP_ROUNDS = 9


class Stream:
    """Runs a batch of episodes through a frozen model, and repairs its latent where it is hard.

    Call `step` to repair before acting, or `predict` and then `observe` to repair afterwards.
    Observations and contexts hold tensors or NumPy arrays, with the batch first. They are copied
    to the device of the model's state, where the outputs and the reports are too. A call that
    raises leaves the stream as it was.

    Args:
        budget: a `Gate`, or a fixed number of microsteps. 0 is the frozen model, bit for bit.
        example: a typical `(observation, context)`. The stream checks the objective on it, refuses
            later inputs of another width, and warms up, so that the first step is no slower.
        bounds: `(low, high)`, numbers or arrays of the output's size, which the outputs keep.
        compile: translate the step to C++ and run that. It needs an `example` and a C++ compiler.
            The weights, the objective and the gate are then fixed as they are now.
        deadline_ms: the time for one `step`, `predict` or `observe`. The stream starts no gate and
            no microstep that its measured costs say will not fit. It needs an `example`.
        observe_only: act as the frozen model, and only report what a repair would have done.

    Attributes:
        overruns: how many calls have overrun the deadline.

    Raises:
        CompileError: the step cannot be compiled. The message names the cause.
        DeadlineError: the deadline leaves no room for any repair.
    """

    def __init__(
        self,
        model: Model,
        objective: Objective,
        settings: Settings,
        budget: Budget = 3,
        *,
        batch_size: int = 1,
        example: tuple[Any, Any] | None = None,
        bounds: tuple[Any, Any] | None = None,
        compile: bool = False,
        deadline_ms: float | None = None,
        observe_only: bool = False,
    ) -> None:
        if not callable(budget) and not (isinstance(budget, int | np.integer) and budget >= 0):
            raise ValueError(f"budget must be a Gate or a whole number from 0, got {budget!r}")
        if not (isinstance(batch_size, int | np.integer) and batch_size >= 1):
            raise ValueError(f"batch_size must be 1 or more, got {batch_size!r}")
        self._deadline = None if deadline_ms is None else Deadline(deadline_ms)
        if example is None and (compile or self._deadline):
            option = "compile=True" if compile else "deadline_ms"
            raise ValueError(f"{option} needs example=(observation, context)")
        if not (example is None or (isinstance(example, tuple | list) and len(example) == 2)):
            raise ValueError("example must be a pair (observation, context)")
        step = Step(
            model,
            objective,
            settings,
            budget,
            geometry=GEOMETRIES[settings.metric],
            bounds=None if bounds is None else Bounds.of(bounds),
            observe_only=observe_only,
        )
        self._size, self._frozen, self._aims = int(batch_size), budget == 0, hasattr(model, "aim")
        self._engine = self._make_engine(step, example, compile)
        self._waiting, self.overruns = False, 0
        # A model that aims takes each measurement with the next observation, and NaN for none.
        self._measurement: Any = None
        self._example_context = None
        if example is not None and self._aims:
            self._example_context = tree.batched("context", example[1], self._size)
        if example is not None:
            self._warm_up(example, 3 if step.most_microsteps is None else step.most_microsteps)

    @property
    def state(self) -> Any:
        """The model's committed state."""
        return self._engine.state

    @state.setter
    def state(self, value: Any) -> None:
        self._settle()
        self._engine.state = value

    @property
    def report(self) -> Report:
        """What the last repair did."""
        return self._engine.report

    @property
    def suggestion(self) -> Tensor | None:
        """With `observe_only`, the output that the last repair would have given."""
        return self._engine.suggestion

    @property
    def starved(self) -> int:
        """For how many steps in a row the deadline has left no room for a repair."""
        return self._deadline.starved if self._deadline else 0

    def step(self, observation: Any, context: Any = None) -> Tensor:
        """Pre-action mode: propose, repair against `context`, commit, and return the output."""
        started = perf_counter()
        if self._waiting:
            with self.transaction():
                self._settle()
                return Stream.step(self, observation, context)
        if self._deadline:
            self._deadline.require_room(in_one_call=True)
        self._engine.propose(observation)
        output = self._repair(context, started)
        self._measurement = None
        return output

    def predict(self, observation: Any) -> Tensor:
        """Post-observation mode: return the unrepaired output. `observe` may follow."""
        if self._aims:
            return Stream.step(self, observation, self._measurement)
        started = perf_counter()
        if self._waiting:
            with self.transaction():
                self._settle()
                return Stream.predict(self, observation)
        self._engine.propose(observation)
        output, self._waiting = self._engine.prediction(), True
        self._check_time(started)
        return output

    def observe(self, context: Any) -> None:
        """Post-observation mode: repair the state behind the last prediction, for later steps."""
        if self._aims:
            self._measurement = tree.batched("context", context, self._size)
        elif self._waiting:
            self._repair(context, perf_counter())
            self._waiting = False
        else:
            raise RuntimeError("call predict() before each observe()")

    def reset(self, mask: Any = None, seeds: Sequence[int] | None = None) -> None:
        """Start new episodes in every row, or where `mask`, shape (batch,), is true.

        `seeds`, one a row, choose each episode's probes; the default is 0. What an episode does
        never depends on its row or on the other episodes.
        """
        rows = self._checked_mask([True] * self._size if mask is None else mask)
        if seeds is not None and len(seeds) != self._size:
            raise ValueError(f"seeds must list {self._size} seeds, got {len(seeds)}")
        numbers = [0] * self._size if seeds is None else [int(seed) % 2**62 for seed in seeds]
        self._settle()
        self._engine.reset(rows, torch.tensor(numbers))
        if self._measurement is not None:
            self._measurement = tree.where(rows, _unmeasured(self._measurement), self._measurement)

    def keep(self, mask: Any) -> None:
        """Shrink the batch to the episodes where `mask`, shape (batch,), is true."""
        if not (rows := self._checked_mask(mask)).any():
            raise ValueError("mask must keep at least one episode")
        self._engine.keep(rows)
        self._size = int(rows.sum())
        held = tree.select((self._measurement, self._example_context), rows.numpy())
        self._measurement, self._example_context = held

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If the block raises, undo every step that it took."""
        own, engine = vars(self).copy(), self._engine.snapshot()
        try:
            yield
        except BaseException:
            vars(self).update(own)
            self._engine.restore(engine)
            raise

    def export(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the step of a stream with `compile=True` as a C++ package. See `Repair.export`."""
        from esm_sim.correction.package import write_package

        write_package(self._engine, Path(folder), overwrite)

    def _make_engine(self, step: Step, example: tuple[Any, Any] | None, compile: bool) -> Engine:
        eager = EagerEngine(step, self._size, example)
        if not compile:
            return eager
        from esm_sim.correction.agreement import checked_engine

        return checked_engine(step, eager)

    def _is_waiting(self) -> bool:
        return self._waiting

    def _settle(self) -> None:
        """A prediction that nothing was observed for is committed as proposed."""
        if self._waiting:
            self._engine.skip()
            self._waiting = False

    def _repair(self, context: Any, started: float) -> Tensor:
        engine, deadline = self._engine, self._deadline
        if context is None and self._aims:
            context = _unmeasured(self._example_context)
        if self._frozen or (context is None and self._aims):
            output = engine.skip()
        elif deadline is None:
            return engine.repair(context, 0, UNLIMITED)
        elif (most := deadline.allowance((began := perf_counter()) - started)) == NO_TIME:
            output = engine.skip()
            engine.flag("curtailed")
        else:
            output = engine.repair(context, 0, most)
            deadline.record(engine.tried(), perf_counter() - began)
        self._check_time(started)
        return output

    def _check_time(self, started: float) -> None:
        if self._deadline and perf_counter() - started > self._deadline.seconds:
            self.overruns += 1
            self._engine.flag("late")

    def _warm_up(self, example: tuple[Any, Any], most: int) -> None:
        """Run every budget on the example, to load its code and to measure its cost."""
        engine, proposals, repairs = self._engine, [], defaultdict(list)
        for level in [*range(most + 1)] * (_WARM_UP_ROUNDS if self._deadline else 1):
            self.reset()
            started = perf_counter()
            engine.propose(example[0])
            proposed = perf_counter()
            engine.skip() if self._frozen else engine.repair(example[1], level, level)
            repairs[engine.tried()].append(perf_counter() - proposed)
            proposals.append(proposed - started)
        if self._deadline:
            self._deadline.start(proposals, repairs, most)
        self.reset()

    def _checked_mask(self, mask: Any) -> Tensor:
        rows = torch.as_tensor(mask).cpu()
        if rows.shape != (self._size,) or rows.dtype != torch.bool:
            raise ValueError(f"mask must hold {self._size} booleans, got {mask!r}")
        return rows


def _unmeasured(context: Any) -> Any:
    return tree.tree_map(lambda leaf: leaf * torch.nan, context)
