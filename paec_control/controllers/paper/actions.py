"""An action is six numbers (B.2): a one-hot choice of index, k as a share of 16, and λ."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.decoding.controller import Decision

CHOICES = ("none", "exact", "hnsw", "ivfpq")
SIZE = len(CHOICES) + 2
INDEX, AMOUNTS = slice(0, 4), slice(4, 6)
MOST_NEIGHBOURS = 16
LARGEST_MIX_WEIGHT = 0.8
KS = (4, 8, 16)
MIX_WEIGHTS = (0.2, 0.35, 0.5, 0.65, 0.8)
_PERTURBATION = 0.25


@dataclass(frozen=True)
class Action:
    index: str
    k: int
    mix_weight: float


SKIP = Action("none", 0, 0.0)
FIRST = Action("hnsw", 8, 0.5)
"""What Algorithm 2 perturbs before there is a last action. The paper names none."""


def encode(actions: Iterable[Action]) -> Tensor:
    return torch.tensor(
        [
            [*(name == a.index for name in CHOICES), a.k / MOST_NEIGHBOURS, a.mix_weight]
            for a in actions
        ],
        dtype=torch.float32,
    )


def compose(choices: Tensor, amounts: Tensor) -> Tensor:
    """Actions from places in `CHOICES` and (k, λ), made whole: a skip has neither k nor λ."""
    k = (amounts[..., :1] * MOST_NEIGHBOURS).round().clamp(min=1) / MOST_NEIGHBOURS
    searching = torch.cat([k, amounts[..., 1:]], -1) * (choices > 0)[..., None]
    return torch.cat([F.one_hot(choices, len(CHOICES)), searching], -1)


def decision_of(actions: Tensor, index: str | None = None) -> Decision:
    """`index` replaces whichever the actions chose."""
    ks = (actions[:, 4] * MOST_NEIGHBOURS).round().long()
    return Decision(ks, index or [CHOICES[place] for place in actions[:, INDEX].argmax(1).tolist()])


def local_candidates(actions: Tensor) -> Tensor:
    """Algorithm 2: [rows, 5, 6], each action and a step up and down in k and in λ."""
    steps = _PERTURBATION * torch.tensor([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    amounts = (actions[:, None, AMOUNTS] + steps).clamp(0, 1)
    return torch.cat([actions[:, None, INDEX].expand(-1, len(steps), -1), amounts], 2)


def searches_of(actions: Tensor, index: str | None = None) -> list[tuple[str | None, float]]:
    """Over `auto`, k as a share of 16 is the share of the index's usual effort. It is rounded to a
    power of two, since each effort is a search of its own."""
    efforts = actions[:, 4].clamp(min=KS[0] / MOST_NEIGHBOURS).log2().round().exp2().tolist()
    names = (index or CHOICES[place] for place in actions[:, INDEX].argmax(1).tolist())
    return list(zip(names, efforts, strict=True))


def with_full_weight(actions: Tensor) -> Tensor:
    """Over `auto`, which sets λ itself, every search has the same one."""
    return torch.cat([actions[:, :-1], (1 - actions[:, :1]) * LARGEST_MIX_WEIGHT], 1)


def grid_candidates(with_skip: bool, over_auto: bool = False) -> Tensor:
    """[candidates, 6], over every index."""
    weights = (LARGEST_MIX_WEIGHT,) if over_auto else MIX_WEIGHTS
    searches = itertools.starmap(Action, itertools.product(CHOICES[1:], KS, weights))
    return encode([SKIP] * with_skip + list(searches))


def index_costs(entries: int) -> Tensor:
    """Roughly the time of each choice, in searches by IVF-PQ. Timing them here would make a
    controller depend on the machine and on its load."""
    return torch.tensor([0.0, 0.3 + entries / 5000, 2.0, 1.0])


def cost_of(actions: Tensor, costs: Tensor, over_auto: bool = False) -> Tensor:
    """Less effort saves more than fewer neighbours do."""
    saving = (0.6 if over_auto else 0.2) * (1 - actions[..., 4])
    return (actions[..., INDEX] @ costs) * (1 - saving)
