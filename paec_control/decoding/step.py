"""The retrieval step, which both hosts call once for each output position."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.decoding.confidence import TokenScores
from paec_control.decoding.controller import MAX_K, Controller, Decision, Observation
from paec_control.decoding.gauges import Gauge
from paec_control.decoding.mixture import mix, widen
from paec_control.decoding.trace import Trace
from paec_control.errors import PaecError
from paec_control.models.host import Attended, Goal, Sequences
from paec_control.store.neighbours import Neighbours
from paec_control.store.searcher import Hidden
from paec_control.store.store import Store

_ROUNDING = 1e-4
Groups = dict[tuple[str | None, int], list[int]]
"""The rows that search, by index and k."""


@dataclass
class SearchCounts:
    """Counted in hypotheses."""

    steps: int = 0
    searched: int = 0
    overloaded: int = 0


class RetrievalStep:
    """The state of retrieval for one batch. A row is a hypothesis, `beam` of them a source.

    Args:
        hidden: for each source, the segments that it must not retrieve.
        gauge: the source of pressure. Its safety valve overrides the controller.
        trace: receives what is done at each step.
        scores: receives the log-probabilities of each step.
    """

    def __init__(
        self,
        store: Store,
        controller: Controller,
        sources: Sequences,
        beam: int = 1,
        counts: SearchCounts | None = None,
        hidden: Sequence[np.ndarray] | None = None,
        gauge: Gauge | None = None,
        trace: Trace | None = None,
        scores: TokenScores | None = None,
    ) -> None:
        self._store, self._controller, self._hidden = store, controller, hidden
        self._gauge, self._trace, self._scores = gauge or Gauge(), trace, scores
        self._searched = 0.0
        self._counts = counts or SearchCounts()
        self._sentences = torch.empty(0, dtype=torch.long)
        self._state: dict[str, Tensor] = {}
        self._alone = set[int]()
        if sources:
            self.join(sources, [Goal(number, beam, False) for number in range(len(sources))])

    def join(
        self, sources: Sequences, goals: Sequence[Goal], alone: Set[int] = frozenset()
    ) -> None:
        """Append a beam's worth of rows for each. The numbers in `alone` never search."""
        self._gauge.start_batch()
        numbers, is_first = [goal.number for goal in goals], not len(self._sentences)
        controller = self._controller
        state = controller.start(sources) if is_first else controller.join(sources, numbers)
        self._check_state(state, len(sources))
        rows = torch.repeat_interleave(torch.tensor([goal.beam for goal in goals]))
        self._state = {
            name: value[rows] if is_first else _stacked(self._state[name], value[rows])
            for name, value in state.items()
        }
        self._sentences = torch.cat([self._sentences, torch.tensor(numbers)[rows]])
        self._alone = self._alone.difference(numbers) | alone
        if self._scores:
            self._scores.join(numbers, len(rows))

    @property
    def uses_memory(self) -> bool:
        return self._controller.uses_memory

    @property
    def extra_pieces(self) -> int:
        """How many columns `mix` adds to the vocabulary."""
        return len(self._store.extra_pieces) if self._controller.uses_memory else 0

    @property
    def needs_attention(self) -> bool:
        return self._controller.needs_attention and self._controller.uses_memory

    def mix(
        self, tokens: Tensor, keys: Tensor, log_probs: Tensor, attended: Attended | None = None
    ) -> Tensor:
        """Log-probabilities of the next token, with the memory mixed in.

        Args:
            tokens: [rows, position], what each hypothesis has written so far.
            keys: [rows, key width].
            log_probs: [rows, vocabulary], the model's own.
        """
        mixed = self._mixed(tokens, keys, log_probs, attended)
        if self._scores:
            self._scores.record(self._sentences, tokens, log_probs, mixed)
        return mixed

    def _mixed(
        self, tokens: Tensor, keys: Tensor, log_probs: Tensor, attended: Attended | None
    ) -> Tensor:
        alone = [number in self._alone for number in self._sentences.tolist()]
        self._counts.steps += (counted := alone.count(False))
        if not self._controller.uses_memory:
            self._record(tokens, log_probs, {}, None)
            return log_probs
        gauge = self._gauge
        gauge.advance(self._searched)
        observation = Observation(
            tokens=tokens,
            keys=keys.float(),
            log_probs=log_probs,
            sentences=self._sentences,
            state=self._state,
            pressure=gauge.pressure,
            overloaded=gauge.overloaded,
            attention=attended.weights if attended else None,
            context=attended.context if attended else None,
        )
        groups = self._groups(self._controller.decide(observation), alone)
        if gauge.overloaded:
            self._counts.overloaded += counted
            groups = {}
        searched = sum(map(len, groups.values()))
        self._counts.searched += searched
        self._searched = searched / len(keys)
        if not groups:
            self._record(tokens, log_probs, groups, None)
            return widen(log_probs, self.extra_pieces)
        neighbours, shares = self._weighed(observation, groups)
        self._record(tokens, log_probs, groups, (neighbours, shares))
        unk = self._store.manifest.unk
        return mix(log_probs, neighbours.tokens, shares.to(log_probs), unk, self.extra_pieces)

    def draft(self, tokens: Tensor) -> list[int]:
        """What the memory expects after `tokens`, [1, position]. It changes nothing."""
        draft = self._controller.draft_tokens(self._state, tokens)
        if not (isinstance(draft, list) and all(isinstance(t, int) and t >= 0 for t in draft)):
            raise self._fault(f"draft_tokens must return a list of token ids, got {draft!r:.60}")
        return draft

    def fuzzy_matches(self) -> dict[int, int]:
        """For the sources that met one, the segment whose source is nearly the same."""
        return self._controller.fuzzy_matches()

    def reorder(self, order: Tensor) -> None:
        """Follow the search: new row i continues old row `order[i]`. Rows may repeat or vanish."""
        order = order.cpu()
        self._check_state(self._state, len(self._sentences))
        self._sentences = self._sentences[order]
        if self._scores:
            self._scores.reorder(order)
        self._state = {name: value[order] for name, value in self._state.items()}

    def _record(
        self,
        tokens: Tensor,
        log_probs: Tensor,
        groups: Groups,
        weighed: tuple[Neighbours, Tensor] | None,
    ) -> None:
        if self._trace is not None:
            default = self._store.default_index
            searches = {
                row: (name or default, k) for (name, k), rows in groups.items() for row in rows
            }
            self._trace.record(self._sentences, tokens, log_probs, searches, weighed)

    def _weighed(self, observation: Observation, groups: Groups) -> tuple[Neighbours, Tensor]:
        rows = sorted(row for group in groups.values() for row in group)
        if own := self._controller.search_and_weigh(observation, rows, self._hidden_from(rows)):
            neighbours, shares = own
            return neighbours.to(observation.keys.device), self._checked(shares, neighbours)
        neighbours = self._search(observation.keys, groups)
        return neighbours, self._checked(
            self._controller.weigh(observation, neighbours), neighbours
        )

    def _hidden_from(self, rows: list[int]) -> Hidden:
        return self._hidden and [self._hidden[i] for i in self._sentences[rows].tolist()]

    def _search(self, keys: Tensor, groups: Groups) -> Neighbours:
        """One search for each index, as wide as its widest row asks. HNSW gets one for each k,
        since what it finds depends on how much is asked of it."""
        by_index: dict[tuple[str | None, int], dict[int, int]] = {}
        for (index, k), rows in groups.items():
            apart = (index or self._store.default_index) == "hnsw"
            by_index.setdefault((index, k * apart), {}).update(dict.fromkeys(rows, k))
        found = []
        for (index, _), wanted in by_index.items():
            rows = sorted(wanted)
            ks = [wanted[row] for row in rows]
            queries = keys if len(rows) == len(keys) else keys[rows]
            found.append((rows, self._store.search(queries, ks, self._hidden_from(rows), index)))
        return Neighbours.merge(found, len(keys)).to(keys.device)

    def _groups(self, decision: Decision, alone: list[bool]) -> Groups:
        rows = len(alone)
        if not isinstance(decision, Decision):
            raise self._fault(f"decide must return a Decision, got {type(decision).__name__}")
        ks = torch.as_tensor(decision.k).tolist()
        ks = ks if isinstance(ks, list) else [ks] * rows
        index = decision.index
        indexes = [index] * rows if index is None or isinstance(index, str) else list(index)
        if len(ks) != rows or len(indexes) != rows:
            raise self._fault(f"decide must give one k and index, or one for each of {rows} rows")
        groups: Groups = {}
        for row, (name, k) in enumerate(zip(indexes, ks, strict=True)):
            if not isinstance(k, int) or not 0 <= k <= MAX_K:
                raise self._fault(f"decide must give a whole k from 0 to {MAX_K}, got {k!r}")
            if k and not alone[row]:
                groups.setdefault((name or self._controller.settings.index, k), []).append(row)
        return groups

    def _checked(self, shares: Tensor, neighbours: Neighbours) -> Tensor:
        shape = tuple(neighbours.tokens.shape)
        if not isinstance(shares, Tensor) or shares.shape != shape:
            got = tuple(shares.shape) if isinstance(shares, Tensor) else type(shares).__name__
            raise self._fault(f"weigh must return a tensor of shape {shape}, got {got}")
        shares = shares.where(neighbours.found, 0)
        if not (shares.min().item() >= 0 and shares.sum(1).max().item() <= 1 + _ROUNDING):
            raise self._fault("weigh must return shares of at least 0 that sum to at most 1 a row")
        return shares

    def _check_state(self, state: dict[str, Tensor], rows: int) -> None:
        if not isinstance(state, dict):
            raise self._fault(f"start must return a dict of tensors, got {type(state).__name__}")
        for name, value in state.items():
            if not isinstance(value, Tensor) or value.shape[:1] != (rows,):
                raise self._fault(f"state {name!r} must be a tensor with {rows} rows")

    def _fault(self, message: str) -> PaecError:
        return PaecError(f"controller {type(self._controller).__name__}: {message}")


def _stacked(first: Tensor, second: Tensor) -> Tensor:
    if first.ndim == 2 and (more := second.shape[1] - first.shape[1]):
        first, second = F.pad(first, (0, max(more, 0))), F.pad(second, (0, max(-more, 0)))
    return torch.cat([first, second])
