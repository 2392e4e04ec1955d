"""Labels for the gate, and its training (equation 4, section 7, B.5)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from esm_sim.correction.gate import Gate, standardise
from esm_sim.correction.optimization import minimise, seeded
from esm_sim.correction.subproblem import FEATURES, Budget, Subproblem

_COMPUTE_PENALTY, _UNDER_PREDICTION_PENALTY = 0.05, 0.5
_UPDATES, _LEAST_UPDATES, _BATCH_SIZE = 1000, 100, 512


class Examples(NamedTuple):
    features: Tensor  # (states, len(FEATURES))
    decreases: Tensor  # of the loss, after each budget from 0: (states, budgets)


class Recorder:
    """A budget that acts as `behaviour` does, and notes what every budget would have gained."""

    def __init__(self, most_microsteps: int, behaviour: Budget, gradients: bool = True) -> None:
        self.behaviour, self._most, self._gradients = behaviour, most_microsteps, gradients
        self._seen: list[Examples] = []

    def __call__(self, subproblem: Subproblem) -> Tensor:
        features = subproblem.features(self._gradients)
        zero = features.new_zeros(len(features), dtype=torch.int64)
        decreases = subproblem.repair(zero + self._most).decreases
        self._seen.append(Examples(features.cpu(), decreases.cpu()))
        if isinstance(self.behaviour, Gate):
            return self.behaviour.budget(features)
        return self.behaviour(subproblem) if callable(self.behaviour) else zero + self.behaviour

    def examples(self) -> Examples:
        features, decreases = map(torch.cat, zip(*self._seen, strict=True))
        finite = features.float().isfinite().all(1)
        return Examples(features[finite], decreases[finite])


def labels(decreases: Tensor, price: float, share: float) -> Tensor:
    """The least budget that gains `share` of the best decrease, or less if a microstep is dear.

    The 90% rule alone asks for a microstep wherever anything can be gained, which is nearly
    everywhere. `price` is λ_K of equation 4; at 0 this is the published rule. With a `share` of 1,
    the price alone decides: a tenth of a large decrease can be the whole of a violation.
    """
    enough = (decreases < share * decreases.amax(1, keepdim=True)).sum(1)
    worthwhile = (decreases - price * torch.arange(decreases.shape[1])).argmax(1)
    return torch.minimum(enough, worthwhile)


def price_for(decreases: Tensor, mean_label: float, share: float) -> float:
    """The least price, to within 1%, at which the labels average no more than `mean_label`."""
    high = float(decreases.max()) + 1e-12
    low = 1e-12 * high
    while high > 1.01 * low:
        middle = (low * high) ** 0.5
        too_cheap = labels(decreases, middle, share).double().mean() > mean_label
        low, high = (middle, high) if too_cheap else (low, middle)
    return high


def training_loss(logits: Tensor, wanted: Tensor, risky: Tensor) -> Tensor:
    """Cross-entropy, plus the expected budget, plus the expected shortfall on risky states."""
    chances, budgets = logits.softmax(1), torch.arange(logits.shape[1])
    compute = (chances * budgets).sum(1)
    shortfall = (chances * (wanted[:, None] - budgets).clamp(min=0)).sum(1)
    penalties = _COMPUTE_PENALTY * compute + _UNDER_PREDICTION_PENALTY * risky * shortfall
    return cross_entropy(logits, wanted) + penalties.mean()


def fit_gate(
    examples: Examples,
    price: float,
    seed: int,
    gradients: bool,
    share: float,
) -> Gate:
    features, wanted = examples.features, labels(examples.decreases, price, share)
    risky = features[:, FEATURES.index("risk")] > 0

    def loss(rows: Tensor) -> Tensor:
        return training_loss(gate.logits(features[rows]), wanted[rows], risky[rows])

    with seeded(seed):
        gate = Gate(examples.decreases.shape[1] - 1, gradients=gradients)
        batches = torch.randint(
            len(features), (min(_UPDATES, max(len(features), _LEAST_UPDATES)), _BATCH_SIZE)
        )
    standardise(gate, features)
    minimise(loss, torch.optim.AdamW(gate.parameters(), 1e-2, weight_decay=1e-4), batches)
    return gate.requires_grad_(False)


def scale_temperature(gate: Gate, held_out: Examples, price: float, share: float) -> None:
    """Set the temperature, from 1/4 to 4, under which the held-out labels are most likely."""
    logits, wanted = gate.logits(held_out.features), labels(held_out.decreases, price, share)
    candidates = torch.logspace(-2, 2, 81, base=2)
    gate.temperature.copy_(min(candidates, key=lambda t: float(cross_entropy(logits / t, wanted))))
