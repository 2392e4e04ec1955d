"""A frozen model with repair, as a stateful stream of steps."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.checks import check_repairable
from esm_sim.correction.deadline import NO_TIME
from esm_sim.correction.geometry import GEOMETRIES
from esm_sim.correction.objective import Objective
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, Report, blank_report
from esm_sim.correction.settings import Settings
from esm_sim.correction.subproblem import Budget, Memory, Subproblem
from esm_sim.correction.timing import Timed


class Model(Protocol):
    """A frozen recurrent model, split at the part of its state that may be repaired.

    `state` and `rest` are tensors, or tuples, lists or dicts of them, with the batch first.
    """

    def initial_state(self, batch_size: int) -> Any: ...

    def propose(self, state: Any, observation: Any) -> tuple[Tensor, Any]:
        """The next latent, shape (batch, width), and the rest of what the step computed."""

    def decode(self, latent: Tensor, rest: Any) -> Tensor:
        """The output, shape (batch, size). Only this is differentiated."""

    def commit(self, latent: Tensor, rest: Any) -> Any:
        """The state for the next step."""


def _not_finite(arrays: Any, size: int) -> Tensor:
    return ~torch.cat([leaf.reshape(size, -1).isfinite() for leaf in tree.leaves(arrays)], 1).all(1)


class Stream(Timed):
    """Runs a batch of episodes through a frozen model, and repairs its latent where it is hard.

    Call `step` to repair before acting, or `predict` and then `observe` to repair afterwards.
    Observations and contexts hold tensors or NumPy arrays, with the batch first. They are moved
    to the device of the model's state, where the outputs and the reports are too.

    Args:
        budget: a `Gate`, or a fixed number of microsteps. 0 is the frozen model, bit for bit.
        example: a typical `(observation, context)`. The stream checks the objective on it and
            warms up, so that the first real step takes no longer than the others.
        deadline_ms: the time for one `step`, `predict` or `observe`. The stream starts no gate and
            no microstep that its measured costs say will not fit. It needs an `example`.
        observe_only: act as the frozen model, and only report what a repair would have done.

    Attributes:
        state: the model's committed state.
        report: what the last repair did.
        overruns: how many calls have overrun the deadline.
        suggestion: with `observe_only`, the output that the last repair would have given.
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
        deadline_ms: float | None = None,
        observe_only: bool = False,
    ) -> None:
        if not callable(budget) and not (isinstance(budget, int | np.integer) and budget >= 0):
            raise ValueError(f"budget must be a Gate or a whole number from 0, got {budget!r}")
        if not (isinstance(batch_size, int | np.integer) and batch_size >= 1):
            raise ValueError(f"batch_size must be 1 or more, got {batch_size!r}")
        self._model, self._objective, self._settings = model, objective, settings
        self._budget, self._observe_only = budget, observe_only
        self._geometry = GEOMETRIES[settings.metric]
        self._seeds = torch.zeros(batch_size, dtype=torch.int64)
        self.suggestion: Tensor | None = None
        self.reset()
        most = getattr(budget, "most_microsteps", 3) if callable(budget) else int(budget)
        super().__init__(example, deadline_ms, most)

    @torch.no_grad()
    def reset(self, mask: Any = None, seeds: Sequence[int] | None = None) -> None:
        """Start new episodes in every row, or where `mask`, shape (batch,), is true.

        `seeds`, one a row, choose each episode's probes; the default is 0. What an episode does
        never depends on its row or on the other episodes.
        """
        rows, size = self._reseed(mask, seeds), len(self._seeds)
        fresh = tree.batched("the initial state", self._model.initial_state(size), size)
        self._pending: tuple[Tensor, Any, Tensor] | None
        if rows.all():
            self.state, self._pending = fresh, None
            self._memory: Memory | None = None
            self._output: Tensor | None = None
            self.report: Report = self._blank_report()
            return
        self._commit_pending()
        self.state = tree.where(rows, fresh, self.state)
        if self._output is not None:
            self._output = tree.where(rows, torch.zeros_like(self._output), self._output)
        if self._memory is not None:
            empty = tree.tree_map(torch.zeros_like, self._memory)
            empty.position.copy_(self._seeds)
            self._memory = tree.where(rows, empty, self._memory)

    @torch.no_grad()
    def keep(self, mask: Any) -> None:
        """Shrink the batch to the episodes where `mask`, shape (batch,), is true."""
        rows = self._kept_rows(mask)
        for name in ("state", "_seeds", "_memory", "_output", "_pending"):
            setattr(self, name, tree.select(getattr(self, name), rows))

    def step(self, observation: Any, context: Any = None) -> Tensor:
        """Pre-action mode: propose, repair against `context`, commit, and return the output."""
        started = self._now()
        self._propose(observation)
        return self._repair_in_time(context, started)

    def predict(self, observation: Any) -> Tensor:
        """Post-observation mode: return the unrepaired output. `observe` may follow."""
        started = self._now()
        self._propose(observation)
        output = self._prediction()
        self._check_time(started)
        return output

    def observe(self, context: Any) -> None:
        """Post-observation mode: repair the state behind the last prediction, for later steps."""
        if not self._is_waiting():
            raise RuntimeError("call predict() before each observe()")
        self._repair_in_time(context, self._now())

    @torch.no_grad()
    def _check(self, observation: Any, context: Any) -> None:
        self._propose(observation)
        check_repairable(self._problem(context))

    def _is_waiting(self) -> bool:
        return self._pending is not None

    def _mark_late(self) -> None:
        self.report.late.fill_(True)

    def _tried(self) -> int:
        return int(self.report.microsteps.max())

    @torch.no_grad()
    def _prediction(self) -> Tensor:
        assert self._pending is not None
        latent, rest, output = self._pending
        output, state = self._act(latent, rest, output)
        broken = self._broken(latent, state, output)
        return tree.where(broken, self._last_output(output), output)

    @torch.no_grad()
    def _propose(self, observation: Any) -> None:
        self._commit_pending()
        size = len(self._seeds)
        if not tree.leaves(observation):
            raise ValueError(f"observation must hold a tensor or an array, got {observation!r}")
        observation = self._tensors("observation", observation)
        latent, rest = self._model.propose(self.state, observation)
        output = self._model.decode(latent, tree.batched("propose()'s rest", rest, size))
        for name, value in (("propose()'s latent", latent), ("decode()'s output", output)):
            if value.ndim != 2 or len(value) != size:
                raise ValueError(f"{name} must have shape ({size}, n), got {tuple(value.shape)}")
        if (unsound := _not_finite(observation, size)).any():  # a saturating layer could hide it
            output = output.masked_fill(unsound.to(output.device)[:, None], torch.nan)
        self._pending = latent, rest, output

    def _problem(self, context: Any) -> Problem:
        assert self._pending is not None
        latent, rest, output = self._pending
        context = self._tensors("context", context)
        if hasattr(self._model, "aim"):
            rest, context = self._model.aim(rest, context), None
            output = self._model.decode(latent, rest) + 0 * output
            self._pending = latent, rest, output
        return Problem(self._model.decode, self._objective, latent, output, rest, context)

    @torch.no_grad()
    def _repair(self, context: Any, least: int, most: int) -> Tensor:
        """Repair and commit the proposal, with the budget held from `least` to `most`."""
        assert self._pending is not None
        latent, rest, output = self._pending
        repaired = latent, output
        if self._budget == 0 or most == NO_TIME:
            report = self._blank_report()
            report.curtailed.fill_(self._budget != 0)
        else:
            repaired, report = self._correct(self._problem(context), least, most)
            latent, rest, output = self._pending
        if self._observe_only:
            self.suggestion, repaired = repaired[1].clone(), (latent, output)
        return self._commit(repaired[0], rest, repaired[1], report)

    def _correct(
        self, problem: Problem, least: int, most: int
    ) -> tuple[tuple[Tensor, Tensor], Report]:
        rank = self._geometry.rank(self._settings)
        memory = self._memory or Memory.empty(problem.proposal, rank, self._seeds)
        subproblem = Subproblem(problem, memory, self._settings, self._geometry)
        budget = self._budget
        wanted = budget(subproblem) if callable(budget) else 0 * memory.position + budget
        point, report, _, self._memory = subproblem.repair(wanted.clamp(least, most))
        report.curtailed.copy_(wanted > most)
        return (point.latent, point.output), report

    def _commit_pending(self) -> None:
        """A prediction that nothing was observed for is committed as proposed."""
        if self._pending is not None:
            self._commit(*self._pending, self._blank_report())

    def _commit(self, latent: Tensor, rest: Any, output: Tensor, report: Report) -> Tensor:
        output, state = self._act(latent, rest, output)
        if (broken := self._broken(latent, state, output)).any():
            state = tree.where(broken, self.state, state)
            output = tree.where(broken, self._last_output(output), output)
            report.outcome[broken] = Outcome.HELD
        self.state, self._output, self.report, self._pending = state, output, report, None
        return output.clone()

    def _act(self, latent: Tensor, rest: Any, output: Tensor) -> tuple[Tensor, Any]:
        if hasattr(self._model, "act"):
            return self._model.act(latent, rest)
        return output, self._model.commit(latent, rest)

    @staticmethod
    def _broken(latent: Tensor, state: Any, output: Tensor) -> Tensor:
        sums = [leaf.reshape(len(latent), -1).sum(1) for leaf in tree.leaves((state, output))]
        return ~latent.isfinite().all(1) | torch.stack([s.isnan() for s in sums]).any(0)

    def _last_output(self, like: Tensor) -> Tensor:
        return torch.zeros_like(like) if self._output is None else self._output

    def _tensors(self, name: str, arrays: Any) -> Any:
        return tree.batched(name, arrays, len(self._seeds), self._part_of_state())

    def _blank_report(self) -> Report:
        device = getattr(self._part_of_state(), "device", None)
        return blank_report(torch.zeros(len(self._seeds), dtype=torch.int64, device=device))

    def _part_of_state(self) -> Tensor | None:
        return next(iter(tree.leaves(self.state)), None)

    def _reseed(self, mask: Any, seeds: Sequence[int] | None) -> Tensor:
        size = len(self._seeds)
        rows = torch.ones(size, dtype=torch.bool) if mask is None else self._checked_mask(mask)
        if seeds is not None and len(seeds) != size:
            raise ValueError(f"seeds must list {size} seeds, got {len(seeds)}")
        numbers = [0] * size if seeds is None else [int(seed) % 2**62 for seed in seeds]
        self._seeds = torch.where(rows, torch.tensor(numbers), self._seeds)
        return rows

    def _kept_rows(self, mask: Any) -> Tensor:
        if not (rows := self._checked_mask(mask)).any():
            raise ValueError("mask must keep at least one episode")
        return rows

    def _checked_mask(self, mask: Any) -> Tensor:
        rows = torch.as_tensor(mask).cpu()
        if rows.shape != self._seeds.shape or rows.dtype != torch.bool:
            raise ValueError(f"mask must hold {len(self._seeds)} booleans, got {mask!r}")
        return rows
