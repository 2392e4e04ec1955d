"""Fitting `auto` on the memory itself, and on a dev set if there is one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.controllers.auto.features import FeatureExtractor
from paec_control.controllers.auto.networks import Networks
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

MEMORY_TOKENS, VARIANT_TOKENS, DEV_TOKENS = 48_000, 6000, 64_000
_FEWEST_TOKENS = 5000
_MOST_EXAMPLES = 8000
_OUT_OF_DOMAIN_SHARE = 0.5
_NOTHING = np.empty(0, np.int64)


def fit_auto(
    store: Store, host: Host, dev: Sequence[Segment] | None = None
) -> tuple[Networks, dict[str, Any]]:
    """The networks and a record of the fit. Too few tokens leave them at their safe settings."""
    keys = store.shard.keys(store.shard.sample_rows(4000))
    networks = Networks(unit=max(float(keys.var(0, correction=0).sum()), 1e-6) / 10)
    examples = first_tokens(examples_from(store, host, None, _MOST_EXAMPLES), MEMORY_TOKENS)
    if dev is not None:
        extra = first_tokens(examples_from(store, host, dev, _MOST_EXAMPLES), DEV_TOKENS)
        if not extra:
            raise PaecError("the dev set has no usable sentence pair")
        examples += extra
    extractor = FeatureExtractor(store, host.tokenizer, float(networks.unit))
    if sum(len(example.target) + 1 for example in examples) < _FEWEST_TOKENS:
        return networks, {"tokens": 0}
    collector = StepCollector(store, extractor)
    in_domain, others = gather_steps(store, host, collector, examples)
    steps = TrainingSteps.join([in_domain, others])
    turning = augmented_steps(store, host, collector, len(steps.truth))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        train(networks, TrainingSteps.join([steps, *turning]))
    own, chosen = in_domain.candidates[:, -1], choices(networks, in_domain)
    return networks, {
        "tokens": len(own),
        "model_accuracy": round(float((own == in_domain.truth).float().mean()), 4),
        "accuracy": round(float((chosen == in_domain.truth).float().mean()), 4),
    }


def gather_steps(
    store: Store, host: Host, collector: StepCollector, examples: Sequence[Example]
) -> tuple[TrainingSteps, TrainingSteps]:
    """The examples as they are; and as foreign text, together with fuzzy matches of the memory."""
    copies = _fuzzy_matches(store, host, len(examples))
    in_domain, others = [], []
    with progress_bar("Fitting auto", len(examples) + len(copies), "sentences") as bar:
        for number, batch in enumerate(teacher_forced(host, examples)):
            in_domain += collector.in_domain(batch)
            if int(number * _OUT_OF_DOMAIN_SHARE) != int((number + 1) * _OUT_OF_DOMAIN_SHARE):
                others += collector.out_of_domain(batch)
            bar.update(len(batch.examples))
        for batch in teacher_forced(host, copies):
            others += collector.in_domain(batch)
            bar.update(len(batch.examples))
    return TrainingSteps.join(in_domain), TrainingSteps.join(others)


def _fuzzy_matches(store: Store, host: Host, examples: int) -> list[Example]:
    """With nothing hidden: segments with one value changed, and a few as they are."""
    segments = [segment for _, segment in store.segments.sample(examples)]
    plain = [segment for segment in segments if segment.source_pieces is None]
    tokens = min(VARIANT_TOKENS, store.manifest.entries // 8)

    def examples_of(pairs: Sequence[Segment], most: int) -> list[Example]:
        return first_tokens(filter(None, (example_of(p, host, _NOTHING) for p in pairs)), most)

    changed = [variant.segment for variant in variants_of(plain)]
    return examples_of(changed, tokens) + examples_of(segments[::-1], tokens // 4)


def train(networks: Networks, steps: TrainingSteps) -> None:
    def weigher_loss(rows: Tensor) -> Tensor:
        batch = steps.take(rows)
        shares = networks.weigher(batch.features, batch.allowed)
        return first_place_loss(shares, batch.candidates, batch.probs, batch.truth)

    minimise(weigher_loss, networks.weigher, len(steps.truth))
    changed = (choices(networks, steps) != steps.candidates[:, -1]).float()

    def gate_loss(rows: Tensor) -> Tensor:
        odds = networks.gate(steps.gate_features[rows])[:, 0]
        return F.binary_cross_entropy_with_logits(odds, changed[rows])

    minimise(gate_loss, networks.gate, len(changed))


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
