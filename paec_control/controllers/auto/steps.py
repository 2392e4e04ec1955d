"""What `auto` would have seen on teacher-forced sentences, and what it should have written."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paec_control.controllers.auto.credit import Credit
from paec_control.controllers.auto.features import FeatureExtractor, Hypotheses, Position
from paec_control.controllers.auto.kernels import SEGMENT, TOKEN
from paec_control.controllers.auto.layout import SIMILARITY, K
from paec_control.controllers.examples import Example, ForcedBatch
from paec_control.store.store import Store
from paec_control.text.vocabulary import Tokenizer

_THIN_SHARES = (1 / 15, 1 / 40, 1 / 100)
_THIN_ENTRIES = 24_000
_RELATED = 0.4


class TrainingSteps(NamedTuple):
    """A row is a target token."""

    gate_features: Tensor
    features: Tensor
    allowed: Tensor
    candidates: Tensor
    """The neighbours' tokens, and the model's own choice."""
    probs: Tensor
    truth: Tensor
    credit: Tensor
    """For each candidate, what it is worth if it is not the truth; see `credit.Credit`."""

    @staticmethod
    def join(parts: Sequence["TrainingSteps"]) -> "TrainingSteps":
        return TrainingSteps(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, rows: Tensor) -> "TrainingSteps":
        return TrainingSteps(*(column[rows] for column in self))

    def as_foreign(self) -> "TrainingSteps":
        """With the model's own choice as the one right answer."""
        return self._replace(truth=self.candidates[:, -1], credit=torch.zeros_like(self.credit))


class _Thinned:
    """A few of the store's segments. To them the memory's own sentences are as far off, and have
    as many unknown words, as foreign text has to the whole."""

    def __init__(self, store: Store, extractor: FeatureExtractor, share: float, seed: int) -> None:
        owners = extractor.entries[:, SEGMENT]
        live = np.setdiff1d(owners, store.segments.tombstones())
        segments = np.random.default_rng(seed).permutation(live)
        share = min(share, _THIN_ENTRIES / len(owners))
        self.segments = segments[: max(round(share * len(segments)), 4)]
        self.counts = extractor.lexicon.counted(self.segments)
        self.extractors = extractor.limited(self.segments), extractor.limited(None)
        self._entries = np.flatnonzero(np.isin(owners, self.segments))
        self._owners, self._keys = owners[self._entries], store.shard.keys(self._entries)
        self._centre = self._keys.mean(0)
        self._keys -= self._centre
        self._halves = self._keys.square().sum(1) / -2

    def candidates(self, queries: Tensor, hidden: np.ndarray) -> np.ndarray:
        scores = torch.addmm(self._halves, queries - self._centre, self._keys.T)
        scores[:, torch.from_numpy(np.isin(self._owners, hidden))] = -torch.inf
        best, places = scores.topk(min(K, scores.shape[1]))
        return np.where(best.isfinite(), self._entries[places.numpy()], -1)


class StepCollector:
    def __init__(self, store: Store, tokenizer: Tokenizer, extractor: FeatureExtractor) -> None:
        self._store, self._extractor, self._random = store, extractor, random.Random(0)
        self._thinned = [_Thinned(store, extractor, s, i) for i, s in enumerate(_THIN_SHARES)]
        self._credit = Credit(tokenizer)

    def in_domain(self, batch: ForcedBatch, bare_share: float = 0) -> list[TrainingSteps]:
        """Against the whole store, but for each example's hidden segments. A `bare_share` of the
        examples is seen without the memory model, as in a lazy store."""
        found = self._store.searcher().candidates(batch.keys.numpy(), K, batch.hidden)
        counts, result = self._extractor.lexicon.counts, []
        for example, rows in _examples(batch):
            is_bare = self._random.random() < bare_share
            extractor = self._extractor.limited(None) if is_bare else self._extractor
            walk = self._walk(extractor, example, batch, rows, found[rows], counts, example.hidden)
            result.append(walk)
        return result

    def out_of_domain(self, batch: ForcedBatch, bare_share: float = 0) -> list[TrainingSteps]:
        """Against a thinned store. Here the model's own choice counts as right: the memory's
        habits would help its own sentences even from afar, but they harm other text."""
        result = []
        for example, rows in _examples(batch):
            thin = self._random.choice(self._thinned)
            extractor = thin.extractors[self._random.random() < bare_share]
            found = thin.candidates(batch.keys[rows].float(), example.hidden)
            hidden = np.intersect1d(example.hidden, thin.segments)
            steps = self._walk(extractor, example, batch, rows, found, thin.counts, hidden)
            if steps.features[:, :, SIMILARITY].max() < _RELATED:
                result.append(steps.as_foreign())
        return result

    def _walk(
        self,
        extractor: FeatureExtractor,
        example: Example,
        batch: ForcedBatch,
        rows: slice,
        found: np.ndarray,
        counts: np.ndarray,
        hidden: np.ndarray,
    ) -> TrainingSteps:
        log_probs = batch.log_probs[rows].float()
        hypothesis = extractor.begin([example.source], counts, hidden)
        keys, scores = batch.keys[rows].float().contiguous().numpy(), log_probs.numpy()
        choices, written = scores.argmax(1), np.array([example.target], np.int64)
        skipping, steps, row = self._random.random(), [], np.zeros(1, np.int64)
        adapted = extractor.adapted(keys)
        for t in range(len(keys)):
            now = slice(t, t + 1)
            position = Position(written[:, :t].copy(), scores[now], choices[now])
            gate_features = extractor.advance(hypothesis, position)
            # In use many steps are skipped, the surer ones most, and leave no mark on the next.
            skipped = t and self._random.random() < skipping * (0.4 + 0.8 * gate_features[0, 0])
            trial = Hypotheses(*(part.copy() for part in hypothesis)) if skipped else hypothesis
            extracted = extractor.extract(
                trial, position, row, keys[now], found[now], adapted[now], [hidden]
            )
            steps.append((gate_features, extracted.features, extracted.allowed, extracted.entries))
        *columns, entries = map(np.concatenate, zip(*steps, strict=True))
        tokens = extractor.entries[entries, TOKEN]
        tokens = np.where(tokens < scores.shape[1], tokens, self._store.manifest.unk)
        candidates = torch.from_numpy(np.column_stack([tokens, choices]))
        gate_inputs, features, allowed = map(torch.from_numpy, columns)
        probs, truth = log_probs.gather(1, candidates).exp(), batch.truth[rows]
        credit = self._credit(example.target, candidates.tolist())
        return TrainingSteps(gate_inputs, features, allowed, candidates, probs, truth, credit)


def _examples(batch: ForcedBatch) -> list[tuple[Example, slice]]:
    ends = np.cumsum([len(example.target) + 1 for example in batch.examples]).tolist()
    return list(zip(batch.examples, map(slice, [0, *ends], ends), strict=False))
