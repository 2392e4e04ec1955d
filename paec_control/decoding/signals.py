"""The sensors that need nothing but the decoder's own tensors. A row is a hypothesis."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

REPETITION_WINDOW = 20
_RIVALS = 10
_BLOCK = 128


def entropy(log_probs: Tensor) -> Tensor:
    """In nats. Divided by the log of the vocabulary's size, it is the surprisal (A.4)."""
    return -log_probs.exp().mul_(log_probs).nansum(1)


def mixed_entropy(own: Tensor, probs: Tensor, same: Tensor, shares: Tensor) -> Tensor:
    """The entropy after mixing, from the model's `own` and the neighbours alone.

    Args:
        probs: [rows, k], the model's probability of each neighbour's token.
        same: [rows, k, k], 1 where two neighbours hold the same token.
    """
    kept = (1 - shares.sum(1)).clamp_(min=0)
    before = probs * kept[:, None]
    after = before + (same @ shares[:, :, None])[:, :, 0]
    change = (torch.special.entr(after) - torch.special.entr(before)) / same.sum(2)
    return kept * own + torch.special.entr(kept) + change.sum(1)


def repetition(tokens: Tensor, embeddings: Tensor) -> Tensor:
    """The mean cosine between the embeddings of the last tokens (A.5), from their sum's length."""
    count = min(tokens.shape[1], REPETITION_WINDOW)
    if count < 2:
        return torch.zeros(len(tokens))
    recent = tokens[:, -count:].to(embeddings.device)
    total = F.normalize(F.embedding(recent, embeddings).float(), dim=2).sum(1)
    return ((total.square().sum(1) - count) / (count * (count - 1))).clamp_(0, 1)


def best_scores(log_probs: Tensor) -> Tensor:
    """The ten highest of each row. They lie in the ten best blocks, which are quicker to find."""
    rows, size = log_probs.shape
    whole = size // _BLOCK * _BLOCK
    if whole > _RIVALS * _BLOCK:
        blocks = log_probs[:, :whole].view(rows, -1, _BLOCK)
        best = blocks.amax(2).topk(_RIVALS, sorted=False).indices
        chosen = blocks[torch.arange(rows)[:, None], best].view(rows, -1)
        log_probs = torch.cat([chosen, log_probs[:, whole:]], 1)
    return log_probs.topk(min(_RIVALS, size)).values


def confidence(best: Tensor) -> Tensor:
    """c of Definition A.7: the lead of the best score over the mean of its rivals."""
    return torch.sigmoid((best[:, 0] - best[:, 1:].mean(1)) / 2)


def volatility(moments: Tensor, count: int) -> Tensor:
    """The deviation of `count` confidences, given their sum and sum of squares as [rows, 2]."""
    mean, square = (moments / count).unbind(1)
    return ((square - mean.square()).clamp_(min=0) + 1e-6).sqrt_()


def consistency(directions: Tensor, context: Tensor) -> Tensor:
    """How well the query, at unit length, agrees with the attended source."""
    width = min(directions.shape[1], context.shape[1])  # an encoder may be wider than its decoder
    return 0.5 + 0.5 * (directions[:, :width] * F.normalize(context[:, :width], dim=1)).sum(1)


def stability(directions: Tensor, earlier: Tensor, count: int) -> Tensor:
    """How well it agrees with the `count` earlier queries, whose unit vectors sum to `earlier`."""
    if not count:
        return torch.zeros(len(directions))
    return 0.5 + (directions * earlier).sum(1) * (0.5 / count)


def surprisal(nats: Tensor, vocabulary_size: int) -> Tensor:
    return nats / math.log(vocabulary_size)
