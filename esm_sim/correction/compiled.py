"""The pure step, recorded and built as C++, behind the interface of an engine."""

import ctypes
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from esm_sim.compiler import toolchain
from esm_sim.compiler.program import Program
from esm_sim.compiler.recorder import Recorder
from esm_sim.correction import tree
from esm_sim.correction.report import FIELDS, Report
from esm_sim.correction.step import UNLIMITED, Carry, Proposal, Result, Step


def _arrays(value: Any, path: str) -> dict[str, Tensor]:
    leaves = tree.named_leaves(value, path).items()
    return {name: leaf for name, leaf in leaves if isinstance(leaf, Tensor)}


def _by_port(result: Result, suggests: bool) -> dict[str, Tensor]:
    parts = {
        "output": result.output,
        "suggestion": result.suggestion if suggests else None,
        "report": {name.strip("_"): field for name, field in vars(result.report).items()},
        "state": result.state,
        "carry": result.carry,
    }
    return {
        name: leaf for path, part in parts.items() for name, leaf in _arrays(part, path).items()
    }


@torch.no_grad()
def _record(step: Step, state: Any, carry: Carry, observation: Any, context: Any) -> Program:
    """`propose` runs first. `predict` may follow it, and `skip` or `repair` ends the step."""
    recorder, size, ports = Recorder(), len(carry.output), {}

    def declared(path: str, value: Any) -> Any:
        own = {name: recorder.port(name, leaf) for name, leaf in _arrays(value, path).items()}
        ports.update(own)
        names = iter(own)
        return tree.tree_map(lambda _: own[next(names)], value)

    example = _by_port(step(state, carry, observation, context), step.observe_only)
    observation, context = declared("observation", observation), declared("context", context)
    least, most = declared("least", torch.tensor(0)), declared("most", torch.tensor(UNLIMITED))
    mask = declared("reset.mask", torch.ones(size, dtype=torch.bool))
    seeds = declared("reset.seeds", torch.zeros(size, dtype=torch.int64))
    for name, leaf in example.items():
        if name.partition(".")[0] not in ("state", "carry"):
            declared(name, leaf)
    state, carry, proposals = declared("state", state), declared("carry", carry), list[Proposal]()

    def propose() -> list:
        proposals.append(step.propose(state, tree.tree_map(Tensor.clone, observation)))
        return []

    def written(values: dict[str, Tensor]) -> list[tuple[Tensor, Tensor]]:
        return [(ports[name], value) for name, value in values.items()]

    def skip() -> dict[str, Tensor]:
        return _by_port(step.skip(state, carry, proposals[0]), step.observe_only)

    def repair() -> dict[str, Tensor]:
        if step.budget == 0:
            return skip()
        result = step.repair(state, carry, proposals[0], context, least, most)
        return _by_port(result, step.observe_only)

    def reset() -> dict[str, Tensor]:
        fresh = _arrays(tree.where(mask, step.model.initial_state(size), state), "state")
        return fresh | _arrays(step.restart(carry, mask, seeds), "carry")

    recorder.record_function("run_propose", propose)
    recorder.record_function("run_predict", lambda: [(ports["output"], skip()["output"])])
    recorder.record_function("run_skip", lambda: written(skip()))
    recorder.record_function("run_repair", lambda: written(repair()))
    recorder.record_function("run_reset", lambda: written(reset()), alone=True)
    return recorder.assemble()


def _aligned(size: int) -> np.ndarray:
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size]


class _Leaf(NamedTuple):
    name: str
    keys: tuple  # that lead to it
    example: Any


def _leaves(value: Any, name: str, keys: tuple = ()) -> list[_Leaf]:
    if (children := tree.children(value)) is None:
        return [_Leaf(name, keys, value)]
    parts = (_leaves(item, f"{name}.{label}", (*keys, key)) for label, key, item in children)
    return [leaf for part in parts for leaf in part]


class CompiledEngine:
    """An `Engine` whose tensors are the ports of a compiled program.

    The batch is fixed: after `keep`, the dropped rows go on being computed, unseen.

    Attributes:
        ports: each array that the program shares, by name.
        vectors: steps on which it agreed with PyTorch: the ports before, and PyTorch's results.
    """

    def __init__(self, step: Step, state: Any, carry: Carry, example: tuple[Any, Any]) -> None:
        self.step, self._state, self._carry = step, state, carry
        self._observation = _leaves(example[0], "observation")
        self._context = [] if step.budget == 0 else _leaves(example[1], "context")
        self.program = program = _record(step, state, carry, *example)
        # A PyDLL keeps the interpreter's lock, which another thread could hold for milliseconds.
        library = ctypes.PyDLL(str(toolchain.build(toolchain.RUNTIME + program.source)))
        self._memory, self._constants = (
            _aligned(program.memory_size),
            _aligned(len(program.constants)),
        )
        self._constants[:] = np.frombuffer(program.constants, np.uint8)
        blocks = [ctypes.c_void_p(block.ctypes.data) for block in (self._memory, self._constants)]
        self._propose, self._predict, self._skip, self._repair, self._reset = (
            partial(getattr(library, f"run_{name}"), *blocks)
            for name in ("propose", "predict", "skip", "repair", "reset")
        )
        self.ports = {
            name: np.ndarray(shape, str(dtype).removeprefix("torch."), self._memory, offset)
            for name, (dtype, shape, offset) in program.ports.items()
        }
        self._size, self._aims = len(carry.output), hasattr(step.model, "aim")
        self._rows: Any = slice(None)
        self._limits: tuple[int, int] | None = None
        self._report: Report | None = None
        self._suggested = False
        self.vectors: list[tuple[dict[str, np.ndarray], dict[str, np.ndarray]]] = []

    @property
    def state(self) -> Any:
        return self._copy("state", self._state)

    @state.setter
    def state(self, value: Any) -> None:
        self._write(_leaves(self._state, "state"), value)

    @property
    def carry(self) -> Carry:
        return self._copy("carry", self._carry)

    @property
    def report(self) -> Report:
        """Built when it is first read, so that a loop that never reads it does not pay."""
        if self._report is None:
            fields = {name: self._read(f"report.{name}") for name in FIELDS}
            self._report = Report(**fields, _cores=self._read("report.cores"))
        return self._report

    @property
    def suggestion(self) -> Tensor | None:
        return self._read("suggestion") if self.step.observe_only and self._suggested else None

    def propose(self, observation: Any) -> None:
        self._write(self._observation, observation)
        self._propose()

    def prediction(self) -> Tensor:
        self._predict()
        return self._read("output")

    def repair(self, context: Any, least: int, most: int) -> Tensor:
        self._write(self._context, context)
        if self._limits != (least, most):
            self.ports["least"][()], self.ports["most"][()] = self._limits = least, most
        self._repair()
        self._report, self._suggested = None, True
        return self._read("output")

    def skip(self) -> Tensor:
        self._skip()
        self._report, self._suggested = None, True
        return self._read("output")

    def tried(self) -> int:
        return max(self.ports["report.microsteps"].tolist())

    def flag(self, field: str) -> None:
        self.ports[f"report.{field}"][:], self._report = True, None

    def reset(self, mask: Tensor, seeds: Tensor) -> None:
        self.ports["reset.mask"][self._rows] = mask.numpy()
        self.ports["reset.seeds"][self._rows] = seeds.numpy()
        self._reset()
        if mask.all():
            self._report, self._suggested = None, False
            for name in FIELDS:
                self.ports[f"report.{name}"].fill(0)

    def keep(self, mask: Tensor) -> None:
        self._report, self._size = self.report, int(mask.sum())
        self._rows = np.arange(len(self.ports["output"]))[self._rows][mask.numpy()]

    def snapshot(self) -> tuple[dict[str, Any], np.ndarray]:
        return vars(self).copy(), self._memory.copy()

    def restore(self, snapshot: tuple[dict[str, Any], np.ndarray]) -> None:
        vars(self).update(snapshot[0])
        self._memory[:] = snapshot[1]

    def _read(self, port: str) -> Tensor:
        return torch.from_numpy(self.ports[port][self._rows].copy())

    def _copy(self, path: str, like: Any) -> Any:
        names: Iterator[str] = iter(_arrays(like, path))
        return tree.tree_map(lambda _: self._read(next(names)), like)

    def _write(self, leaves: list[_Leaf], value: Any) -> None:
        """Compiled code trusts its shapes, so each array must be as in the example."""
        for name, keys, usual in leaves:
            leaf, port = value, self.ports.get(name)
            try:
                for key in keys:
                    leaf = leaf[key]
            except (LookupError, TypeError):
                raise ValueError(f"{name} is in the example, so it must be given") from None
            if port is None:
                if not (usual is leaf or (type(usual) is type(leaf) and usual == leaf)):
                    raise ValueError(
                        f"{name} was compiled as the constant {usual!r}, got {leaf!r}: make it an "
                        "array in the example"
                    )
                continue
            shape = (self._size, *port.shape[1:])
            if not (type(leaf) is np.ndarray and leaf.shape == shape):
                leaf = self._as_array(name, leaf, shape)
            if leaf.dtype.kind != port.dtype.kind and not np.can_cast(
                leaf.dtype, port.dtype, "same_kind"
            ):
                raise ValueError(
                    f"{name} must hold {port.dtype}, as in the example, got {leaf.dtype}"
                )
            port[self._rows] = leaf

    def _as_array(self, name: str, leaf: Any, shape: tuple[int, ...]) -> np.ndarray:
        if isinstance(leaf, Tensor):
            leaf = leaf.numpy(force=True)
        if self._aims and name.startswith("context"):
            # None is a missing measurement, and a single number needs no axis of its own.
            leaf = np.full(shape, np.nan) if leaf is None else leaf
            leaf = leaf.reshape(shape) if getattr(leaf, "size", None) == math.prod(shape) else leaf
        if not isinstance(leaf, np.ndarray) or leaf.shape != shape:
            got = leaf.shape if isinstance(leaf, np.ndarray) else type(leaf).__name__
            raise ValueError(f"{name} must have shape {shape}, as in the example, got {got}")
        return leaf
