"""What a stream asks of a frozen model."""

from typing import Any, Protocol

from torch import Tensor


class Model(Protocol):
    """A frozen recurrent model, split at the part of its state that may be repaired.

    `state` and `rest` are tensors, or tuples, lists or dicts of them, with the batch first. Each
    method is a pure function of its arguments, and may be called with any subset of the batch.

    A model may also have these methods:

    - `check(state, observation)` raises a `ValueError` at set-up if the model is inconsistent.
    - `aim(rest, context)` returns a new `rest`. The model then reads the context in place of the
      objective, and a NaN in it is a missing measurement.
    - `act(latent, rest)` returns the output and the next state, in place of `commit`. `decode`
      then gives only what the objective judges.
    """

    def initial_state(self, batch_size: int) -> Any: ...

    def propose(self, state: Any, observation: Any) -> tuple[Tensor, Any]:
        """The next latent, shape (batch, width), and the rest of what the step computed."""

    def decode(self, latent: Tensor, rest: Any) -> Tensor:
        """The output, shape (batch, size). Only this is differentiated."""

    def commit(self, latent: Tensor, rest: Any) -> Any:
        """The state for the next step."""
