"""`auto`: searches where that may change the token, and weighs each neighbour on its evidence."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from paec_control.controllers.auto.layout import SENTENCE, SIMILARITY, K
from paec_control.controllers.auto.networks import Networks, arrays_of
from paec_control.controllers.auto.word_completion import WordCompleter
from paec_control.controllers.trained import TrainedController
from paec_control.decoding.controller import Decision, Observation, RetrievalSettings
from paec_control.models.host import PADDING, ModelView
from paec_control.store.neighbours import Neighbours
from paec_control.store.searcher import Hidden
from paec_control.store.store import Store
from paec_control.store.tensor_files import Saved

# From each pressure on: the chance of a change that is worth a search, and the share of the
# index's usual effort. With none, only the continuations are looked at.
_STEPS_DOWN = ((0.0, 0.015, 1.0), (0.6, 0.06, 0.5), (0.72, 0.15, 0.25), (0.82, 0.15, 0.0))
_FUZZY_MATCH = 0.6  # the similarity of two sources
_CONTINUATIONS = "continuations", "similarities"
_CERTAIN = 4.0
Search = tuple[str | None, float]
"""An index, and the share of its usual effort."""


class Auto(TrainedController):
    trained_as = "auto"
    repairs_fuzzy_matches = True
    continuous_batching = True
    _drafter: Any = None

    def __init__(self, settings: RetrievalSettings, networks: Networks) -> None:
        super().__init__(settings)
        self._networks = networks
        self._gate, self._weigher = arrays_of(networks.gate), arrays_of(networks.weigher)

    @classmethod
    def from_saved(cls, settings: RetrievalSettings, saved: Saved) -> Self:
        return cls(settings, Networks.of(saved.tensors))

    def attach_store(self, store: Store, model: ModelView) -> None:
        from paec_control.controllers.auto import (  # Numba is slow to load
            features,
            kernels,
            speculation,
        )

        super().attach_store(store, model)
        self._store, self._kernels = store, kernels
        self._hypotheses, self._position = features.Hypotheses, features.Position
        self._extractor = features.FeatureExtractor(
            store, model.tokenizer, float(self._networks.unit), self._networks.weigher.reads_model
        )
        vocabulary = model.tokenizer.target_vocabulary
        self._drafter = self._drafter or speculation.Drafter(vocabulary.eos)  # it keeps its record
        self._drafter.entries, self._tokenizer = self._extractor.entries, model.tokenizer
        self._words = None
        if not self._networks.weigher.is_fitted:
            self._words = WordCompleter(model.tokenizer, store.extra_pieces)

        # An idle step loads the kernels and the index, which a budget would take for slow decoding.
        state, tokens = self.start([[]]), torch.zeros(1, 1, dtype=torch.long)
        keys, log_probs = torch.zeros(1, store.manifest.key_width), torch.zeros(1, len(vocabulary))
        idle = Observation(tokens, keys, log_probs, tokens[0], state)
        self.decide(idle)
        self.search_and_weigh(idle, [0], None)
        kernels.follow(
            self._extractor.entries,
            *(state[name].numpy()[0] for name in _CONTINUATIONS),
            tokens[0].numpy(),
        )
        if len(store.shard):
            kernels.run_length(self._extractor.entries, 0, tokens[0].numpy())

    def start(self, sources: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        self._nearest: dict[int, tuple[float, int]] = {}
        self._copies: dict[int, list[int]] = {}
        return self.join(sources, range(len(sources)))

    def join(self, sources: Sequence[Sequence[int]], numbers: Sequence[int]) -> dict[str, Tensor]:
        hypotheses = self._extractor.begin(sources, sentences=numbers)
        pieces, target = self._tokenizer.source_vocabulary.pieces, self._tokenizer.target_vocabulary
        for number, source in zip(numbers, sources, strict=True):
            self._nearest.pop(number, None)
            self._copies[number] = target.ids(pieces[token] for token in source)
        return {name: torch.from_numpy(array) for name, array in hypotheses._asdict().items()}

    def decide(self, observation: Observation) -> Decision:
        pressure = max(observation.pressure)
        _, least, self._effort = next(step for step in _STEPS_DOWN[::-1] if pressure >= step[0])
        wanted = self.odds_of_change(observation) > math.log(least / (1 - least))
        if not self._effort:
            wanted &= observation.state["continuations"].numpy()[:, 0] >= 0
        return Decision(torch.from_numpy(wanted * K))

    def odds_of_change(self, observation: Observation) -> np.ndarray:
        """Once at every step: for each row, the log-odds that a search would change its token."""
        state = (observation.state[name].numpy() for name in self._hypotheses._fields)
        hypotheses = self._hypotheses(*state)
        written = np.ascontiguousarray(observation.tokens.cpu().numpy())
        log_probs = np.ascontiguousarray(observation.log_probs.float().cpu().numpy())
        position = self._position(written, log_probs, log_probs.argmax(1))
        odds = self._kernels.gate(self._extractor.advance(hypotheses, position), *self._gate)
        if self._words:
            self._words.advance(hypotheses.carried, written, position.choices)
        self._now = hypotheses, position
        # The first search tells how near the memory is, and only it knows what an <unk> stands for.
        is_first = (written[:, -1:] == PADDING).all(1)
        odds[(position.choices == self._store.manifest.unk) | is_first] = _CERTAIN
        return odds

    def search_and_weigh(
        self, observation: Observation, rows: list[int], hidden: Hidden
    ) -> tuple[Neighbours, Tensor]:
        searches = [(self.settings.index, self._effort)] * len(rows)
        return self.weighed(observation, rows, hidden, searches)

    def weighed(
        self, observation: Observation, rows: list[int], hidden: Hidden, searches: Sequence[Search]
    ) -> tuple[Neighbours, Tensor]:
        """`search_and_weigh`, with the search of each of `rows` given."""
        (hypotheses, position), chosen = self._now, np.array(rows)
        queries = observation.keys.cpu().numpy()[chosen]
        candidates = self._candidates(queries, hidden, searches)
        extracted = self._extractor.extract(
            hypotheses, position, chosen, queries, candidates, hidden=hidden
        )
        shape = len(observation.keys), K
        shares, entries = np.zeros(shape, np.float32), np.full(shape, -1)
        distances = np.full(shape, np.inf, np.float32)
        weights = self._kernels.weigh(extracted.features, extracted.allowed, *self._weigher)
        if self._words and len(self._store.shard):
            tokens = self._store.shard.entries["token"][extracted.entries]
            own = hypotheses.carried[chosen], position.written[chosen]
            self._words.favour(weights, *own, tokens, extracted.features)
        shares[chosen], entries[chosen] = weights, extracted.entries
        distances[chosen] = extracted.distances
        similarities = extracted.features[:, :, SIMILARITY]
        for place in np.flatnonzero(similarities.max(1) > _FUZZY_MATCH).tolist():
            sentence = int(hypotheses.carried[rows[place], SENTENCE])
            best = similarities[place].argmax()
            found = float(similarities[place, best]), int(extracted.entries[place, best])
            self._nearest[sentence] = max(self._nearest.get(sentence, found), found)
        return self._store.neighbours(entries, distances), torch.from_numpy(shares)

    def fuzzy_matches(self) -> dict[int, int]:
        owners = self._store.shard.entries["segment"]
        return {sentence: int(owners[entry]) for sentence, (_, entry) in self._nearest.items()}

    def draft_tokens(self, state: dict[str, Tensor], tokens: Tensor) -> list[int]:
        continuations, similarities = (state[name].numpy()[0] for name in _CONTINUATIONS)
        source = self._copies[int(state["carried"].numpy()[0, SENTENCE])]
        return self._drafter.draft(continuations, similarities, tokens.numpy()[0], source)

    def _candidates(
        self, queries: np.ndarray, hidden: Hidden, searches: Sequence[Search]
    ) -> np.ndarray:
        found = []
        for index, effort in dict.fromkeys(search for search in searches if search[1]):
            own = [place for place, search in enumerate(searches) if search == (index, effort)]
            searcher, unseen = self._store.searcher(index), hidden and [hidden[i] for i in own]
            found.append((own, searcher.candidates(queries[own], K, unseen, effort)))
        width = max((part.shape[1] for _, part in found), default=0)
        candidates = np.full((len(queries), width), -1)
        for own, part in found:
            candidates[own, : part.shape[1]] = part
        return candidates
