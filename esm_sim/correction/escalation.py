"""Handing control to a fallback when local repair has reached its limit (section 8)."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.controller import Controller
from esm_sim.correction.report import Outcome, Report
from esm_sim.correction.subproblem import POOR_GAIN

Fallback = Callable[[Any, Any, Tensor], Any]


@dataclass(frozen=True)
class Rule:
    """A sign of trouble, and how much of it to bear.

    Each episode keeps a count, which rises on a step where `sign(report)` holds and falls on any
    other. The rule fires when the count reaches `patience`, and lets go when it is back at 0.
    """

    sign: Callable[[Report], Tensor]
    patience: int

    def __post_init__(self) -> None:
        if not (isinstance(self.patience, Integral) and self.patience >= 1):
            raise ValueError(f"patience must be 1 or more, got {self.patience!r}")

    @classmethod
    def hard(cls, patience: int) -> "Rule":
        """The gate stays open."""
        return cls(lambda report: report.budget > 0, patience)

    @classmethod
    def saturated(cls, patience: int) -> "Rule":
        """The repair wants to go further than its caps allow."""
        return cls(lambda report: report.saturated, patience)

    @classmethod
    def mispredicted(cls, patience: int) -> "Rule":
        """Under a quarter of the predicted decrease is realised, as after rejections."""
        return cls(lambda report: report.gain_ratio < POOR_GAIN, patience)

    @classmethod
    def unresolved(cls, patience: int, loss: float) -> "Rule":
        """The loss is still above `loss` after the repair."""
        return cls(lambda report: report.loss - report.decrease > loss, patience)

    @classmethod
    def faulty(cls, patience: int) -> "Rule":
        """The observation, the proposal or the loss is not finite."""
        return cls(
            lambda report: (report.outcome >= Outcome.NOT_FINITE) | ~report.loss.isfinite(),
            patience,
        )


class Escalation:
    """A stream whose output gives way to a fallback's while any rule fires.

    The stream keeps running meanwhile, so its diagnostics also say when to take control back.

    Args:
        fallback: maps the observation, the context and the stream's output, each for the escalated
            episodes only, to their outputs. An output of its that is not finite is not used.
        rules: by name.

    Attributes:
        firing: for each rule's name, the episodes in which it fires: booleans of shape (batch,).
    """

    def __init__(self, stream: Controller, fallback: Fallback, rules: Mapping[str, Rule]) -> None:
        if not rules or not all(isinstance(rule, Rule) for rule in rules.values()):
            raise ValueError(f"rules must map one or more names to a Rule each, got {rules!r}")
        self._stream, self._fallback, self._rules = stream, fallback, dict(rules)
        self._patience = np.array([[rule.patience] for rule in rules.values()])
        self._counts = np.zeros((len(rules), len(stream.report.budget)), np.int64)
        self._firing = self._counts > 0

    @property
    def report(self) -> Report:
        return self._stream.report

    @property
    def firing(self) -> dict[str, Tensor]:
        return dict(zip(self._rules, torch.tensor(self._firing), strict=True))

    @property
    def escalated(self) -> Tensor:
        """The episodes in which the fallback has control, shape (batch,)."""
        return torch.from_numpy(self._firing.any(0))

    def step(self, observation: Any, context: Any = None) -> Tensor:
        """If a rule or the fallback raises, a `Stream` and the counts stay as they were."""
        counts, firing = self._counts, self._firing
        try:
            with getattr(self._stream, "transaction", nullcontext)():
                return self._step(observation, context)
        except BaseException:
            self._counts, self._firing = counts, firing
            raise

    def _step(self, observation: Any, context: Any) -> Tensor:
        output, report = self._stream.step(observation, context), self.report
        signs = np.array([tree.on_host(rule.sign(report)) for rule in self._rules.values()])
        self._counts = np.minimum(np.maximum(self._counts + 2 * signs - 1, 0), self._patience)
        self._firing = (self._counts == self._patience) | (self._firing & (self._counts > 0))
        if self._firing.any():
            rows = self._firing.any(0)
            usual = output[rows]
            observation, context = tree.select((observation, context), rows)
            own = self._fallback(observation, context, usual.clone())
            if (own := torch.as_tensor(own).to(usual)).shape != usual.shape:
                raise ValueError(
                    f"the fallback must return shape {tuple(usual.shape)}, got {tuple(own.shape)}"
                )
            output[rows] = tree.where(own.isfinite().all(1), own, usual)
        return output

    def reset(self, mask: Any = None, seeds: Sequence[int] | None = None) -> None:
        self._stream.reset(mask, seeds)
        rows = slice(None) if mask is None else tree.on_host(mask)
        self._counts[:, rows] = self._firing[:, rows] = False

    def keep(self, mask: Any) -> None:
        self._stream.keep(mask)
        rows = tree.on_host(mask)
        self._counts, self._firing = self._counts[:, rows], self._firing[:, rows]
