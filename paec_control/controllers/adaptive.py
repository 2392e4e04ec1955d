"""`adaptive`: the Meta-k network (Zheng et al. 2021), which chooses k after the search."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from paec_control.controllers.objective import first_place_loss, minimise
from paec_control.controllers.trained import TrainedController
from paec_control.controllers.vanilla_fit import Evidence
from paec_control.decoding.controller import Decision, Observation, RetrievalSettings
from paec_control.models.host import ModelView
from paec_control.store.neighbours import Neighbours
from paec_control.store.store import Store
from paec_control.store.tensor_files import Saved

K = 16
TRAINING_TOKENS = 32_000
_CHOICES = (1, 2, 4, 8, 16)
_FAR = 1e3  # times the temperature


class MetaK(nn.Module):
    """From K distances and K counts of distinct tokens, to a softmax over k in 0, 1, 2, … 16."""

    unit: Tensor
    within: Tensor

    def __init__(self, temperature: float = 1.0) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2 * K, 32), nn.Tanh(), nn.Linear(32, 1 + len(_CHOICES))
        )
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.register_buffer("unit", torch.tensor(float(temperature)))
        outside = torch.arange(K) >= torch.tensor(_CHOICES)[:, None]
        self.register_buffer("within", outside * -1e9, persistent=False)

    def forward(self, distances: Tensor, tokens: Tensor) -> Tensor:
        """Each neighbour's share, [rows, K]."""
        found = distances < math.inf
        distances = (distances / self.unit).clamp(max=_FAR)
        repeated = (tokens[:, :, None] == tokens[:, None, :]).tril(-1).any(2)
        inputs = torch.cat([(distances + 0.05).log(), (~repeated).cumsum(1) / 4 - 1], 1)
        choices = self.layers(inputs).softmax(1)
        weights = (self.within - distances[:, None] / self.log_temperature.exp()).softmax(2)
        return (choices[:, 1:, None] * weights).sum(1) * found


def fit_meta_k(evidence: Evidence, temperature: float) -> MetaK:
    distances, candidates, probs, truth = evidence[:4]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = MetaK(temperature)

        def loss(rows: Tensor) -> Tensor:
            shares = network(distances[rows], candidates[rows, :-1])
            return first_place_loss(shares, candidates[rows], probs[rows], truth[rows])

        minimise(loss, network, len(truth))
    return network


class Adaptive(TrainedController):
    trained_as = "adaptive"
    continuous_batching = True

    def __init__(self, settings: RetrievalSettings, network: MetaK) -> None:
        super().__init__(settings)
        self._network = network.requires_grad_(False)

    @classmethod
    def from_saved(cls, settings: RetrievalSettings, saved: Saved) -> Self:
        network = MetaK()
        network.load_state_dict(saved.tensors)
        return cls(settings, network)

    def attach_store(self, store: Store, model: ModelView) -> None:
        super().attach_store(store, model)
        store.index(self.settings.index)

    def decide(self, observation: Observation) -> Decision:
        return Decision(K)

    def weigh(self, observation: Observation, neighbours: Neighbours) -> Tensor:
        shares = self._network(neighbours.distances.cpu(), neighbours.tokens.cpu())
        return shares.to(neighbours.tokens.device)
