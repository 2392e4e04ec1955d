"""A model with the right outputs and the wrong sensitivities: the third failure of Figure 9."""

from typing import Any

from torch import Tensor

from esm_sim.correction import Model


class Miscalibrated:
    """Gives each output the derivatives of its mirror image: the last one's for the first."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def initial_state(self, batch_size: int) -> Any:
        return self._model.initial_state(batch_size)

    def propose(self, state: Any, observation: Any) -> tuple[Tensor, Any]:
        return self._model.propose(state, observation)

    def decode(self, latent: Tensor, rest: Any) -> Tensor:
        output = self._model.decode(latent, rest)
        return output.detach() + (output - output.detach()).flip(1)

    def commit(self, latent: Tensor, rest: Any) -> Any:
        return self._model.commit(latent, rest)
