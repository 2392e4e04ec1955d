"""Logged episodes, behind the interface of our vector environments."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from esm_sim.correction import Objective, tree
from esm_sim.jit import Array
from esm_sim.policies.episodes import joined

_LEAST_BLOCKS = 16  # into which the held-out steps are cut, for a paired test


class Spans(NamedTuple):
    """Places in a log. Each span is played from `starts`, and counts from `firsts` to `ends`."""

    starts: Array
    firsts: Array
    ends: Array


class Log:
    """Logged episodes, each a pair (observations, contexts) with time as the first axis.

    Attributes:
        early: the first two thirds of each episode, for calibration.
        held_out: the rest, in blocks, for its test.
    """

    def __init__(self, episodes: Sequence[tuple[Any, Any]]) -> None:
        if not len(episodes):
            raise ValueError("episodes must hold at least one episode")
        lengths = []
        for number, episode in enumerate(episodes):
            sizes = {leaf.shape[:1] for leaf in tree.leaves(episode)}
            if len(episode) != 2 or len(sizes) != 1 or min(sizes) < (2,):
                raise ValueError(
                    f"episodes[{number}] must be a pair (observations, contexts) of arrays "
                    "with the same two or more steps on their first axis"
                )
            lengths.append(sizes.pop()[0])
        self.observations, self.contexts = joined(list(map(tuple, episodes)), np.concatenate)
        ends = np.cumsum(lengths)
        starts = ends - lengths
        cuts = starts + 2 * np.array(lengths) // 3
        self.early = Spans(starts, starts, cuts)
        count = math.ceil(_LEAST_BLOCKS / len(episodes))
        blocks = [
            (start, block[0], block[-1] + 1)
            for start, cut, end in zip(starts, cuts, ends, strict=True)
            for block in np.array_split(np.arange(cut, end), min(count, end - cut))
        ]
        self.held_out = Spans(*np.array(blocks).T)


class Replay:
    """Plays a log back, whatever the outputs. The reward is minus their loss, where it is known."""

    def __init__(
        self,
        log: Log,
        spans: Spans,
        objective: Objective,
        post_observation: bool,
        device: torch.device,
    ) -> None:
        self._log, self._spans, self._objective = log, spans, objective
        self._lag, self._device = int(post_observation), device

    def reset(self, *, seed: Sequence[int]) -> tuple[Any, dict[str, Array]]:
        order = np.random.default_rng(seed[0]).permutation(len(self._spans.ends))
        self._chosen = tree.select(self._spans, np.resize(order, len(seed)))
        self._now = self._chosen.starts
        return tree.select(self._log.observations, self._now), {}

    def step(self, outputs: Array) -> tuple[Any, Array, Array, Array, dict[str, Array]]:
        output, lasts = torch.from_numpy(outputs).to(self._device), self._chosen.ends - 1
        context = tree.select(self._log.contexts, self._now)
        losses = self._objective.loss(output, tree.batched("context", context, len(output), output))
        rewards = -np.nan_to_num(tree.on_host(losses)) * (self._now >= self._chosen.firsts)
        ended, self._now = self._now == lasts, np.minimum(self._now + 1, lasts)
        return tree.select(self._log.observations, self._now), rewards, ended, ended, {}

    def context(self) -> Any:
        judged = np.maximum(self._now - self._lag, self._chosen.starts)
        return tree.select(self._log.contexts, judged)
