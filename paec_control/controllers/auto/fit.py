"""Fitting `auto`: the shipped weights, tuned on the memory's fold and on a dev set, if any."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.controllers.auto.features import FeatureExtractor
from paec_control.controllers.auto.lexicon import lexicon_of
from paec_control.controllers.auto.memory_model import MemoryModel, fold_size, has_memory_model
from paec_control.controllers.auto.networks import Networks, unit_of_shard
from paec_control.controllers.auto.steps import StepCollector, TrainingSteps
from paec_control.controllers.auto.value_augmentation import variants_of
from paec_control.controllers.auto.word_augmentation import augmented_steps
from paec_control.controllers.examples import (
    Example,
    example_of,
    examples_from,
    first_tokens,
    teacher_forced,
)
from paec_control.controllers.objective import first_place_loss, minimise, mixed_probs
from paec_control.errors import PaecError
from paec_control.models.host import Host
from paec_control.progress import progress_bar
from paec_control.store.store import Store
from paec_control.types import Segment

DEV_TOKENS, _MOST_EXAMPLES, _FEWEST_TOKENS = 64_000, 8000, 1500
_VARIANT_SHARE, _REWORDED_SHARE = 1 / 6, 1 / 3  # of the other examples' tokens
OWN_CREDIT = 0.2
"""For the model's own choice: where nobody is right, it at least translates this source."""
_TUNING_RATE, _TUNING_EPOCHS = 1e-3, 4
_NOTHING = np.empty(0, np.int64)


def fit_auto(
    store: Store, host: Host, dev: Sequence[Segment] | None = None
) -> tuple[Networks, dict[str, Any]]:
    """The networks and a record of the fit. With too few tokens they are the shipped ones, or for
    a memory of a few sentences, the safe rule."""
    examples = []
    if dev is not None:
        examples = first_tokens(examples_from(store, host, dev, _MOST_EXAMPLES), DEV_TOKENS)
        if not examples:
            raise PaecError("the dev set has no usable sentence pair")
    if has_memory_model(store):
        MemoryModel(store, lexicon_of(store, host.tokenizer), refit=True)
        examples += examples_from(store, host, None, fold_size(store))
    unit = unit_of_shard(store.shard)
    collector = collector_for(store, host, unit)
    if _tokens(examples) < _FEWEST_TOKENS:
        is_tiny = len(store.shard) < _FEWEST_TOKENS
        return Networks(unit) if is_tiny else Networks.shipped(unit), {"tokens": 0}
    in_domain, others = gather_steps(store, host, collector, examples)
    networks = Networks.shipped(unit)
    own, shipped = in_domain.candidates[:, -1], choices(networks, in_domain)
    train(networks, TrainingSteps.join([in_domain, others]), _TUNING_RATE, _TUNING_EPOCHS)
    chosen = {"model_": own, "shipped_": shipped, "": choices(networks, in_domain)}
    return networks, {"tokens": len(own)} | {
        f"{name}accuracy": round(float((tokens == in_domain.truth).float().mean()), 4)
        for name, tokens in chosen.items()
    }


def collector_for(store: Store, host: Host, unit: float) -> StepCollector:
    extractor = FeatureExtractor(store, host.tokenizer, unit, with_model=True)
    return StepCollector(store, host.tokenizer, extractor)


def gather_steps(
    store: Store,
    host: Host,
    collector: StepCollector,
    examples: Sequence[Example],
    bare_share: float = 0,
) -> tuple[TrainingSteps, TrainingSteps]:
    """The examples as they are; and half of them as foreign text, together with changed copies of
    the memory's segments. For `bare_share`, see `StepCollector.in_domain`."""
    tokens = _tokens(examples)
    copies = _fuzzy_matches(store, host, int(_VARIANT_SHARE * tokens))
    in_domain, others = [], []
    with progress_bar("Fitting auto", len(examples) + len(copies), "sentences") as bar:
        for number, batch in enumerate(teacher_forced(host, examples)):
            in_domain += collector.in_domain(batch, bare_share)
            if number % 2:
                others += collector.out_of_domain(batch, bare_share)
            bar.update(len(batch.examples))
        for batch in teacher_forced(host, copies):
            others += collector.in_domain(batch, bare_share)
            bar.update(len(batch.examples))
    steps = sum(len(each.truth) for each in (*in_domain, *others))
    reworded = int(_REWORDED_SHARE * tokens)
    others += augmented_steps(store, host, collector, reworded, steps, bare_share)
    return TrainingSteps.join(in_domain), TrainingSteps.join(others or [in_domain[0]])


def _tokens(examples: Sequence[Example]) -> int:
    return sum(len(example.target) + 1 for example in examples)


def _fuzzy_matches(store: Store, host: Host, tokens: int) -> list[Example]:
    """With nothing hidden: segments with one value changed, and a few as they are."""
    segments = [segment for _, segment in store.segments.sample(tokens)]
    plain = [segment for segment in segments if segment.source_pieces is None]

    def examples_of(pairs: Sequence[Segment], most: int) -> list[Example]:
        return first_tokens(filter(None, (example_of(p, host, _NOTHING) for p in pairs)), most)

    changed = [variant.segment for variant in variants_of(plain)]
    return examples_of(changed, tokens) + examples_of(segments[::-1], tokens // 4)


@torch.enable_grad()
def train(networks: Networks, steps: TrainingSteps, rate: float, epochs: int) -> None:
    credit = steps.credit + OWN_CREDIT * (steps.candidates == steps.candidates[:, -1:])

    def weigher_loss(rows: Tensor) -> Tensor:
        batch = steps.take(rows)
        shares = networks.weigher(batch.features, batch.allowed)
        return first_place_loss(shares, batch.candidates, batch.probs, batch.truth, credit[rows])

    def gate_loss(rows: Tensor) -> Tensor:
        odds = networks.gate(steps.gate_features[rows])[:, 0]
        return F.binary_cross_entropy_with_logits(odds, changed[rows])

    with torch.random.fork_rng():
        torch.manual_seed(0)
        minimise(weigher_loss, networks.weigher, len(credit), rate, epochs)
        changed = (choices(networks, steps) != steps.candidates[:, -1]).float()
        minimise(gate_loss, networks.gate, len(changed), rate, epochs)


@torch.no_grad()
def choices(networks: Networks, steps: TrainingSteps) -> Tensor:
    """The token that comes first after mixing."""
    chosen = []
    for rows in torch.arange(len(steps.truth)).split(4096):
        batch = steps.take(rows)
        shares = networks.weigher(batch.features, batch.allowed)
        best = mixed_probs(shares, batch.candidates, batch.probs).argmax(1, keepdim=True)
        chosen.append(batch.candidates.gather(1, best)[:, 0])
    return torch.cat(chosen)
