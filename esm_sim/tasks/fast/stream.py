"""A `Stream` whose backbone, gate and repair are compiled."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import Gate, Objective, Report, Settings, Stream, sketch
from esm_sim.correction.deadline import NO_TIME
from esm_sim.correction.report import FIELDS
from esm_sim.correction.subproblem import FEATURES, Budget
from esm_sim.correction.timing import UNLIMITED
from esm_sim.jit import Array
from esm_sim.models import Backbone
from esm_sim.tasks.fast import layout as at
from esm_sim.tasks.fast.layout import Classifier, Constants, as_report
from esm_sim.tasks.fast.network import Network, compile_network, layout, propose
from esm_sim.tasks.fast.repair import Tables, commit, repair
from esm_sim.tasks.scenes import Scene

_NETWORKS: WeakKeyDictionary[Backbone, tuple[list[int], Network]] = WeakKeyDictionary()


def compiles(model: object) -> TypeGuard[Backbone]:
    if type(model) is not Backbone:
        return False
    return model.embed.weight.dtype == torch.float32 and model.embed.weight.is_cpu


def network_of(backbone: Backbone) -> Network:
    """The packed weights. Streams share them, and so the cache, until the backbone changes."""
    versions = [weight._version for weight in backbone.state_dict(keep_vars=True).values()]
    if backbone not in _NETWORKS or _NETWORKS[backbone][0] != versions:
        _NETWORKS[backbone] = versions, compile_network(backbone)
    return _NETWORKS[backbone][1]


class _Trial(NamedTuple):
    decreases: Tensor


class _Subproblem(NamedTuple):
    """What a budget other than a `Gate` may ask, as it would of `correction.repair.Subproblem`."""

    run: Callable[[Any], Tables]

    def features(self, gradients: bool = True) -> Tensor:
        features = torch.tensor(self.run(0).features)
        features[:, 1:4] *= gradients
        return features

    def repair(self, budget: Tensor) -> _Trial:
        return _Trial(torch.tensor(self.run(budget.numpy()).decreases))


class FastStream(Stream):
    """The same steps as a `Stream` on `backbone`, up to rounding.

    Args:
        read_scene: checks a context, and gives it in the form of the task's compiled loss.
        factor: a fixed metric with orthogonal rows, the greatest first, in place of the sketch.
    """

    _proposals: Array
    _tables: Tables
    _report: Report | None
    _lent = False

    def __init__(
        self,
        backbone: Backbone,
        objective: Objective,
        settings: Settings,
        budget: Budget = 3,
        *,
        read_scene: Callable[[Any, int], Scene],
        factor: Array | None = None,
        **options: Any,
    ) -> None:
        self._network, self._read_scene = network_of(backbone), read_scene
        self._constants, self._gate = Constants.of(settings, objective), None
        if isinstance(budget, Gate):
            self._gate = budget
        self._classifier = Classifier.of(self._gate)
        self._bank = sketch.bank(backbone.config.width).numpy()
        if factor is None:
            factor = np.zeros(
                (settings.rank if self._constants.probes else 0, backbone.config.width)
            )
        else:
            factor = np.array(factor[: settings.rank], np.float64)
            self._constants = self._constants._replace(probes=0, exact=False)
        self._first_factor, self._states = factor, np.empty((0, 0), np.float32)
        super().__init__(backbone, objective, settings, budget, **options)

    @property
    def state(self) -> tuple[Tensor, Tensor]:
        """The latent and the memories, which later steps leave as they are."""
        self._lent = True
        width, _, _, start, _ = layout(self._network)
        states = torch.from_numpy(self._states)
        return states[:, :width], states[:, start:].unflatten(1, (self._network.blocks, -1))

    @state.setter
    def state(self, value: Sequence[Tensor]) -> None:
        self._own_states()
        for own, new in zip(self.state, value, strict=True):
            own.copy_(new)

    @property
    def report(self) -> Report:  # type: ignore[override]
        """Built when it is first read, so that a loop that never reads it does not pay."""
        if self._report is None:
            self._report = as_report(self._tables.report, self._tables.cores)
        return self._report

    def reset(self, mask: Any = None, seeds: Sequence[int] | None = None) -> None:
        rows = self._reseed(mask, seeds).numpy()
        if rows.all():
            self._allocate(len(rows))
        elif self._waiting:
            self._repair(None, 0, NO_TIME)
        self._own_states()
        self._states[rows] = self._tables.memory[rows] = 0.0
        self._tables.factors[rows] = self._first_factor
        self._tables.memory[rows, at.POSITION] = self._seeds.numpy()[rows] % len(self._bank)

    def keep(self, mask: Any) -> None:
        rows = self._kept_rows(mask).numpy()
        self._report = self.report
        self._seeds, self._states = self._seeds[rows], self._states[rows]
        self._proposals = self._proposals[rows]
        self._tables = Tables(*(table[rows] for table in self._tables))

    def _allocate(self, size: int) -> None:
        _, end_of_output, _, _, end = layout(self._network)
        rank = len(self._network.last if self._constants.exact else self._first_factor)
        self._states, self._proposals = np.zeros((2, size, end), np.float32)
        self._tables = Tables(
            np.zeros((size, end_of_output), np.float32),
            np.zeros((size, at.MEMORY_SIZE)),
            np.zeros((size, *self._first_factor.shape)),
            np.full(size, at.ASK_THE_GATE if callable(self._budget) else self._budget, np.int64),
            np.zeros((size, len(FEATURES))),
            np.zeros((size, len(FIELDS))),
            np.zeros((size, 0)),
            np.zeros((size, rank, rank)),
        )
        self._waiting, self._report = False, None

    def _own_states(self) -> None:
        """Call before writing to the states: `state` may have lent out views of them."""
        if self._lent:
            self._states, self._lent = self._states.copy(), False

    def _is_waiting(self) -> bool:
        return self._waiting

    def _check(self, observation: Any, context: Any) -> None:
        """The compiled losses are differentiable, and `read_scene` checks the context."""

    def _propose(self, observation: Any) -> None:
        if self._waiting:
            self._repair(None, 0, NO_TIME)
        if isinstance(observation, Tensor):
            observation = observation.numpy(force=True)
        elif not isinstance(observation, np.ndarray):
            raise ValueError(f"observation must hold a tensor or an array, got {observation!r}")
        if observation.shape != (shape := (len(self._states), self._network.standard.shape[1])):
            raise ValueError(f"observation must have shape {shape}, got {observation.shape}")
        observation = np.array(observation, np.float32, order="C")
        propose(self._network, observation, self._states, self._proposals)
        self._waiting = True

    def _prediction(self) -> Tensor:
        scratch = self._states.copy(), self._tables.report.copy()
        return torch.from_numpy(commit(self._network, self._proposals, self._proposals, *scratch))

    def _repair(self, context: Any, least: int, most: int) -> Tensor:
        tables, chosen = self._tables, self._proposals
        if self._budget == 0 or most == NO_TIME:
            tables.report.fill(0.0)
            if context is not None and self._budget != 0:
                tables.report[:, at.CURTAILED] = 1.0
        else:
            scene = self._read_scene(context, len(chosen))
            if self._gate is None and callable(self._budget):
                subproblem: Any = _Subproblem(lambda budgets: self._try(scene, budgets))
                tables.budgets[:] = self._budget(subproblem).numpy()
            self._run(scene, tables, least, most, True)
            chosen = tables.repaired
        if self._observe_only:
            self.suggestion = torch.tensor(chosen[:, slice(*layout(self._network)[:2])])
            chosen = self._proposals
        self._waiting, self._report = False, None
        self._own_states()
        outputs = commit(self._network, self._proposals, chosen, self._states, tables.report)
        return torch.from_numpy(outputs)

    def _run(self, scene: Scene, tables: Tables, least: int, most: int, lasting: bool) -> None:
        gate = self._gate
        operating = (0.0, 0) if gate is None else (float(gate.quantile), gate.most_microsteps)
        parts = self._network, scene, self._constants, self._classifier, operating, self._bank
        repair(*parts, self._proposals, tables, least, most, lasting)

    def _try(self, scene: Scene, budgets: Any) -> Tables:
        size = len(self._proposals)
        budgets = np.zeros(size, np.int64) + budgets
        decreases = np.zeros((size, budgets.max() + 1))
        tables = self._tables._replace(budgets=budgets, decreases=decreases)
        self._run(scene, tables, 0, UNLIMITED, False)
        return tables

    def _tried(self) -> int:
        return int(max(self._tables.report[:, at.MICROSTEPS].tolist()))

    def _mark_late(self) -> None:
        self._tables.report[:, at.LATE], self._report = 1.0, None
