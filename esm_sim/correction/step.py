"""A repaired step as a pure function, which PyTorch runs and the compiler records.

    (state, carry, observation, context) -> (output, state, carry, report)

It changes none of its arguments, and branches on values only through `where_needed`.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.bounds import Bounds
from esm_sim.correction.branch import where_needed
from esm_sim.correction.geometry import Geometry
from esm_sim.correction.microsteps import Point
from esm_sim.correction.model import Model
from esm_sim.correction.objective import Objective
from esm_sim.correction.problem import Problem
from esm_sim.correction.report import Outcome, Report, blank_report
from esm_sim.correction.settings import Settings
from esm_sim.correction.subproblem import Budget, Memory, Subproblem

UNLIMITED = 2**31
Limit = int | Tensor


class Carry(NamedTuple):
    """What passes from step to step beside the model's state."""

    memory: Memory
    output: Tensor  # the last one, which a held step repeats


class Proposal(NamedTuple):
    """The frozen model's step, before any repair."""

    latent: Tensor
    rest: Any
    output: Tensor  # decoded from the latent; NaN where the observation was not finite


class Result(NamedTuple):
    output: Tensor
    state: Any
    carry: Carry
    report: Report
    suggestion: Tensor  # the repaired output, also where `observe_only` withheld it


@dataclass(frozen=True)
class Step:
    """The arguments mean what `Stream`'s do. `propose` and `repair` are the call's two halves."""

    model: Model
    objective: Objective
    settings: Settings
    budget: Budget
    geometry: Geometry
    bounds: Bounds | None = None
    observe_only: bool = False

    def __call__(self, state: Any, carry: Carry, observation: Any, context: Any) -> Result:
        return self.repair(state, carry, self.propose(state, observation), context)

    @property
    def most_microsteps(self) -> int | None:
        """The greatest budget, if it is known in advance."""
        budget = self.budget
        return getattr(budget, "most_microsteps", None) if callable(budget) else int(budget)

    @property
    def acts_frozen(self) -> bool:
        """Whether the outputs are the frozen model's bit for bit, and so are not clipped."""
        return self.budget == 0 or self.observe_only

    def initial_carry(self, proposal: Proposal, seeds: Tensor) -> Carry:
        """`proposal` gives only the shapes."""
        memory = Memory.empty(proposal.latent, self.geometry.rank(self.settings), seeds)
        output = self._act(proposal, proposal.latent, proposal.output, None)[0]
        return Carry(memory, torch.zeros_like(output))

    def restart(self, carry: Carry, mask: Tensor, seeds: Tensor) -> Carry:
        """The carry, with a new episode in each row of `mask`."""
        empty = tree.tree_map(torch.zeros_like, carry)
        memory = empty.memory._replace(position=seeds.to(empty.output.device))
        return tree.where(mask, empty._replace(memory=memory), carry)

    def propose(self, state: Any, observation: Any) -> Proposal:
        size = len(tree.leaves(observation)[0])
        latent, rest = self.model.propose(state, observation)
        tree.require_rows("propose()'s rest", rest, size)
        output = self.model.decode(latent, rest)
        for name, value in (("propose()'s latent", latent), ("decode()'s output", output)):
            if value.ndim != 2 or len(value) != size:
                raise ValueError(f"{name} must have shape ({size}, n), got {tuple(value.shape)}")
        # A saturating layer could hide an infinite observation.
        unsound = tree.any_in_row(lambda leaf: ~leaf.isfinite(), observation, output)
        return Proposal(latent, rest, output.masked_fill(unsound[:, None], torch.nan))

    def problem(self, proposal: Proposal, context: Any) -> Problem:
        (latent, rest, output), model = proposal, self.model
        if hasattr(model, "aim"):
            rest, context = model.aim(rest, context), None
            output = model.decode(latent, rest).masked_fill(output.isnan(), torch.nan)
        bounds = None
        if self.bounds is not None and not (hasattr(model, "act") or self.objective.knows_bounds):
            bounds = self.bounds.around(output)
        return Problem(model.decode, self.objective, latent, output, rest, context, bounds=bounds)

    def repair(
        self,
        state: Any,
        carry: Carry,
        proposal: Proposal,
        context: Any,
        least: Limit = 0,
        most: Limit = UNLIMITED,
    ) -> Result:
        """Ask the gate for a budget, hold it from `least` to `most`, spend it, and commit."""
        problem = self.problem(proposal, context)
        subproblem = Subproblem(problem, carry.memory, self.settings, self.geometry)
        point, report, memory = self.correct(subproblem, least, most)
        report = replace(report, missing=tree.any_in_row(Tensor.isnan, context, point.output))
        proposal = Proposal(problem.proposal, problem.rest, problem.output)
        repaired = self._act(proposal, point.latent, point.output, report.budget > 0)
        carry = carry._replace(memory=memory)
        if not self.observe_only:
            return self._commit(state, carry, proposal, repaired, report)
        frozen = self._act(proposal, proposal.latent, proposal.output, None)
        result = self._commit(state, carry, proposal, frozen, report)
        return result._replace(suggestion=self._clip(repaired[0]))

    def skip(self, state: Any, carry: Carry, proposal: Proposal) -> Result:
        """Commit the proposal as it is, with no context and no gate."""
        frozen = self._act(proposal, proposal.latent, proposal.output, None)
        report = blank_report(torch.zeros_like(carry.memory.position))
        return self._commit(state, carry, proposal, frozen, report)

    def correct(
        self, subproblem: Subproblem, least: Limit, most: Limit
    ) -> tuple[Point, Report, Memory]:
        budget, zero = self.budget, torch.zeros_like(subproblem.memory.position)
        wanted = budget(subproblem) if callable(budget) else zero + budget
        allowed = wanted.clamp(zero + least, zero + most)
        bound = None if self.most_microsteps is None else max(self.most_microsteps, 1)
        point, report, _, memory = subproblem.repair(allowed, bound)
        return point, replace(report, curtailed=wanted > most), memory

    def _act(
        self, proposal: Proposal, latent: Tensor, output: Tensor, opened: Tensor | None
    ) -> tuple[Tensor, Any]:
        """The output and the next state, for a latent that differs only in the `opened` rows."""
        model, rest = self.model, proposal.rest
        if hasattr(model, "act"):
            return model.act(latent, rest)
        state = model.commit(proposal.latent, rest)
        if opened is None:
            return output, state
        return output, where_needed(
            opened, lambda rows: model.commit(*tree.select((latent, rest), rows)), state
        )

    def _clip(self, output: Tensor) -> Tensor:
        return output if self.bounds is None else self.bounds.clip(output)

    def _commit(
        self,
        state: Any,
        carry: Carry,
        proposal: Proposal,
        acted: tuple[Tensor, Any],
        report: Report,
    ) -> Result:
        """An episode whose step is not finite keeps its state, and repeats its last output."""
        broken = tree.any_in_row(Tensor.isnan, (acted, proposal.output), proposal.latent)
        broken = broken | ~proposal.latent.isfinite().all(1)
        output, state = where_needed(
            broken, lambda rows: tree.select((carry.output, state), rows), acted
        )
        if not self.acts_frozen:
            output = self._clip(output)
        report = replace(report, outcome=report.outcome.masked_fill(broken, Outcome.HELD))
        return Result(output, state, carry._replace(output=output), report, suggestion=output)
