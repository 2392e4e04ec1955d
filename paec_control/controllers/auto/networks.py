"""The two small networks of `auto`. They are trained here, and run by `kernels`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from paec_control.controllers.auto.layout import (
    GATE_FEATURES,
    MODEL_FEATURES,
    NEIGHBOUR_FEATURES,
    K,
)
from paec_control.store.shard import Shard
from paec_control.store.tensor_files import load

SHIPPED = Path(__file__).with_name("shipped.safetensors")
"""Trained across domains, by benchmarks/paec_shipped_auto.py."""
_WIDTH = 32
# Untrained, a neighbour counts only if its source is much like ours, and never for a stale copy.
# The distance weighs heavily, as it leaps at the word in which a fuzzy match differs.
_SAFE_RULE = {
    "similarity": 4.0,
    "distance": -2.5,
    "log_probability": 0.25,
    "run": 1.0,
    "stale": -6.0,
    "repeated": -2.0,
}
_SAFE_BIAS = -3.5


class Weigher(nn.Module):
    """Each neighbour's share: a softmax in which the model scores 0."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(len(NEIGHBOUR_FEATURES), _WIDTH)
        self.second = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.pooling = nn.Linear(_WIDTH, _WIDTH)
        self.last = nn.Linear(_WIDTH, 1, bias=False)
        self.rule = nn.Linear(len(NEIGHBOUR_FEATURES), 1)
        with torch.no_grad():
            self.last.weight.zero_()
            self.rule.weight[0] = torch.tensor([_SAFE_RULE.get(n, 0) for n in NEIGHBOUR_FEATURES])
            self.rule.bias.fill_(_SAFE_BIAS)

    @property
    def is_fitted(self) -> bool:
        return bool(self.last.weight.any())

    @property
    def reads_model(self) -> bool:
        return self.is_fitted and bool(self.first.weight[:, -len(MODEL_FEATURES) :].any())

    def forward(self, features: Tensor, allowed: Tensor) -> Tensor:
        hidden = self.first(features).relu() * allowed[:, :, None]
        inner = self.second(hidden) + self.pooling(hidden.sum(1, keepdim=True) / K)
        scores = (self.last(inner.relu()) + self.rule(features))[:, :, 0]
        return nn.functional.pad(scores.masked_fill(~allowed, -1e9), (0, 1)).softmax(1)[:, :-1]


class Gate(nn.Sequential):
    """The log-odds that a search would change the next token. Untrained, it always searches."""

    def __init__(self) -> None:
        last = nn.Linear(_WIDTH, 1)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        super().__init__(nn.Linear(len(GATE_FEATURES), _WIDTH), nn.ReLU(), last)


class Networks(nn.Module):
    unit: Tensor
    """What a squared distance is measured in."""

    def __init__(self, unit: float = 1.0) -> None:
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.weigher, self.gate = Weigher(), Gate()
        self.register_buffer("unit", torch.tensor(float(unit)))

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> "Networks":
        """From a `state_dict`. Features that it has no columns for get no weight."""
        networks, tensors = cls(), dict(tensors)
        for name in ("weigher.first.weight", "weigher.rule.weight"):
            missing = len(NEIGHBOUR_FEATURES) - tensors[name].shape[1]
            tensors[name] = nn.functional.pad(tensors[name], (0, max(missing, 0)))
        networks.load_state_dict(tensors)
        return networks

    @classmethod
    def shipped(cls, unit: float) -> "Networks":
        return cls.of(load(SHIPPED).tensors | {"unit": torch.tensor(unit)})


def unit_of(keys: Tensor) -> float:
    """Distances in this unit are alike for models of any width and scale."""
    return max(float(keys.var(0, correction=0).sum()), 1e-6) / 10


def unit_of_shard(shard: Shard) -> float:
    return unit_of(shard.keys(shard.sample_rows(4000)))


def arrays_of(network: nn.Module) -> tuple[np.ndarray, ...]:
    """In the order that the kernel of the same name takes them."""
    return tuple(parameter.detach().numpy() for parameter in network.parameters())
