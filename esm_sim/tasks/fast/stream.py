"""A `Stream` whose backbone, gate and repair are compiled."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import Gate, Objective, Outcome, Report, Settings, Stream, sketch
from esm_sim.correction.engine import Engine
from esm_sim.correction.report import FIELDS
from esm_sim.correction.step import UNLIMITED, Step
from esm_sim.correction.subproblem import FEATURES, Budget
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


class _NumbaEngine:
    """An `Engine` whose episodes are rows of arrays."""

    def __init__(
        self, step: Step, size: int, read_scene: Callable[[Any, int], Scene], factor: Array | None
    ) -> None:
        backbone = step.model
        assert isinstance(backbone, Backbone)
        self._step, self._network, self._read_scene = step, network_of(backbone), read_scene
        self._constants, settings = Constants.of(step.settings, step.objective), step.settings
        self._gate = step.budget if isinstance(step.budget, Gate) else None
        self._classifier = Classifier.of(self._gate)
        self._bank = sketch.bank(width := backbone.config.width).numpy()
        self._bounds, self._acts_frozen = None, step.acts_frozen
        if step.bounds is not None:
            self._bounds = [end.float().numpy() for end in step.bounds]
        if factor is None:
            factor = np.zeros((settings.rank if self._constants.probes else 0, width))
        else:
            factor = np.array(factor[: settings.rank], np.float64)
            self._constants = self._constants._replace(probes=0, exact=False)
        _, end_of_output, _, _, end = layout(self._network)
        rank = len(self._network.last if self._constants.exact else factor)
        self._first_factor = factor
        self.suggestion: Tensor | None = None
        self._scene: Scene = None
        self._report: Report | None = None
        self._states, self._proposals = np.zeros((2, size, end), np.float32)
        self._tables = Tables(
            repaired=np.zeros((size, end_of_output), np.float32),
            memory=np.zeros((size, at.MEMORY_SIZE)),
            factors=np.tile(factor, (size, 1, 1)),
            budgets=np.full(
                size, at.ASK_THE_GATE if callable(step.budget) else step.budget, np.int64
            ),
            features=np.zeros((size, len(FEATURES))),
            report=np.zeros((size, len(FIELDS))),
            decreases=np.zeros((size, 0)),
            cores=np.zeros((size, rank, rank)),
        )

    @property
    def state(self) -> tuple[Tensor, Tensor]:
        """The latent and the memories."""
        return self._parts(self._states.copy())

    @state.setter
    def state(self, value: Sequence[Tensor]) -> None:
        for own, new in zip(self._parts(self._states), value, strict=True):
            own.copy_(new)

    @property
    def report(self) -> Report:
        """Built when it is first read, so that a loop that never reads it does not pay."""
        if self._report is None:
            table = self._tables.report
            # A NaN in a scene always reaches the loss.
            if self._scene and (table[:, at.OUTCOME] >= Outcome.NOT_FINITE).any():
                nans = [np.isnan(part).reshape(len(table), -1).any(1) for part in self._scene]
                table[:, at.MISSING] = np.any(nans, 0)
            self._report = as_report(table, self._tables.cores)
        return self._report

    def propose(self, observation: Any) -> None:
        if isinstance(observation, Tensor):
            observation = observation.numpy(force=True)
        elif not isinstance(observation, np.ndarray):
            raise ValueError(f"observation must hold a tensor or an array, got {observation!r}")
        if observation.shape != (shape := (len(self._states), self._network.standard.shape[1])):
            raise ValueError(f"observation must have shape {shape}, got {observation.shape}")
        observation = np.array(observation, np.float32, order="C")
        propose(self._network, observation, self._states, self._proposals)

    def prediction(self) -> Tensor:
        return self._commit(self._proposals, self._states.copy(), self._tables.report.copy())

    def repair(self, context: Any, least: int, most: int) -> Tensor:
        tables, budget = self._tables, self._step.budget
        scene = self._read_scene(context, len(self._states))
        if self._gate is None and callable(budget):
            subproblem: Any = _Subproblem(lambda budgets: self._try(scene, budgets))
            tables.budgets[:] = budget(subproblem).numpy()
        self._run(scene, tables, least, most, lasting=True)
        return self._take(tables.repaired, scene)

    def skip(self) -> Tensor:
        self._tables.report.fill(0.0)
        return self._take(self._proposals, None)

    def tried(self) -> int:
        return int(max(self._tables.report[:, at.MICROSTEPS].tolist()))

    def flag(self, field: str) -> None:
        self._tables.report[:, FIELDS.index(field)], self._report = 1.0, None

    def reset(self, mask: Tensor, seeds: Tensor) -> None:
        rows = mask.numpy()
        if rows.all():
            self._tables.report[:], self._report = 0.0, None
        self._states[rows] = self._tables.memory[rows] = 0.0
        self._tables.factors[rows] = self._first_factor
        self._tables.memory[rows, at.POSITION] = seeds.numpy()[rows] % len(self._bank)

    def keep(self, mask: Tensor) -> None:
        rows, self._report, self._scene = mask.numpy(), self.report, None
        self._states, self._proposals = self._states[rows], self._proposals[rows]
        self._tables = Tables(*(table[rows] for table in self._tables))

    def snapshot(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).copy() for name in ("_states", "_proposals")}
        return vars(self) | arrays | {"_tables": Tables(*map(np.copy, self._tables))}

    def restore(self, snapshot: dict[str, Any]) -> None:
        vars(self).update(snapshot)

    def _parts(self, rows: Array) -> tuple[Tensor, Tensor]:
        width, _, _, start, _ = layout(self._network)
        states = torch.from_numpy(rows)
        return states[:, :width], states[:, start:].unflatten(1, (self._network.blocks, -1))

    def _take(self, chosen: Array, scene: Scene) -> Tensor:
        if self._step.observe_only:
            self.suggestion = self._clipped(chosen[:, slice(*layout(self._network)[:2])].copy())
            chosen = self._proposals
        self._scene, self._report = scene, None
        return self._commit(chosen, self._states, self._tables.report)

    def _commit(self, chosen: Array, states: Array, report: Array) -> Tensor:
        outputs = commit(self._network, self._proposals, chosen, states, report)
        return torch.from_numpy(outputs) if self._acts_frozen else self._clipped(outputs)

    def _clipped(self, outputs: Array) -> Tensor:
        if self._bounds is not None:
            np.minimum(
                np.maximum(outputs, self._bounds[0], out=outputs), self._bounds[1], out=outputs
            )
        return torch.from_numpy(outputs)

    def _run(self, scene: Scene, tables: Tables, least: int, most: int, lasting: bool) -> None:
        gate = self._gate
        operating = (0.0, 0) if gate is None else (float(gate.quantile), gate.most_microsteps)
        repair(
            self._network,
            scene,
            self._constants,
            self._classifier,
            operating,
            self._bank,
            self._proposals,
            tables,
            least,
            most,
            lasting,
        )

    def _try(self, scene: Scene, budgets: Any) -> Tables:
        size = len(self._proposals)
        budgets = np.zeros(size, np.int64) + budgets
        decreases = np.zeros((size, budgets.max() + 1))
        tables = self._tables._replace(budgets=budgets, decreases=decreases)
        self._run(scene, tables, 0, UNLIMITED, lasting=False)
        return tables


class FastStream(Stream):
    """The same steps as a `Stream` on `backbone`, up to rounding.

    Args:
        read_scene: checks a context, and gives it in the form of the task's compiled loss.
        factor: a fixed metric with orthogonal rows, the greatest first, in place of the sketch.
    """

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
        self._read_scene, self._factor = read_scene, factor
        super().__init__(backbone, objective, settings, budget, **options)

    def _make_engine(self, step: Step, example: tuple[Any, Any] | None, compile: bool) -> Engine:
        return _NumbaEngine(step, self._size, self._read_scene, self._factor)
