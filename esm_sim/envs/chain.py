"""The torsion chain's geometry, and its energy (equation B.15) with exact derivatives.

Bonds have length 1. Beads 0 to 2 are fixed; torsion i turns beads i + 3 onwards about the bond
from bead i + 1 to bead i + 2. Torsions near zero curl the chain into a ring of twelve beads;
larger ones draw it out into a helix.
"""

import math

import numpy as np

from esm_sim.jit import Array, kernel

JOINTS = 48
BEADS = JOINTS + 3
BEND = math.radians(180 - 150)  # the bond angle is 150 degrees
JOINT_LIMIT = 2.2
CONTACT_DISTANCE = 1.5
CONTACT_GAP = 4  # beads fewer bonds apart than this cannot collide
BASE = np.array([[-1 - math.cos(BEND), math.sin(BEND), 0.0], [-1.0, 0.0, 0.0], [0.0, 0.0, 0.0]])

# Each barrier is a squared hinge that starts a margin before the violation, and is 4 at it.
LIMIT_MARGIN, CONTACT_MARGIN = 0.15, 0.35
_LIMIT_WEIGHT = 5 * 4 / LIMIT_MARGIN**2
_CONTACT_WEIGHT = 2 * 4 / CONTACT_MARGIN**2
_SMOOTHNESS_WEIGHT = 0.05


@kernel
def place_beads(torsions: Array, beads: Array) -> None:
    """Forward kinematics: write the (51, 3) positions for 48 torsions into `beads`."""
    frame = np.eye(3)  # columns: the last bond, the direction of its bend, and their normal
    for bead in range(3):
        for axis in range(3):
            beads[bead, axis] = BASE[bead, axis]
    for joint in range(JOINTS):
        cos, sin = math.cos(torsions[joint]), math.sin(torsions[joint])
        for axis in range(3):
            bond, bend, normal = frame[axis, 0], frame[axis, 1], frame[axis, 2]
            bend, normal = cos * bend + sin * normal, cos * normal - sin * bend
            frame[axis, 0] = math.cos(BEND) * bond + math.sin(BEND) * bend
            frame[axis, 1] = math.cos(BEND) * bend - math.sin(BEND) * bond
            frame[axis, 2] = normal
            beads[joint + 3, axis] = beads[joint + 2, axis] + frame[axis, 0]


_Vector = tuple[float, float, float]


@kernel
def _between(start: Array, i: int, end: Array, j: int) -> _Vector:
    return end[j, 0] - start[i, 0], end[j, 1] - start[i, 1], end[j, 2] - start[i, 2]


@kernel
def _dot(a: _Vector, b: _Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _cross(a: _Vector, b: _Vector) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _sum(a: _Vector, b: _Vector) -> _Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def _motion(beads: Array, joint: int, bead: int) -> _Vector:
    """The velocity of a bead beyond `joint` when that joint turns at unit rate."""
    axis = _between(beads, joint + 1, beads, joint + 2)
    return _cross(axis, _between(beads, joint + 2, beads, bead))


@kernel
def violates(torsions: Array, beads: Array) -> bool:
    """Whether a joint is past its limit, or two beads collide."""
    found = False
    for joint in range(JOINTS):
        found |= abs(torsions[joint]) > JOINT_LIMIT
    for near in range(BEADS):
        for far in range(near + CONTACT_GAP, BEADS):
            gap = _between(beads, near, beads, far)
            found |= _dot(gap, gap) < CONTACT_DISTANCE**2
    return found


@kernel
def squared_error(beads: Array, target: Array) -> float:
    total = 0.0
    for bead in range(BEADS):
        error = _between(target, bead, beads, bead)
        total += _dot(error, error)
    return total


@kernel
def derive_shape(beads: Array, target: Array, gradient: Array, weight: Array) -> None:
    """Set the shape term's derivatives, in O(joints^2) by summing each joint's momentum."""
    for outer in range(JOINTS):
        linear, angular, slope = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
        for bead in range(outer + 3, BEADS):
            motion = _motion(beads, outer, bead)
            slope += _dot(motion, _between(target, bead, beads, bead))
            linear = _sum(linear, motion)
            angular = _sum(angular, _cross(_between(beads, outer + 2, beads, bead), motion))
        gradient[outer] = 2 * slope
        for inner in range(outer + 1):
            axis = _between(beads, inner + 1, beads, inner + 2)
            product = _dot(axis, angular) + _dot(_motion(beads, inner, outer + 2), linear)
            weight[inner, outer] = weight[outer, inner] = 2 * product


@kernel
def distance_between(beads: Array, near: int, far: int) -> float:
    gap = _between(beads, near, beads, far)
    return math.sqrt(_dot(gap, gap)) + 1e-12


@kernel
def add_separation(beads: Array, near: int, far: int, slopes: Array) -> None:
    """Add the derivative of the distance between two beads by each torsion."""
    gap, distance = _between(beads, near, beads, far), distance_between(beads, near, far)
    for joint in range(max(near - 2, 0), far - 2):
        slopes[joint] += _dot(gap, _motion(beads, joint, far)) / distance


@kernel
def _contact_barrier(beads: Array, gradient: Array, weight: Array) -> float:
    total, reach = 0.0, CONTACT_DISTANCE + CONTACT_MARGIN
    for near in range(BEADS):
        for far in range(near + CONTACT_GAP, BEADS):
            gap = _between(beads, near, beads, far)
            if _dot(gap, gap) < reach**2:
                distance = math.sqrt(_dot(gap, gap)) + 1e-12
                total += _CONTACT_WEIGHT * (reach - distance) ** 2
                if len(gradient):
                    first, slopes = max(near - 2, 0), np.zeros(JOINTS)
                    add_separation(beads, near, far, slopes)
                    for i in range(first, far - 2):
                        gradient[i] -= 2 * _CONTACT_WEIGHT * (reach - distance) * slopes[i]
                        for j in range(first, far - 2):
                            weight[i, j] += 2 * _CONTACT_WEIGHT * slopes[i] * slopes[j]
    return total


@kernel
def energy(
    torsions: Array, beads: Array, target: Array, gradient: Array, weight: Array
) -> tuple[float, float]:
    """The energy of a chain whose `beads` are placed, and the barriers' part of it.

    Unless they are empty, `gradient` (48,) and `weight` (48, 48) receive the gradient and the
    Gauss-Newton matrix.
    """
    derive = len(gradient) > 0
    if derive:
        derive_shape(beads, target, gradient, weight)
    barriers, roughness = _contact_barrier(beads, gradient, weight), 0.0
    for joint in range(JOINTS):
        excess = max(abs(torsions[joint]) - (JOINT_LIMIT - LIMIT_MARGIN), 0.0)
        barriers += _LIMIT_WEIGHT * excess**2
        if derive and excess > 0:
            gradient[joint] += 2 * _LIMIT_WEIGHT * math.copysign(excess, torsions[joint])
            weight[joint, joint] += 2 * _LIMIT_WEIGHT
    for joint in range(1, JOINTS):
        change = torsions[joint] - torsions[joint - 1]
        roughness += _SMOOTHNESS_WEIGHT * change**2
        if derive:
            for one, other, sign in ((joint, joint - 1, 1.0), (joint - 1, joint, -1.0)):
                gradient[one] += 2 * _SMOOTHNESS_WEIGHT * sign * change
                weight[one, one] += 2 * _SMOOTHNESS_WEIGHT
                weight[one, other] -= 2 * _SMOOTHNESS_WEIGHT
    return squared_error(beads, target) + barriers + roughness, barriers


@kernel
def energies(torsions: Array, targets: Array, derive: bool) -> tuple[Array, Array, Array, Array]:
    """`energy` for a batch: totals, barrier parts, gradients and Gauss-Newton matrices."""
    count, size = len(torsions), JOINTS if derive else 0
    totals, barriers, beads = np.empty(count), np.empty(count), np.empty((BEADS, 3))
    gradients, weights = np.empty((count, size)), np.empty((count, size, size))
    for row in range(count):
        place_beads(torsions[row], beads)
        totals[row], barriers[row] = energy(
            torsions[row], beads, targets[row], gradients[row], weights[row]
        )
    return totals, barriers, gradients, weights
