"""What an action does to the translation's agreement with its reference.

The paper's V hardly tells a better word from a worse one, so the planner also counts this gain.
One search shows which token every k and λ would have chosen, so each step teaches all actions.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from paec_control.controllers.paper.actions import KS, MIX_WEIGHTS, MOST_NEIGHBOURS
from paec_control.controllers.paper.sensors.clues import ODDS, ODDS_SCALE
from paec_control.store.neighbours import Neighbours

_ORDERS = 4
_GAIN_OF_A_CHANGE, _RECALL_POWER = 1 / _ORDERS, 0.1
_GRID = torch.tensor([(k / MOST_NEIGHBOURS, w) for k, w in itertools.product(KS, MIX_WEIGHTS)])
_POWERS = torch.tensor([1.0, 2.0, 3.0, 4.0])


def matches(written: Sequence[int], token: int, reference: Sequence[int]) -> float:
    """The share of the 1- to 4-grams ending in `token` that the reference still has to give.

    `reference` includes its end mark, which earns nothing while much of it is left.
    """
    if token == reference[-1] and len(written) < 0.8 * (len(reference) - 1):
        return 0.0
    found = 0
    for order in range(1, min(_ORDERS, len(written) + 1) + 1):
        gram = (*written[len(written) - order + 1 :], token)
        found += _count(gram, reference) > _count(gram, written)
    return found / _ORDERS


def observed_gains(
    written: Sequence[Sequence[int]],
    references: Sequence[Sequence[int]],
    log_probs: Tensor,
    neighbours: Neighbours,
    temperature: float,
    unk: int,
) -> Tensor:
    """[rows, grid]: `matches` of the token that each k and λ picks, less the model's own."""
    tokens = neighbours.tokens.where(neighbours.tokens < log_probs.shape[1], unk)
    candidates = torch.cat([log_probs.argmax(1, keepdim=True), tokens], 1)
    probs = log_probs.gather(1, candidates).exp()
    holds = (candidates[:, :, None] == tokens[:, None, :]).float()
    weights = neighbours.softmax(temperature)
    winners = []
    for k in KS:
        votes = (
            holds[:, :, :k]
            @ (weights[:, :k] / weights[:, :k].sum(1, True).clamp(min=1e-9))[..., None]
        )
        winners += [torch.lerp(probs, votes[:, :, 0], w).argmax(1) for w in MIX_WEIGHTS]
    chosen = candidates.gather(1, torch.stack(winners, 1))
    gains = torch.zeros(chosen.shape)
    for row in (chosen != candidates[:, :1]).any(1).nonzero()[:, 0].tolist():
        own, picks = int(candidates[row, 0]), chosen[row].tolist()
        scores = {t: matches(written[row], t, references[row]) for t in {own, *picks}}
        gains[row] = torch.tensor([scores[token] - scores[own] for token in picks])
    return gains


def gain_over_auto(clues: Tensor, amounts: Tensor) -> Tensor:
    """As `GainModel` gives it, where `auto` weighs: its gate knows the chance of a change, and a
    search with less effort finds a little less."""
    chance = (ODDS_SCALE * clues[:, ODDS, None]).sigmoid()
    return _GAIN_OF_A_CHANGE * chance * amounts[..., 0].clamp(min=1e-3) ** _RECALL_POWER


class GainModel(nn.Module):
    """From the clues to a polynomial in k and λ that is 0 at λ = 0."""

    def __init__(self, clues: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(clues, 32),
            nn.SiLU(),
            nn.Linear(32, 32),
            nn.SiLU(),
            nn.Linear(32, 2 * len(_POWERS)),
        )

    def forward(self, clues: Tensor, amounts: Tensor) -> Tensor:
        """[rows, count], for `amounts` (k, λ) of [rows or 1, count, 2]."""
        powers = (amounts[..., 1:] / 0.8) ** _POWERS
        basis = torch.cat([powers, powers * (1 - amounts[..., :1])], -1)
        return 0.1 * (basis * self.layers(clues)[:, None]).sum(2)

    def fit(self, clues: Tensor, gains: Tensor) -> None:
        steps = max(len(clues) // 40, 100)
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
        for _ in range(steps):
            rows = torch.randint(len(clues), (1024,))
            optimiser.zero_grad()
            (100 * (self(clues[rows], _GRID[None]) - gains[rows]).square().mean()).backward()
            optimiser.step()
            schedule.step()


def _count(gram: tuple[int, ...], tokens: Sequence[int]) -> int:
    return sum(
        found == gram for found in zip(*(tokens[i:] for i in range(len(gram))), strict=False)
    )
