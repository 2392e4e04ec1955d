"""What holds a stream's tensors between calls, and runs its step on them."""

from dataclasses import replace
from typing import Any, Protocol

import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.checks import check_model, check_repairable, check_widths
from esm_sim.correction.report import Report, blank_report
from esm_sim.correction.step import Carry, Proposal, Result, Step


class Engine(Protocol):
    """PyTorch, compiled code or Numba. Only `repair`, `skip`, `reset` and `keep` commit anything,
    and they do so last, so a call that raises leaves the engine as it was."""

    state: Any

    @property
    def report(self) -> Report: ...

    @property
    def suggestion(self) -> Tensor | None: ...

    def propose(self, observation: Any) -> None:
        """Run the frozen model on a copy of `observation`, and keep the proposal."""

    def prediction(self) -> Tensor:
        """The output that `skip` would give."""

    def repair(self, context: Any, least: int, most: int) -> Tensor:
        """Repair and commit the proposal, with the budget held from `least` to `most`."""

    def skip(self) -> Tensor:
        """Commit the proposal as it is."""

    def tried(self) -> int:
        """The most microsteps that the last repair tried in any episode."""

    def flag(self, field: str) -> None:
        """Set a boolean field of the last report."""

    def reset(self, mask: Tensor, seeds: Tensor) -> None: ...

    def keep(self, mask: Tensor) -> None: ...

    def snapshot(self) -> Any:
        """All that it holds, the proposal included, for `restore`."""

    def restore(self, snapshot: Any) -> None: ...


class EagerEngine:
    """Runs the step in PyTorch. It checks the model on `example`, or else on its first step."""

    state: Any
    carry: Carry | None
    report: Report
    suggestion: Tensor | None

    def __init__(self, step: Step, batch_size: int, example: tuple[Any, Any] | None) -> None:
        self._step, self._seeds = step, torch.zeros(batch_size, dtype=torch.int64)
        self.reset(self._seeds == 0, self._seeds)
        self.example: tuple[Any, Any] | None = None
        self._checked = False
        if example is not None:
            self.example = self._read("observation", example[0]), self._read("context", example[1])
            self.propose(example[0])
            if step.budget != 0:
                with torch.no_grad():
                    check_repairable(step.problem(self._pending()[1], self.example[1]))

    @torch.no_grad()
    def propose(self, observation: Any) -> None:
        if not tree.leaves(observation):
            raise ValueError(f"observation must hold a tensor or an array, got {observation!r}")
        observation = self._read("observation", observation)
        if not self._checked:
            check_model(self._step.model, self.state, observation)
            self._checked = True
        self._proposal: Proposal | None = self._step.propose(self.state, observation)
        if self.carry is None:  # only now are its shapes known
            self.carry = self._step.initial_carry(self._proposal, self._seeds)

    @torch.no_grad()
    def prediction(self) -> Tensor:
        return self._step.skip(self.state, *self._pending()).output.clone()

    @torch.no_grad()
    def repair(self, context: Any, least: int, most: int) -> Tensor:
        (carry, proposal), context = self._pending(), self._read("context", context)
        return self._take(self._step.repair(self.state, carry, proposal, context, least, most))

    @torch.no_grad()
    def skip(self) -> Tensor:
        return self._take(self._step.skip(self.state, *self._pending()))

    def tried(self) -> int:
        return int(self.report.microsteps.max())

    def flag(self, field: str) -> None:
        flags: dict[str, Any] = {field: torch.ones_like(self.report.late)}
        self.report = replace(self.report, **flags)

    @torch.no_grad()
    def reset(self, mask: Tensor, seeds: Tensor) -> None:
        size = len(seeds)
        fresh = tree.batched("the initial state", self._step.model.initial_state(size), size)
        self._seeds, self._proposal = torch.where(mask, seeds, self._seeds), None
        if mask.all():
            self.state, self.suggestion = fresh, None
            self.carry = None
            device = getattr(self._part_of_state(), "device", None)
            self.report = blank_report(torch.zeros(size, dtype=torch.int64, device=device))
            return
        self.state = tree.where(mask, fresh, self.state)
        if self.carry is not None:
            self.carry = self._step.restart(self.carry, mask, seeds)

    def keep(self, mask: Tensor) -> None:
        for name in ("state", "carry", "_seeds", "_proposal"):
            setattr(self, name, tree.select(getattr(self, name), mask))

    def snapshot(self) -> dict[str, Any]:
        return vars(self).copy()

    def restore(self, snapshot: dict[str, Any]) -> None:
        vars(self).update(snapshot)

    def _pending(self) -> tuple[Carry, Proposal]:
        assert self.carry is not None and self._proposal is not None
        return self.carry, self._proposal

    def _take(self, result: Result) -> Tensor:
        self.state, self.carry, self.report = result.state, result.carry, result.report
        if self._step.observe_only:
            self.suggestion = result.suggestion.clone()
        return result.output.clone()

    def _read(self, name: str, arrays: Any) -> Any:
        tensors = tree.batched(name, arrays, len(self._seeds), self._part_of_state())
        reads_its_own = name == "context" and hasattr(self._step.model, "aim")
        if self.example is not None and not reads_its_own:
            check_widths(name, tensors, self.example[name == "context"])
        return tensors

    def _part_of_state(self) -> Tensor | None:
        return next(iter(tree.leaves(self.state)), None)
