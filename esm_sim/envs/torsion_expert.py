"""The torsion expert: the minimum of the energy near the reference, by Levenberg-Marquardt."""

import math

import numpy as np

from esm_sim.envs import chain
from esm_sim.jit import Array

_ITERATIONS = 12
_TOLERANCE = 0.01  # of the predicted decrease in energy


def _minimise(references: Array, targets: Array) -> Array:
    reach = chain.JOINT_LIMIT - chain.LIMIT_MARGIN
    torsions = references.clip(-reach - 1e-3, reach + 1e-3)  # just inside the barrier, to feel it
    rows, damping = np.arange(len(torsions)), np.full(len(torsions), 3.0)
    for _ in range(_ITERATIONS):
        before, _, gradients, weights = chain.energies(torsions[rows], targets[rows], True)
        weights += damping[rows, None, None] * np.eye(chain.JOINTS)
        moves = -np.linalg.solve(weights, gradients[..., None])[..., 0]
        better = chain.energies(torsions[rows] + moves, targets[rows], False)[0] < before
        torsions[rows[better]] += moves[better]
        damping[rows] *= np.where(better, 0.5, 8.0)
        rows = rows[-0.5 * (gradients * moves).sum(1) > _TOLERANCE]
    return torsions


class TorsionExpert:
    """Maps a vector environment's `context()` to actions, solving only where the target moved."""

    def __init__(self) -> None:
        self._references = self._actions = np.empty(0, dtype=np.float32)

    def __call__(self, context: dict[str, Array]) -> Array:
        references = context["reference"]
        if self._references.shape != references.shape:
            self._references = np.full_like(references, np.nan)
            self._actions = np.empty_like(references)
        moved = (references != self._references).any(1)
        solved = _minimise(references[moved].astype(float), context["target"][moved].astype(float))
        self._references, self._actions[moved] = references, solved / math.pi
        return self._actions.copy()
