"""Fitting vanilla's constants on the memory itself.

Each sampled segment is teacher-forced and searches the store with itself and its duplicates
hidden, as a new sentence would find it. The constants that give the true tokens the highest
likelihood win.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from paec_control.controllers.base import RetrievalSettings
from paec_control.decoding.batching import length_sorted_batches
from paec_control.decoding.host import Host
from paec_control.store.keying import tokenise
from paec_control.store.neighbours import Neighbours
from paec_control.store.store import Store

SAMPLE_SEGMENTS = 1500
SAMPLE_TOKENS = 16_000
_BATCH_TOKENS = 1024  # each brings a whole distribution with it
_ENOUGH_TOKENS = 500
_KS = (4, 8, 16)
_MIX_WEIGHTS = torch.arange(1, 19) / 20
_TEMPERATURES = [2 ** (step / 2) for step in range(-14, 3)]  # times the typical distance


class Evidence(NamedTuple):
    """One row for each sampled token."""

    model_probs: Tensor
    """[rows]: the model's probability of the true token."""
    neighbours: Neighbours
    correct: Tensor
    """[rows, k]: whether each neighbour holds the true token."""
    key_variance: float


def gather_evidence(store: Store, host: Host) -> Evidence:
    vocabulary = host.tokenizer.target_vocabulary
    sample, total = [], 0
    for number, segment in store.segments.sample(SAMPLE_SEGMENTS):
        if total < SAMPLE_TOKENS and (pair := tokenise(segment, host)):
            sample.append((number, pair.source, vocabulary.ids(pair.target_pieces)))
            total += len(pair.target_pieces) + 1
    probs, truths, found, variances = [], [], [], []
    lengths = [max(len(source), len(target)) + 1 for _, source, target in sample]
    for batch in length_sorted_batches(lengths, max_tokens=_BATCH_TOKENS):
        numbers, sources, targets = zip(*(sample[i] for i in batch), strict=True)
        keys, log_probs = host.teacher_force(sources, targets, score=True)
        assert log_probs is not None
        truth = torch.tensor([token for target in targets for token in (*target, vocabulary.eos)])
        hidden = []
        for number, target in zip(numbers, targets, strict=True):
            hidden += [store.segments.duplicates_of(number)] * (len(target) + 1)
        found.append(store.search(keys, max(_KS), hidden))
        probs.append(log_probs.gather(1, truth[:, None])[:, 0].exp())
        truths.append(truth)
        variances.append(keys.var(0, correction=0).sum())
    neighbours = Neighbours.concatenate(found)
    seen_as = neighbours.tokens.where(neighbours.tokens < len(vocabulary), vocabulary.unk)
    correct = (seen_as == torch.cat(truths)[:, None]) & neighbours.found
    return Evidence(torch.cat(probs), neighbours, correct, float(torch.stack(variances).mean()))


def fit_vanilla(
    evidence: Evidence, fixed: Mapping[str, float]
) -> tuple[RetrievalSettings, dict[str, float]]:
    """The best constants, but for those in `fixed`, and a record of the fit."""
    usable = evidence.neighbours.found[:, 0]
    if usable.sum() < _ENOUGH_TOKENS:
        # Too little to fit on. These lie amid the values fitted on larger memories.
        temperature = float(f"{max(evidence.key_variance, 1e-6) / 12:.3g}")
        defaults: dict = {"k": 8, "mix_weight": 0.3, "temperature": temperature, **fixed}
        return RetrievalSettings(**defaults), {"tokens": 0}

    model_probs = evidence.model_probs[usable].clamp(min=1e-30)
    distances, correct = evidence.neighbours.distances[usable], evidence.correct[usable]
    typical = max(float(distances[:, 0].mean()), 1e-6)
    ks = [int(fixed["k"])] if "k" in fixed else _KS
    temperatures = [float(f"{typical * factor:.3g}") for factor in _TEMPERATURES]
    if "temperature" in fixed:
        temperatures = [fixed["temperature"]]
    weights = torch.tensor([fixed["mix_weight"]]) if "mix_weight" in fixed else _MIX_WEIGHTS
    results = []
    for k, temperature in itertools.product(ks, temperatures):
        votes = (torch.softmax(-distances[:, :k] / temperature, 1) * correct[:, :k]).sum(1)
        mixed = torch.lerp(model_probs, votes, weights[:, None].float())
        loss, best = (-mixed.clamp(min=1e-30).log().mean(1)).min(0)
        results.append((float(loss), k, round(float(weights[best]), 6), temperature))
    best_loss, k, mix_weight, temperature = min(results)
    record = {
        "tokens": len(model_probs),
        "model_loss": round(float(-model_probs.log().mean()), 4),
        "loss": round(best_loss, 4),
    }
    return RetrievalSettings(k, mix_weight, temperature), record
