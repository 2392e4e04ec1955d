"""Blending the model's distribution with the neighbours' votes."""

import math

import torch
from torch import Tensor

# No token of the model loses all its probability, not even at λ = 1: fairseq's search fails on
# too few finite scores, or on a forced token that has none.
_SLIVER = 1e-6


def mix(log_probs: Tensor, tokens: Tensor, shares: Tensor, unk: int, extra_pieces: int) -> Tensor:
    """Give each neighbour's token its share of the probability, and the model the rest.

    Tokens beyond the vocabulary are the store's extra pieces. The model knows them all as
    `<unk>`, so where a neighbour holds one, they divide the model's probability of `<unk>`.

    Args:
        log_probs: [rows, vocabulary].
        tokens: [rows, k], the neighbours' tokens.
        shares: [rows, k], not negative, summing to at most 1 in each row.

    Returns:
        Log-probabilities [rows, vocabulary + extra_pieces].
    """
    size = log_probs.shape[1]
    mixed = log_probs.new_empty(len(log_probs), size + extra_pieces)
    kept = torch.log1p(-shares.sum(1, keepdim=True).clamp(max=1 - _SLIVER))
    torch.add(log_probs, kept, out=mixed[:, :size])
    mixed[:, size:] = -math.inf
    if extra_pieces and (extra := tokens >= size).any():
        extra_shares = shares * extra
        total = extra_shares.sum(1, keepdim=True)
        shares = shares + mixed[:, unk, None].exp() * (extra_shares / total.where(total > 0, 1))
        mixed[:, unk] += (total[:, 0] > 0) * math.log(_SLIVER)
    # Neighbours with the same token get the same total, so it is safe to write it twice.
    votes = ((tokens[:, :, None] == tokens[:, None, :]) * shares[:, None, :]).sum(2)
    return mixed.scatter_(1, tokens, torch.logaddexp(mixed.gather(1, tokens), votes.log()))


def widen(log_probs: Tensor, extra_pieces: int) -> Tensor:
    """A copy with a column of probability 0 for each extra piece."""
    return torch.cat([log_probs, log_probs.new_full((len(log_probs), extra_pieces), -math.inf)], 1)
