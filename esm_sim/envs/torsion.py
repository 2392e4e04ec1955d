"""`esm_sim/TorsionChain-v0`: a chain of 48 torsions that follows a changing target shape."""

import math

import numpy as np
from gymnasium.spaces import Box

from esm_sim.envs import chain_dynamics as dynamics
from esm_sim.envs.base import BatchEnv, Simulator, SingleEnv
from esm_sim.envs.chain import JOINTS
from esm_sim.jit import Array

__all__ = ["TorsionChainEnv", "TorsionChainVectorEnv"]

VIOLATION_BUDGET = 3
SHAPE_TOLERANCE = 0.6


class ChainSimulator(Simulator):
    def __init__(
        self, count: int, perturbation: float = 0.8, roughness: float = 0.0, knot: bool = False
    ) -> None:
        if not 0 <= perturbation < math.inf:
            raise ValueError(f"perturbation must be 0 or more, got {perturbation!r}")
        if not 0 <= roughness <= 1:
            raise ValueError(f"roughness must be from 0 to 1, got {roughness!r}")
        self.observation_space = Box(-1.0, 1.0, (dynamics.OBSERVATION_SIZE,), np.float32)
        self.action_space = Box(-1.0, 1.0, (JOINTS,), np.float32)
        self._targets = float(perturbation), float(roughness), bool(knot)
        self._worlds = np.zeros(count, dynamics.WORLD)

    def reset(self, rows: Array, keys: Array) -> None:
        self._worlds[rows] = 0
        self._worlds["key"][rows, 0] = keys
        dynamics.reset(self._worlds, rows, *self._targets)

    def step(self, actions: Array) -> tuple[Array, Array]:
        dynamics.step(self._worlds, actions)
        rewards = -self._worlds["shape_error"] - self._worlds["violation"]
        return rewards, np.zeros(len(rewards), dtype=bool)

    def observe(self) -> Array:
        return dynamics.observe(self._worlds)

    def info(self) -> dict[str, Array]:
        names = ("violation", "violations", "shape_error", "energy")
        info = {name: self._worlds[name].copy() for name in names}
        info["reached"] = info["shape_error"] < SHAPE_TOLERANCE
        return info | {"is_success": info["reached"] & (info["violations"] <= VIOLATION_BUDGET)}

    def context(self) -> dict[str, Array]:
        names = ("torsions", "beads", "reference", "target")
        return {name: self._worlds[name].astype(np.float32) for name in names}

    def render(self, row: int) -> Array:
        from esm_sim.envs.rendering import draw_chain

        world = self._worlds[row]
        return draw_chain(world["torsions"], world["beads"], world["target"])


class TorsionChainEnv(SingleEnv):
    """Keep a chain of 51 beads on a target shape, within its joint limits and clear of itself.

    Bonds have length 1 and meet at 150 degrees; only the 48 torsions move. The target is the shape
    of a smooth reference sequence of torsions, and the chain starts bent away from it. From step 4
    to step 68, 3 to 6 local bumps are added to the reference, each over five steps. They can push
    it past the joint limits or into itself, and then the best shape is not the reference.

    Action, shape (48,): the torsions to turn to, over pi. A joint turns at most 0.4 radians a step.

    Observation, shape (240,), in [-1, 1]:
        0-47     the reference's torsions, over pi
        48-95    the torsions minus the reference's, over 2 pi
        96-239   target minus position of each moving bead, over 10, clipped: all x, all y, all z

    Reward: minus the shape error, and -1 for a step in violation. An action is scored against the
    target that was observed before it.

    Ending: truncated after 80 steps; it never terminates.

    Info: `shape_error` (the root mean square distance of the beads from the target, unaligned),
    `energy` (equation B.15), `violation` (a torsion beyond 2.2 radians, or beads four or more
    bonds apart closer than 1.5), `violations` (such steps so far), `reached` (a shape error below
    0.6), and `is_success` (reached, with at most 3 steps in violation).

    `context()`, what a correction may know before it acts:
        torsions, reference   shape (48,), in radians
        beads, target         shape (51, 3)

    Arguments:
        perturbation=0.8    the greatest height of a bump, in radians
        roughness=0         noise of up to this size joins each of the reference's torsions
        knot=False          whether 20 joints of the reference curl into a ring, through itself
        render_mode=None    or "rgb_array"

    >>> import gymnasium
    >>> env = gymnasium.make("esm_sim:esm_sim/TorsionChain-v0")
    >>> observation, info = env.reset(seed=0)
    >>> for _ in range(3):
    ...     observation, *_, info = env.step(observation[:48])
    >>> info["reached"]
    True
    """

    _simulator_type = ChainSimulator


class TorsionChainVectorEnv(BatchEnv):
    """`TorsionChainEnv`, natively batched. Build it with `gymnasium.make_vec`."""

    _simulator_type = ChainSimulator
