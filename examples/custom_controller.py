"""A controller of your own: search only where the model is unsure, or the memory has been right.

    paec translate STORE FILE --controller examples/custom_controller.py:WhenUnsure
    fairseq-generate ... --knn-controller examples/custom_controller.py:WhenUnsure

A module that Python can import works too: --controller my_package.controllers:WhenUnsure.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from paec import Controller, Decision, Neighbours, Observation

SURE = 0.9
NO_TOKEN = -1


class WhenUnsure(Controller):
    def start(self, sources: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        # One value for each source. PAEC copies it to the beams and keeps it in step with them.
        return {"suggested": torch.full((len(sources),), NO_TOKEN)}

    def decide(self, observation: Observation) -> Decision:
        search = observation.log_probs.max(1).values.exp() < SURE
        suggested = observation.state["suggested"].to(search.device)
        if observation.tokens.shape[1]:  # keep going while a hypothesis follows the memory
            search |= observation.tokens[:, -1] == suggested
        observation.state["suggested"] = torch.full_like(suggested, NO_TOKEN)
        return Decision(k=search * self.settings.k)

    def weigh(self, observation: Observation, neighbours: Neighbours) -> Tensor:
        nearest = neighbours.tokens[:, 0]
        observation.state["suggested"] = nearest.where(neighbours.found[:, 0], NO_TOKEN)
        return self.settings.mix_weight * neighbours.softmax(self.settings.temperature)
