"""An episode of the torsion chain: a smooth reference that local perturbations bend over time."""

import math

import numpy as np

from esm_sim.envs import chain
from esm_sim.envs.chain import BEADS, JOINTS
from esm_sim.jit import Array, clip, integer, kernel, uniform

MAX_TURN = 0.4  # radians a step, for each joint
ERROR_RANGE = 10.0  # bead errors are observed over this length, and clipped at it
OBSERVATION_SIZE = 5 * JOINTS
_MAX_BLOCKS, _RAMP_STEPS, _LAST_ONSET = 6, 5, 64
_AMPLITUDE, _WAVES = 1.3, 5
_KNOT_JOINTS = 20  # twelve at zero close a ring

WORLD = np.dtype(
    [
        ("key", "u8", 1),
        ("torsions", "f8", JOINTS),
        ("beads", "f8", (BEADS, 3)),
        ("reference", "f8", JOINTS),
        ("target", "f8", (BEADS, 3)),
        ("blocks", "f8", (_MAX_BLOCKS, JOINTS)),
        ("onsets", "i8", _MAX_BLOCKS),
        ("steps", "i8"),
        ("shape_error", "f8"),
        ("energy", "f8"),
        ("violations", "i8"),
        ("violation", "?"),
    ],
    align=True,
)


@kernel
def _add_block(torsions: Array, key: Array, strength: float) -> None:
    """Add a bell-shaped bump of a few joints' width, at a random place."""
    centre, width = uniform(key, 0.0, JOINTS - 1.0), uniform(key, 0.7, 1.8)
    height = strength * uniform(key, 0.4, 1.0) * (2 * integer(key, 0, 1) - 1)
    for joint in range(JOINTS):
        torsions[joint] += height * math.exp(-0.5 * ((joint - centre) / width) ** 2)


@kernel
def _draw_smooth(torsions: Array, key: Array, roughness: float) -> None:
    """A sum of slow waves, squashed to stay within the joint limits."""
    torsions[:] = 0.0
    for _ in range(_WAVES):
        frequency, phase = uniform(key, 0.05, 0.7), uniform(key, 0.0, 2 * math.pi)
        for joint in range(JOINTS):
            torsions[joint] += math.sqrt(2 / _WAVES) * math.sin(frequency * joint + phase)
    reach = chain.JOINT_LIMIT - chain.LIMIT_MARGIN
    for joint in range(JOINTS):
        if roughness:
            torsions[joint] += uniform(key, -roughness, roughness)
        torsions[joint] = reach * math.tanh(_AMPLITUDE * torsions[joint] / reach)


@kernel
def measure(world: Array) -> None:
    torsions, beads, target = world["torsions"], world["beads"], world["target"]
    chain.place_beads(torsions, beads)
    world["violation"] = chain.violates(torsions, beads)
    world["shape_error"] = math.sqrt(chain.squared_error(beads, target) / BEADS)
    world["energy"] = chain.energy(torsions, beads, target, np.empty(0), np.empty((0, 0)))[0]


@kernel
def reset(worlds: Array, rows: Array, strength: float, roughness: float, knot: bool) -> None:
    """Draw an episode in each of `rows`, whose worlds are zero but for their keys."""
    for row in rows:
        world = worlds[row]
        key, reference, torsions = world["key"], world["reference"], world["torsions"]
        while True:
            _draw_smooth(reference, key, roughness)
            chain.place_beads(reference, world["target"])
            for joint in range(JOINTS):
                torsions[joint] = reference[joint]
            for _ in range(integer(key, 3, _MAX_BLOCKS)):
                _add_block(torsions, key, 0.6)
            measure(world)
            if not (world["violation"] or chain.violates(reference, world["target"])):
                break
        for block in range(integer(key, 3, _MAX_BLOCKS)):
            _add_block(world["blocks"][block], key, strength)
            world["onsets"][block] = integer(key, 4, _LAST_ONSET)
        if knot:  # the first block now brings a stretch of torsions to zero
            first = integer(key, 4, JOINTS - _KNOT_JOINTS - 4)
            for joint in range(JOINTS):
                inside = first <= joint < first + _KNOT_JOINTS
                world["blocks"][0, joint] = -reference[joint] if inside else 0.0
            world["onsets"][0] = integer(key, 4, _LAST_ONSET // 2)


@kernel
def step(worlds: Array, actions: Array) -> None:
    """Turn the joints, score them against the reference that was shown, then move the reference."""
    for row in range(len(worlds)):
        world = worlds[row]
        torsions = world["torsions"]
        for joint in range(JOINTS):
            wanted = math.pi * actions[row, joint] - torsions[joint]
            torsions[joint] += clip(wanted, -MAX_TURN, MAX_TURN)
        measure(world)
        end_step(world)


@kernel
def end_step(world: Array) -> None:
    reference = world["reference"]
    world["violations"] += world["violation"]
    world["steps"] += 1
    for block in range(_MAX_BLOCKS):
        if 0 <= world["steps"] - world["onsets"][block] < _RAMP_STEPS:
            for joint in range(JOINTS):
                moved = reference[joint] + world["blocks"][block, joint] / _RAMP_STEPS
                reference[joint] = clip(moved, -math.pi, math.pi)
    chain.place_beads(reference, world["target"])


@kernel
def observe(worlds: Array) -> Array:
    """The reference, the torsions' offset from it and the beads' errors, for every episode."""
    observations = np.empty((len(worlds), OBSERVATION_SIZE), dtype=np.float32)
    for row in range(len(worlds)):
        world, observation = worlds[row], observations[row]
        for joint in range(JOINTS):
            offset = world["torsions"][joint] - world["reference"][joint]
            observation[joint] = world["reference"][joint] / math.pi
            observation[JOINTS + joint] = offset / (2 * math.pi)
            for axis in range(3):
                error = world["target"][joint + 3, axis] - world["beads"][joint + 3, axis]
                observation[(2 + axis) * JOINTS + joint] = clip(error / ERROR_RANGE, -1.0, 1.0)
    return observations
