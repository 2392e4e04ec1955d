"""What the last searches found. The paper's state says nothing of the neighbours, so these go
beside it, among the auxiliary inputs of Definition B.2."""

import torch
from torch import Tensor

from paec_control.store.neighbours import Neighbours

FINDINGS = 3
"""Of one search: how far the nearest neighbour was, how united the neighbours were, and how much
of their vote the model agreed with."""
REMEMBERED = 2 * FINDINGS + 2
"""The last findings, their running sum, its weight, and whether the last step searched."""
CLUES = REMEMBERED + 4
MORE_CLUES = 3
"""With `over_auto` or `risk_energy`, these follow the remembered ones: the log-odds that a search
changes the token, and the mean and the lowest log-probability of the best tokens so far."""
ODDS = REMEMBERED
ODDS_SCALE = 4
_FADING = 0.9


def remember(
    memory: Tensor, neighbours: Neighbours, probs: Tensor, same: Tensor, temperature: float
) -> Tensor:
    """`memory` [rows, REMEMBERED] after a search. For `probs` and `same`, see `mixed_entropy`."""
    weights = neighbours.softmax(temperature)
    distance = (neighbours.distances[:, 0] / temperature + 0.05).log_()
    unity = (same @ weights[:, :, None]).amax((1, 2))
    findings = torch.stack([distance, unity, (weights * probs).sum(1)], 1)
    ones = torch.ones(len(memory), 1)
    sums = _FADING * memory[:, FINDINGS:-1] + torch.cat([findings, ones], 1)
    return torch.cat([findings, sums, ones], 1).where(neighbours.found[:, :1], memory)


def clues(memory: Tensor, surprisal: Tensor, best: Tensor, cues: Tensor) -> Tensor:
    """[rows, CLUES], given the model's present surprisal and its best log-probabilities."""
    weight = memory[:, -2:-1]
    means = memory[:, FINDINGS:-2] / weight.clamp(min=1)
    now = [5 * surprisal[:, None], best[:, :2].exp(), cues[:, :1]]
    return torch.cat([memory[:, :FINDINGS], means, weight / 5, memory[:, -1:], *now], 1)


def with_more(clues: Tensor, odds: Tensor, sureness: Tensor, position: int) -> Tensor:
    """`sureness` is [rows, 2]: the sum and the least of the log-probabilities so far."""
    more = torch.stack([odds / ODDS_SCALE, sureness[:, 0] / max(position, 1), sureness[:, 1]], 1)
    return torch.cat([clues[:, :REMEMBERED], more, clues[:, REMEMBERED:]], 1)
