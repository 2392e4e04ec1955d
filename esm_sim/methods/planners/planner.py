"""What a planner takes and returns, and how it runs as a controller or a fallback."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import Report, Stream, tree
from esm_sim.correction.report import blank_report
from esm_sim.jit import Array

MEMORY_SIZE = 256
Parameters = Mapping[str, float]


class Request(NamedTuple):
    """A step's inputs. A planner may write to the last two."""

    context: Any
    nominal: Array  # the frozen policy's action, or zero with no policy: (batch, size)
    memory: Array  # what it wrote at the last step, zero at first: (batch, MEMORY_SIZE)
    keys: Array  # each episode's random stream: (batch, 1)


Planner = Callable[[Request, Parameters], Array]


class PlannerController:
    """A `Controller` that asks a planner for each action."""

    def __init__(
        self,
        planner: Planner,
        parameters: Parameters,
        policy: Stream | None,
        shape: tuple[int, int],
    ) -> None:
        self._planner, self._parameters, self._policy = planner, parameters, policy
        self._zero, self._memory = np.zeros(shape), np.zeros((shape[0], MEMORY_SIZE))
        self._keys = np.zeros((shape[0], 1), np.uint64)

    @property
    def report(self) -> Report:
        return blank_report(torch.zeros(len(self._keys), dtype=torch.int64))

    def step(self, observation: Any, context: Any = None) -> Tensor:
        nominal = self._zero
        if self._policy is not None:
            nominal = self._policy.step(observation).numpy(force=True).astype(float)
        request = Request(context, nominal, self._memory, self._keys)
        return torch.from_numpy(self._planner(request, self._parameters).astype(np.float32))

    def reset(self, mask: Any = None, seeds: Sequence[int] | None = None) -> None:
        if self._policy is not None:
            self._policy.reset(mask, seeds)
        rows = slice(None) if mask is None else tree.on_host(mask)
        keys = [0] * len(self._keys) if seeds is None else [int(seed) % 2**64 for seed in seeds]
        self._memory[rows], self._keys[rows, 0] = 0.0, np.array(keys, np.uint64)[rows]

    def keep(self, mask: Any) -> None:
        if self._policy is not None:
            self._policy.keep(mask)
        rows = tree.on_host(mask)
        self._zero, self._memory, self._keys = (
            array[rows] for array in (self._zero, self._memory, self._keys)
        )


def as_fallback(planner: Planner, parameters: Parameters) -> Callable[[Any, Any, Tensor], Array]:
    """The planner as an `Escalation` takes it. It plans afresh at every step."""

    def fallback(observation: Any, context: Any, output: Tensor) -> Array:
        nominal = output.numpy(force=True).astype(float)
        keys = nominal[:, :1].copy().view(np.uint64)  # varies by step, and not by place in a batch
        memory = np.zeros((len(nominal), MEMORY_SIZE))
        return planner(Request(context, nominal, memory, keys), parameters)

    return fallback


def numbers(parameters: Parameters, names: str) -> list[float]:
    return [float(parameters[name]) for name in names.split()]
