"""How an offset at a site moves the goals' measurements, learned from perturbed episodes.

First, with no simulator, a few recorded episodes are replayed under small offsets. That finds the
directions of the site that change the policy's output, and their scale: the others can do nothing.
Then pairs of episodes share a seed and hold opposite offsets, so that noise and commands cancel.
Half the difference of their settled measurements is regressed on the offset.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.devices import device_of
from esm_sim.jit import Array
from esm_sim.policies.preparation import UserTask
from esm_sim.policies.sites import Site, frozen_step
from esm_sim.policies.steering import Response
from esm_sim.seeds import Split, episode_seeds

_FROZEN_EPISODES, _REPLAYED_EPISODES, _REPLAYED_STEPS = 8, 4, 80
_MOST_DIRECTIONS, _PAIRS = 24, 48
_HORIZON = 150  # steps of a perturbed episode, or a quarter of a long one
_NUDGE = 1e-3  # the offset of a finite difference
_ENTRIES_AT_ONCE = 128
_LEAST_EFFECT = 0.3  # of the median entry's: an entry with less is scaled as if it had this
_AMPLITUDE, _RETRY = 0.12, 3.0  # the offsets' size, as `Gains.radius`; the factor of a second try
_LEAST_FIT = 0.1  # the held-out R² under which a measurement counts as out of reach
Step = Callable[[Any, Any], tuple[Tensor, Any]]


class Identified(NamedTuple):
    response: Response | None  # None if the site moves no measurement
    fit: list[float]  # each measurement's R², each pair predicted by a fit to the others


@torch.no_grad()
def _run(task: UserTask, step: Step, seeds: list[int]) -> Iterator[tuple[Any, Array]]:
    """Each step's observations and measurements. A missing one is the last; an ended one, NaN."""
    model, envs = task.given.model, task.make_envs(len(seeds))
    state, observation = model.initial_state(len(seeds)), envs.reset(seed=seeds)[0]
    like = next((leaf for leaf in tree.leaves(state) if leaf.is_floating_point()), torch.zeros(()))
    measured, ended = np.array(np.nan), np.zeros(len(seeds), bool)
    while not ended.all():
        seen = tree.batched("observation", observation, len(seeds), like)
        output, state = step(state, seen)
        going = ~ended
        observation, _, ended, _, _ = envs.step(output.numpy(force=True))
        read = np.concatenate([envs.context()[goal.measured] for goal in task.given.goals], 1)
        measured = np.where(np.isfinite(read), read, measured)
        yield seen, np.where(going[:, None], measured, np.nan)


def _mean(values: Array, axis: int | tuple[int, ...]) -> Array:
    """Of the finite values; NaN where there are none."""
    counts = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(counts, counts, np.nan)


class Identification:
    """The frozen policy's own episodes, from which each site's response is measured."""

    def __init__(self, task: UserTask, seed: int) -> None:
        self._task, self._model, self._seed = task, task.given.model, seed
        seeds = episode_seeds(Split.TRAINING, seed, range(_FROZEN_EPISODES))
        self.observations, steps = [], []
        for seen, measured in _run(task, lambda s, o: frozen_step(self._model, s, o), seeds):
            steps.append(measured)
            if len(steps) <= _REPLAYED_STEPS:
                self.observations.append(tree.select(seen, np.arange(_REPLAYED_EPISODES)))
        series = np.stack(steps)
        variances = _mean((series - _mean(series, (0, 1))) ** 2, (0, 1))
        sizes = [task.instruments.widths[goal.measured] for goal in task.given.goals]
        by_goal = [_mean(part, 0) for part in np.split(variances, np.cumsum(sizes)[:-1])]
        self.goal_deviations = [float(each**0.5) if each > 0 else 1.0 for each in by_goal]
        self._deviations = np.repeat(self.goal_deviations, sizes)
        length = int(np.median(len(series) - np.isfinite(series[::-1]).any(2).argmax(0)))
        self._horizon = min(length, max(_HORIZON, length // 4))

    @torch.no_grad()
    def directions(self, site: Site) -> Tensor:
        """The offsets that change the output most, shape (count, width).

        They do not depend on the units of the site's entries. A random mix of them, with weights
        of norm 1, changes the output by about its own deviation.
        """
        usual = self._replay(site, torch.zeros(1, site.width))
        spread = float(usual[0].var(0).mean().sqrt()) or 1.0
        nudges = (_NUDGE * torch.eye(site.width)).split(_ENTRIES_AT_ONCE)
        effects = torch.cat([self._replay(site, nudge) - usual for nudge in nudges]).flatten(1)
        effects = effects.nan_to_num(0, 0, 0) / (_NUDGE * spread * effects.shape[1] ** 0.5)
        if not (sizes := effects.norm(dim=1)).any():
            return torch.zeros(0, site.width)
        scales = 1 / sizes.clamp(min=_LEAST_EFFECT * float(sizes[sizes > 0].median()))
        vectors, values, _ = torch.linalg.svd(scales[:, None] * effects, full_matrices=False)
        count = min(_MOST_DIRECTIONS, int((values > 1e-3 * values[0]).sum()))
        return (scales[:, None] * vectors[:, :count]).T / values[:count].square().mean().sqrt()

    def identify(self, site: Site) -> Identified:
        """A second try takes smaller offsets if episodes ended early; larger, after a poor fit."""
        if not len(directions := self.directions(site)):
            return Identified(None, [0.0] * len(self._deviations))
        first, survived = self._regress(site, directions, _AMPLITUDE)
        if survived and np.mean(first.fit) > 0.5:
            return first
        amplitude = _AMPLITUDE * _RETRY if survived else _AMPLITUDE / _RETRY
        second = self._regress(site, directions, amplitude)[0]
        return max(first, second, key=lambda identified: sum(identified.fit))

    def _replay(self, site: Site, offsets: Tensor) -> Tensor:
        """The outputs on the recorded observations, shape (offsets, steps * episodes, size)."""
        rows = np.tile(np.arange(_REPLAYED_EPISODES), len(offsets))
        held = offsets.repeat_interleave(_REPLAYED_EPISODES, 0).to(device_of(self._model))
        state, outputs = self._model.initial_state(len(rows)), []
        for observation in self.observations:
            output, state = site.step(self._model, state, tree.select(observation, rows), held)
            outputs.append(output.reshape(len(offsets), _REPLAYED_EPISODES, -1))
        return torch.cat(outputs, 1).float().cpu()

    def _regress(self, site: Site, directions: Tensor, amplitude: float) -> tuple[Identified, bool]:
        """The fit, and whether most pairs lasted."""
        count = len(directions)
        pairs = min(_PAIRS, 2 * count + 16)
        normal = np.random.default_rng(self._seed).standard_normal((pairs, count))
        weights = np.linalg.qr(normal)[0] * amplitude * (pairs / count) ** 0.5
        offsets = torch.from_numpy(np.concatenate([weights, -weights])).float() @ directions
        offsets = offsets.to(device_of(self._model))
        seeds = episode_seeds(Split.TRAINING, self._seed, range(pairs))
        run = _run(self._task, lambda s, o: site.step(self._model, s, o, offsets), 2 * seeds)
        series = np.stack(
            [measured for _, (_, measured) in zip(range(self._horizon), run, strict=False)]
        )
        shifts = (series[:, :pairs] - series[:, pairs:]) / (2 * self._deviations)
        settled = _mean(shifts[len(shifts) // 2 :], 0)
        lasted = np.isfinite(settled).all(1)
        if lasted.sum() < count + 4:
            return Identified(None, [0.0] * shifts.shape[2]), False

        weights, settled, shifts = weights[lasted], settled[lasted], shifts[:, lasted]
        sensitivity = (inverse := np.linalg.pinv(weights)) @ settled
        leverage = np.einsum("ij,ji->i", weights, inverse)[:, None]
        held_out = (settled - weights @ sensitivity) / (1 - leverage).clip(min=1e-6)
        total = np.square(settled).sum(0)
        fit = np.where(total > 0, 1 - np.square(held_out).sum(0) / total.clip(min=1e-300), 0.0)
        sensitivity *= (reached := fit > _LEAST_FIT)
        response = None
        if reached.any():
            span, coordinates = map(torch.from_numpy, np.linalg.qr(sensitivity[:, reached]))
            reduced = torch.zeros(len(coordinates), len(fit))
            reduced[:, torch.from_numpy(reached)] = coordinates.float()
            response = Response(
                span.T.float() @ directions,
                reduced,
                torch.from_numpy(self._deviations),
                _time_constant(shifts[..., reached], settled[:, reached]),
            )
        return Identified(response, fit.clip(min=0).tolist()), bool(lasted.mean() > 0.8)


def _time_constant(shifts: Array, settled: Array) -> float:
    """The area above the step response: a first-order lag's time constant, plus any delay."""
    progress = np.nansum(shifts * settled, (1, 2)) / np.square(settled).sum()
    return max(1.0, 1 + float((1 - progress[: len(progress) // 2]).sum()))
