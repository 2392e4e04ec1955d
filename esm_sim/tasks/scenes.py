"""The two tasks' contexts and losses, as compiled code takes them, one episode at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from esm_sim.envs import chain
from esm_sim.jit import Array, kernel
from esm_sim.tasks import navigation_loss
from esm_sim.tasks.task import from_context

_TERMS = navigation_loss.Terms()


class Maze(NamedTuple):
    position: Array
    velocity: Array
    heading: Array
    walls: Array
    obstacles: Array

    @classmethod
    def read(cls, context: Any, batch_size: int) -> "Maze":
        return cls(
            from_context(context, "position", batch_size, 2),
            from_context(context, "velocity", batch_size, 2),
            from_context(context, "heading", batch_size, 2),
            from_context(context, "walls", batch_size, None, 7),
            from_context(context, "obstacles", batch_size, None, 7),
        )


class Chain(NamedTuple):
    target: Array

    @classmethod
    def read(cls, context: Any, batch_size: int) -> "Chain":
        return cls(from_context(context, "target", batch_size, chain.BEADS, 3))


Scene = Any  # one of the two


@kernel
def _maze_loss(
    scene: Maze, episode: int, action: Array, slope: Array, weight: Array
) -> tuple[float, float]:
    result = np.zeros(8)
    navigation_loss.add_episode(result, action, episode, _TERMS, *scene[:])
    for i in range(len(slope)):
        slope[i], weight[i, 0], weight[i, 1] = result[2 + i], result[4 + 2 * i], result[5 + 2 * i]
    return result[navigation_loss.LOSS], result[navigation_loss.RISK]


@kernel
def _chain_loss(
    scene: Chain, episode: int, action: Array, slope: Array, weight: Array
) -> tuple[float, float]:
    torsions, beads = np.empty(chain.JOINTS), np.empty((chain.BEADS, 3))
    for i in range(chain.JOINTS):
        torsions[i] = math.pi * action[i]
    chain.place_beads(torsions, beads)
    result = chain.energy(torsions, beads, scene.target[episode], slope, weight)
    for i in range(len(slope)):
        slope[i] *= math.pi
        for j in range(len(slope)):
            weight[i, j] *= math.pi**2
    return result


_LOSSES: dict[type, Any] = {Maze: _maze_loss, Chain: _chain_loss}


def loss_at(
    scene: Scene, episode: int, action: Array, slope: Array, weight: Array
) -> tuple[float, float]:
    """The loss and the risk. `slope` and `weight` receive the derivatives, unless empty."""
    return _LOSSES[type(scene)](scene, episode, action, slope, weight)


@overload(loss_at, strict=False)
def _choose_loss(scene: Any, episode: Any, action: Any, slope: Any, weight: Any) -> Any:
    """Compiled callers choose by type, since a function as an argument would defeat the cache."""
    own = _LOSSES[scene.instance_class]
    return lambda scene, episode, action, slope, weight: own(scene, episode, action, slope, weight)
