"""Fitting `auto` on the memory itself, and on a dev set if there is one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.controllers.lessons import (
    Lesson,
    first_tokens,
    lesson_of,
    lessons_from,
    teacher_forced,
)
from paec_control.controllers.objective import first_place_loss, minimise, mixed_probs
from paec_control.decoding.host import Host
from paec_control.errors import PaecError
from paec_control.formats.segment import Segment
from paec_control.progress import progress_bar
from paec_control.store.store import Store
from paec_control.weighing.examiner import Examiner
from paec_control.weighing.examples import Examples, Rehearsal
from paec_control.weighing.networks import Networks
from paec_control.weighing.rewording import reworded_examples
from paec_control.weighing.variants import variants_of

MEMORY_TOKENS, VARIANT_TOKENS, DEV_TOKENS = 48_000, 6000, 64_000
_FEWEST_TOKENS = 5000
_MOST_LESSONS = 8000
_FOREIGN_SHARE = 0.5
_NOTHING = np.empty(0, np.int64)


def fit_auto(
    store: Store, host: Host, dev: Sequence[Segment] | None = None
) -> tuple[Networks, dict[str, Any]]:
    """The networks and a record of the fit. Too few tokens leave them at their safe settings."""
    keys = store.shard.keys(store.shard.sample_rows(4000))
    networks = Networks(unit=max(float(keys.var(0, correction=0).sum()), 1e-6) / 10)
    lessons = first_tokens(lessons_from(store, host, None, _MOST_LESSONS), MEMORY_TOKENS)
    if dev is not None:
        extra = first_tokens(lessons_from(store, host, dev, _MOST_LESSONS), DEV_TOKENS)
        if not extra:
            raise PaecError("the dev set has no usable sentence pair")
        lessons += extra
    examiner = Examiner(store, host.tokenizer, float(networks.unit))
    if sum(len(lesson.target) + 1 for lesson in lessons) < _FEWEST_TOKENS:
        return networks, {"tokens": 0}
    rehearsal = Rehearsal(store, examiner)
    familiar, others = gather_examples(store, host, rehearsal, lessons)
    examples = Examples.join([familiar, others])
    turning = reworded_examples(store, host, rehearsal, len(examples.truth))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        train(networks, Examples.join([examples, *turning]))
    own, chosen = familiar.candidates[:, -1], choices(networks, familiar)
    return networks, {
        "tokens": len(own),
        "model_accuracy": round(float((own == familiar.truth).float().mean()), 4),
        "accuracy": round(float((chosen == familiar.truth).float().mean()), 4),
    }


def gather_examples(
    store: Store, host: Host, rehearsal: Rehearsal, lessons: Sequence[Lesson]
) -> tuple[Examples, Examples]:
    """The lessons as they are; and as foreign text, together with near copies of the memory."""
    copies = _near_copies(store, host, len(lessons))
    familiar, others = [], []
    with progress_bar("Fitting auto", len(lessons) + len(copies), "sentences") as bar:
        for number, batch in enumerate(teacher_forced(host, lessons)):
            familiar += rehearsal.familiar(batch)
            if int(number * _FOREIGN_SHARE) != int((number + 1) * _FOREIGN_SHARE):
                others += rehearsal.foreign(batch)
            bar.update(len(batch.lessons))
        for batch in teacher_forced(host, copies):
            others += rehearsal.familiar(batch)
            bar.update(len(batch.lessons))
    return Examples.join(familiar), Examples.join(others)


def _near_copies(store: Store, host: Host, lessons: int) -> list[Lesson]:
    """With nothing hidden: segments with one value changed, and a few as they are."""
    segments = [segment for _, segment in store.segments.sample(lessons)]
    plain = [segment for segment in segments if segment.source_pieces is None]
    tokens = min(VARIANT_TOKENS, store.manifest.entries // 8)

    def lessons_of(pairs: Sequence[Segment], most: int) -> list[Lesson]:
        return first_tokens(filter(None, (lesson_of(p, host, _NOTHING) for p in pairs)), most)

    changed = [variant.segment for variant in variants_of(plain)]
    return lessons_of(changed, tokens) + lessons_of(segments[::-1], tokens // 4)


def train(networks: Networks, examples: Examples) -> None:
    def weigher_loss(rows: Tensor) -> Tensor:
        batch = examples.take(rows)
        shares = networks.weigher(batch.features, batch.allowed)
        return first_place_loss(shares, batch.candidates, batch.probs, batch.truth)

    minimise(weigher_loss, networks.weigher, len(examples.truth))
    changed = (choices(networks, examples) != examples.candidates[:, -1]).float()

    def gate_loss(rows: Tensor) -> Tensor:
        odds = networks.gate(examples.gate_features[rows])[:, 0]
        return F.binary_cross_entropy_with_logits(odds, changed[rows])

    minimise(gate_loss, networks.gate, len(changed))


@torch.no_grad()
def choices(networks: Networks, examples: Examples) -> Tensor:
    """The token that comes first after mixing."""
    chosen = []
    for rows in torch.arange(len(examples.truth)).split(4096):
        batch = examples.take(rows)
        shares = networks.weigher(batch.features, batch.allowed)
        best = mixed_probs(shares, batch.candidates, batch.probs).argmax(1, keepdim=True)
        chosen.append(batch.candidates.gather(1, best)[:, 0])
    return torch.cat(chosen)
