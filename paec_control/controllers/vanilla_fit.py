"""Fitting vanilla's constants on the memory itself.

Each sampled segment is teacher-forced and searches the store with itself and its duplicates
hidden, as a new sentence would find it. The constants that most often put the true token first win.
Likelihood is the usual aim, but it favours a λ too low to change what a search picks.
"""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from paec_control.controllers.examples import Example, teacher_forced
from paec_control.decoding.controller import RetrievalSettings
from paec_control.models.host import Host
from paec_control.store.store import Store

SAMPLE_SEGMENTS = 1500
SAMPLE_TOKENS = 16_000
ENOUGH_TOKENS = 500
_KS = (8, 16)
_MAX_K = 64  # the fit's memory grows with its square, and further neighbours hardly count
_MIX_WEIGHTS = [step / 20 for step in range(6, 17)]  # below 0.3 a memory hardly changes a word
_TEMPERATURES = [2 ** (step / 2) for step in range(-10, 3)]  # times the typical distance
_SHARPNESS = 8  # probabilities to this power, renormalised, are a smooth "comes first"


class Evidence(NamedTuple):
    """One row for each sampled token. Only a candidate can come first after mixing."""

    distances: Tensor
    """[rows, k], of the neighbours."""
    candidates: Tensor
    """[rows, k + 1]: the neighbours' tokens, and the model's own choice."""
    model_probs: Tensor
    """[rows, k + 1], of the candidates."""
    truth: Tensor
    """[rows]"""
    key_variance: float


def gather_evidence(store: Store, host: Host, examples: Sequence[Example], k: int = 0) -> Evidence:
    """`k` is the one that the user fixed, if any."""
    vocabulary, k = host.tokenizer.target_vocabulary, min(k or max(_KS), _MAX_K)
    columns, variances = [], []
    for _, keys, log_probs, truth, hidden in teacher_forced(host, examples):
        neighbours = store.search(keys, k, hidden)
        seen_as = neighbours.tokens.where(neighbours.tokens < len(vocabulary), vocabulary.unk)
        candidates = torch.cat([seen_as, log_probs.argmax(1, keepdim=True)], 1)
        probs = log_probs.gather(1, candidates).exp()
        columns.append((neighbours.distances, candidates, probs, truth))
        variances.append(float(keys.var(0, correction=0).sum()))
    if not columns:  # every sampled segment was too long
        nothing = torch.empty(0, k)
        return Evidence(nothing, nothing, nothing, nothing, key_variance=1.0)
    distances, candidates, probs, truth = map(torch.cat, zip(*columns, strict=True))
    return Evidence(distances, candidates, probs, truth, statistics.mean(variances))


def defaults(temperature: float, fixed: Mapping[str, float]) -> RetrievalSettings:
    """For too little text to fit on. They lie amid the values fitted on larger memories."""
    constants: dict = {"k": 8, "mix_weight": 0.45, "temperature": _rounded(temperature), **fixed}
    return RetrievalSettings(**constants)


def fit_vanilla(
    evidence: Evidence, fixed: Mapping[str, float]
) -> tuple[RetrievalSettings, dict[str, float]]:
    """The best constants, but for those in `fixed`, and a record of the fit."""
    usable = evidence.distances[:, 0].isfinite()
    if usable.sum() < ENOUGH_TOKENS:
        return defaults(max(evidence.key_variance, 1e-6) / 10, fixed), {"tokens": 0}

    distances, candidates, model_probs, truth = (column[usable] for column in evidence[:4])
    same = candidates[:, :, None] == candidates[:, None, :]
    repeats, correct = same.sum(2), candidates == truth[:, None]
    holds = same[:, :, :-1].float()

    def accuracy(probs: Tensor) -> float:
        sharp = (probs / probs.amax(1, keepdim=True)).clamp_(min=1e-3) ** _SHARPNESS / repeats
        return float(((sharp * correct).sum(1) / sharp.sum(1)).mean())

    typical = max(float(distances[:, 0].mean()), 1e-6)
    grid: dict[str, Any] = {
        "k": _KS,
        "temperature": [_rounded(typical * factor) for factor in _TEMPERATURES],
        "mix_weight": _MIX_WEIGHTS,
        **{name: [value] for name, value in fixed.items()},
    }
    scores = {}
    for k, temperature in itertools.product(grid["k"], grid["temperature"]):
        weights = torch.softmax(-distances[:, :k] / temperature, 1)
        votes = (holds[:, :, :k] * weights[:, None]).sum(2)
        for weight in grid["mix_weight"]:
            mixed = torch.lerp(model_probs, votes, weight)
            scores[RetrievalSettings(k, weight, temperature)] = accuracy(mixed)
    best = max(scores, key=scores.__getitem__)
    alone, helped = round(accuracy(model_probs), 4), round(scores[best], 4)
    return best, {"tokens": len(truth), "model_accuracy": alone, "accuracy": helped}


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
