"""What anything that acts on a batch of episodes has in common with a `Stream`."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from torch import Tensor

from esm_sim.correction.report import Report


class Controller(Protocol):
    """A `Stream`, an `Escalation` or a baseline. The methods mean what `Stream`'s do."""

    @property
    def report(self) -> Report: ...

    def step(self, observation: Any, context: Any = None) -> Tensor: ...

    def reset(self, mask: Any = None, seeds: Sequence[int] | None = None) -> None: ...

    def keep(self, mask: Any) -> None: ...


ControllerFactory = Callable[..., Controller]  # takes `batch_size`
