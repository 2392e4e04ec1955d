"""A store searched as shards: runs of its entries, each with an index that an actor holds."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paec_control.errors import PaecError, first_line
from paec_control.progress import log
from paec_control.store.index_cache import load_or_build
from paec_control.store.manifest import ShardInfo
from paec_control.store.searcher import Searcher
from paec_control.store.shard import Shard

_BUDGET_SHARE = 0.5  # of a step's latency budget


class _Holder:
    """The actor. When Ray restarts it, it opens its index again."""

    def __init__(
        self,
        whole: tuple[Path, ShardInfo, int],
        rows: tuple[int, int | None],
        index: str,
        memory_budget: float | None,
    ) -> None:
        self._start, self._fault = rows[0], None
        try:
            shard = Shard(*whole).part(*rows)
            self._searcher = Searcher(shard, load_or_build(shard, index, memory_budget))
        except PaecError as error:
            self._fault = str(error)

    def state(self) -> tuple[str | None, float]:
        """What is wrong, if anything, and the recall of its index."""
        return self._fault, 0.0 if self._fault else self._searcher.index.recall

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, entries = self._searcher.nearest(torch.tensor(queries), k)
        return distances, np.where(entries < 0, -1, entries + self._start)


@dataclass
class _Remote:
    actor: Any
    busy: Any = None
    """A call that it must answer before it is asked again."""
    is_down: bool = False


class ShardedIndex:
    """An `Index`. The actors' neighbours are merged by true distance, so it needs no surplus."""

    surplus, thorough_at = 0, 1.0

    def __init__(
        self, shard: Shard, index: str, memory_budget: float | None, sharding: "Sharding"
    ) -> None:
        self.layout, self.rows, self._sharding = f"{index}, sharded", len(shard), sharding
        holder = ray.remote(num_cpus=0.01, max_restarts=-1)(_Holder)
        whole = shard.store.resolve(), shard.info, shard.key_width
        # A shard whose node dies moves. One that reserved no CPU at all would go anywhere.
        places = itertools.cycle(
            NodeAffinitySchedulingStrategy(n, soft=True) for n in _working_nodes()
        )
        self.remotes = [
            _Remote(
                holder.options(scheduling_strategy=place).remote(whole, rows, index, memory_budget)
            )
            for rows, place in zip(_divide(len(shard), sharding.shards), places, strict=False)
        ]
        try:
            states = ray.get([self._probe(remote) for remote in self.remotes])
        except ray.exceptions.RayError as error:
            raise PaecError(f"Ray could not start the shards: {first_line(error)}") from error
        if fault := next((fault for fault, _ in states if fault), None):
            raise PaecError(f"every Ray node must have the store at {whole[0]}; on one, {fault}")
        self.recall = min(recall for _, recall in states)

    def candidates(self, queries: np.ndarray, count: int, widening: float = 1) -> np.ndarray:
        asked = {
            remote.actor.nearest.remote(queries, count): number
            for number, remote in enumerate(self.remotes)
            if self._is_free(number)
        }
        if asked:
            ray.wait(list(asked), num_returns=len(asked), timeout=self._sharding.timeout)
        found = [answer for call, n in asked.items() if (answer := self._answer(n, call))]
        self._sharding.searches += 1
        self._sharding.partial_searches += len(found) < len(self.remotes)
        if not found:
            return np.full((len(queries), count), -1)
        distances, entries = map(np.hstack, zip(*found, strict=True))
        return np.take_along_axis(entries, distances.argsort(1, kind="stable")[:, :count], 1)

    def _answer(self, number: int, call: Any) -> tuple[np.ndarray, np.ndarray] | None:
        remote, errors = self.remotes[number], ray.exceptions
        try:
            return ray.get(call, timeout=0)
        except errors.GetTimeoutError:
            remote.busy = call
            if not self._sharding.was_late:
                log.warning(
                    "%s is too slow for --latency-budget, and is left out", self._name(number)
                )
                self._sharding.was_late = True
        except errors.RayError:
            remote.busy, remote.is_down = self._probe(remote), True
            log.warning("%s is down; translation goes on without it", self._name(number))
        return None

    def _is_free(self, number: int) -> bool:
        remote = self.remotes[number]
        if remote.busy is None:
            return True
        if not ray.wait([remote.busy], timeout=0)[0]:
            return False
        if remote.is_down:
            try:
                fault, _ = ray.get(remote.busy)
            except ray.exceptions.RayError:
                remote.busy = self._probe(remote)
                return False
            if fault:
                return False
            log.warning("%s is back", self._name(number))
        remote.busy, remote.is_down = None, False
        return True

    def _probe(self, remote: _Remote) -> Any:
        return remote.actor.state.options(max_task_retries=-1).remote()

    def _name(self, number: int) -> str:
        return f"Shard {number + 1} of {len(self.remotes)}"


class Sharding:
    """Makes a store's indexes on the cluster, and counts how they fare.

    Args:
        shards: by default, one for each node.
        latency_budget: milliseconds for a decoding step. Without one, a slow shard is awaited.
    """

    def __init__(self, shards: int | None, latency_budget: float | None) -> None:
        self.shards = shards or len(_working_nodes())
        self.timeout = latency_budget and _BUDGET_SHARE * latency_budget / 1e3
        self.searches = self.partial_searches = 0
        self.was_late = False

    def __call__(self, shard: Shard, index: str, memory_budget: float | None) -> ShardedIndex:
        return ShardedIndex(shard, index, memory_budget, self)


def _divide(entries: int, shards: int) -> list[tuple[int, int | None]]:
    """The sizes are round and the last is open, so that additions leave the indexes valid."""
    size = max(entries // shards, 1)
    size -= size % (1 << max(size.bit_length() - 7, 0))
    starts = [size * number for number in range(max(min(shards, entries), 1))]
    return list(itertools.zip_longest(starts, starts[1:]))  # type: ignore[arg-type]


def _working_nodes() -> list[str]:
    """A head with no CPU is there only to manage the others."""
    alive = [node for node in ray.nodes() if node["Alive"]]
    working = [node for node in alive if node["Resources"].get("CPU")]
    return sorted(node["NodeID"] for node in working or alive)
