"""The losses of B.4 and B.6, each as its equation has it."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.controllers.paper.actions import AMOUNTS, INDEX

SOFTMIN_TEMPERATURE = 0.5
CRITICAL_PRESSURE = 0.9
BARRIER_RATE = 0.1
HIGH_PRESSURE = 0.7


def prediction(predicted: Tensor, truth: Tensor, weights: Tensor, log_variances: Tensor) -> Tensor:
    """B.23: Huber's loss for each component, weighted by sample and by learned uncertainty."""
    errors = (weights[:, None] * F.huber_loss(predicted, truth, reduction="none")).mean(0)
    return (errors * (-log_variances).exp() + log_variances).sum()


def sample_weights(energy: Tensor, next_energy: Tensor, pressures: Tensor, extra: float) -> Tensor:
    """w of B.23: `extra` more where V rises, and `extra` more under high pressure."""
    return 1 + extra * (next_energy > energy) + extra * (pressures.amax(1) > HIGH_PRESSURE)


def excess(next_energy: Tensor, energy: Tensor, rate: float) -> Tensor:
    """ΔV of D.9, which the CLF condition wants at or below 0."""
    return next_energy - (1 - rate) * energy


def softmin(excesses: Tensor, temperature: float = SOFTMIN_TEMPERATURE) -> Tensor:
    """B.28, over the candidates in the last dimension."""
    return torch.softmax(-excesses / temperature, -1)


def gumbel(excesses: Tensor, temperature: float) -> Tensor:
    """B.43: a sampled one-hot choice, with the gradient of the soft one."""
    return F.gumbel_softmax(-excesses, temperature, hard=True)


def explored(weights: Tensor, chance: float) -> Tensor:
    """B.45: each row's choice is a uniform one with that chance."""
    rows, count = weights.shape
    uniform = F.one_hot(torch.randint(count, (rows,)), count).to(weights)
    return uniform.where(torch.rand(rows, 1) < chance, weights)


def violations(excesses: Tensor, weights: Tensor) -> Tensor:
    """B.25 for each row. Their mean is the one-step CLF loss."""
    return (weights * excesses).sum(-1).relu()


def cvar(values: Tensor, level: float) -> Tensor:
    """B.30: the mean of the worst 1 − `level` of the positive values."""
    count = math.ceil((1 - level) * int((values > 0).sum()) - 1e-9)
    return values.topk(max(count, 1)).values.mean()


def barrier(pressures: Tensor, next_pressures: Tensor) -> Tensor:
    """B.36, the CBF term."""
    now, then = (CRITICAL_PRESSURE**2 - p.square().sum(-1) for p in (pressures, next_pressures))
    return ((1 - BARRIER_RATE) * now - then).relu().mean()


def switching(choices: Tensor, previous: Tensor) -> Tensor:
    """B.37, the ADT term: how often the one-hot choice changes."""
    return (1 - (choices * previous).sum(-1)).mean()


def choice_entropy(choices: Tensor) -> Tensor:
    """B.33, of one-hot choices [any, candidates]."""
    shares = choices.mean(0)
    return -(shares * (shares + 1e-9).log()).sum()


def hard_choice(weights: Tensor, differentiable: bool) -> Tensor:
    """The heaviest candidate as one-hot. As the paper writes them, the ADT and entropy terms count
    these and so have no gradient; `differentiable` lends them that of the weights."""
    chosen = F.one_hot(weights.argmax(-1), weights.shape[-1]).to(weights)
    return chosen + weights - weights.detach() if differentiable else chosen


def cox(log_risks: Tensor, times: Tensor, failed: Tensor) -> Tensor:
    """B.35: the negative partial log-likelihood of the failures."""
    at_risk = times[None, :] >= times[:, None]
    totals = log_risks.expand_as(at_risk).masked_fill(~at_risk, -math.inf).logsumexp(1)
    return ((totals - log_risks) * failed).sum() / failed.sum().clamp(min=1)


def jacobian_norms(
    function: Callable[[Tensor], Tensor], inputs: Tensor, differentiable: bool = False
) -> Tensor:
    """B.40 for each row: the largest singular value of the Jacobian. Rows must not interact."""
    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        rows = [
            torch.autograd.grad(total, inputs, retain_graph=True, create_graph=differentiable)[0]
            for total in function(inputs).sum(0)
        ]
        return torch.linalg.svdvals(torch.stack(rows, 1))[:, 0]


def distillation(logits: Tensor, amounts: Tensor, teacher: Tensor, masked: bool) -> Tensor:
    """B.47 if `masked`. Otherwise skipping is a fourth class, and has no k or λ to learn."""
    first = int(masked)
    choice = F.cross_entropy(logits[:, first:], teacher[:, INDEX][:, first:].argmax(1))
    searching = 1 - teacher[:, 0]
    errors = (amounts - teacher[:, AMOUNTS]).square().mean(1)
    regression = (errors * searching).sum() / searching.sum().clamp(min=1)
    return choice + regression * (1 if masked else 10)
