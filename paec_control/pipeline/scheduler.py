"""Tasks that take turns in one thread, so that their sentences can share the model's batches.

A task is an ordinary function, such as the way of one unit through the checks and the remedies.
It is suspended while it waits for the model, and no other task runs while it does not.
"""

import contextvars
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Self

from greenlet import getcurrent, greenlet


class Outcome:
    """Of work that a task may wait for."""

    def __init__(self) -> None:
        self.is_settled = False
        self.value: Any = None
        self.error: Exception | None = None
        self.waiter: greenlet | None = None


class Scheduler:
    """`work` is called when all tasks wait, and must bring some outcome nearer. `abandon` drops
    that work. Whoever calls `advance` does so in a `with` block."""

    def __init__(self, work: Callable[[], object], abandon: Callable[[], object]) -> None:
        self._work, self._abandon = work, abandon
        self._ready = deque[greenlet]()
        self._tasks = set[greenlet]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """End the tasks that are left, and drop their work."""
        tasks, self._tasks = self._tasks, set()
        for task in tasks:
            task.parent = getcurrent()
            task.throw()
        self._ready.clear()
        self._abandon()

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def start(self, function: Callable[[], object]) -> Outcome:
        """It begins at the next `advance`."""

        def run() -> None:
            try:
                self.settle(outcome, function())
            except Exception as error:
                self.settle(outcome, error=error)

        outcome, task = Outcome(), greenlet(run)
        task.gr_context = contextvars.copy_context()
        self._tasks.add(task)
        self._ready.append(task)
        return outcome

    def settle(self, outcome: Outcome, value: Any = None, error: Exception | None = None) -> None:
        outcome.is_settled, outcome.value, outcome.error = True, value, error
        if outcome.waiter is not None:
            self._ready.append(outcome.waiter)

    def wait(self, outcomes: Sequence[Outcome]) -> None:
        """For all of them. Then it raises the first error."""
        if (task := getcurrent()) in self._tasks:
            for outcome in outcomes:
                if not outcome.is_settled:
                    outcome.waiter = task
                    task.parent.switch()
        else:
            with self:  # after an interrupt, the next call must find nothing left
                for outcome in outcomes:
                    while not outcome.is_settled:
                        self.advance()
        for outcome in outcomes:
            if outcome.error:
                raise outcome.error

    def each(self, functions: Sequence[Callable[[], object]], at_once: int) -> None:
        """Call them as tasks, in order. After an error, no more begin."""
        left = deque(functions)

        def call_some() -> None:
            try:
                while left:
                    left.popleft()()
            finally:
                left.clear()

        self.wait([self.start(call_some) for _ in range(min(at_once, len(left)))])

    def advance(self) -> None:
        """Do one piece of `work`, and let the tasks run that can, before and after it."""
        self._run_ready()
        self._work()
        self._run_ready()

    def _run_ready(self) -> None:
        while self._ready:
            task = self._ready.popleft()
            task.parent = getcurrent()
            task.switch()
            if task.dead:
                self._tasks.remove(task)
